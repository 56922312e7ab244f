"""Ranges, marks and recording windows. They do nothing in a program that is not traced."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import inspect
import os
import threading
import types
from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING, Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


class _Recorder:
    """The functions of the library that `ringtrace record` has preloaded."""

    def __init__(self, process: ctypes.PyDLL) -> None:
        def declare(name: str, result: Any, *arguments: Any) -> Callable[..., Any]:
            return ctypes.PYFUNCTYPE(result, *arguments)((name, process))

        pointer, text, number = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_uint64
        method = declare("_ringtrace_python_method", pointer, ctypes.c_size_t)
        new_function = declare("PyCFunction_NewEx", ctypes.py_object, pointer, pointer, pointer)
        self.push: Callable[[bytes], None] = new_function(method(0), None, None)
        self.pop: Callable[..., None] = new_function(method(1), None, None)
        self.mark = declare("roctxMarkA", None, text)
        self.start = declare("roctxRangeStartA", number, text)
        self.stop = declare("roctxRangeStop", None, number)
        # These two may wait for other threads, so they release the GIL.
        switch = ctypes.CFUNCTYPE(ctypes.c_int, number)
        self.resume = switch(("roctxProfilerResume", process))
        self.pause = switch(("roctxProfilerPause", process))


_process = ctypes.PyDLL(None)
_recorder = _Recorder(_process) if hasattr(_process, "_ringtrace_python_method") else None


def _encode(name: str) -> bytes:
    if not isinstance(name, str):
        raise TypeError(f'a name is a str, not {type(name).__name__}: write range("name")')
    return name.replace("\0", "\\x00").encode(errors="backslashreplace")


def _nothing(kind: object = None, error: object = None, traceback: object = None) -> None:
    pass


class _RangeType(type):
    """`ExitStack` calls `type(range).__enter__(range)`, and a slot cannot be called like that."""

    @property
    def __enter__(cls) -> Callable[..., None]:
        return lambda instance: instance.__enter__()

    @property
    def __exit__(cls) -> Callable[..., None]:  # noqa: PYI036 (it returns the method)
        return lambda instance, *details: instance.__exit__(*details)


class Range(metaclass=_RangeType):
    """A named part of the program. It holds no state, so threads may share it and nest it."""

    if TYPE_CHECKING:

        def __enter__(self) -> None: ...
        def __exit__(self, kind: object, error: object, traceback: object) -> None: ...

    else:
        # `with` finds an instance's own functions through these, and so runs no Python code.
        __slots__ = ("__enter__", "__exit__", "_name")

    def __init__(self, name: str) -> None:
        self._name = _encode(name)
        push = types.MethodType(_recorder.push, self._name) if _recorder else _nothing
        self.__enter__ = push  # type: ignore[method-assign]
        self.__exit__ = _recorder.pop if _recorder else _nothing  # type: ignore[method-assign]

    def __reduce__(self) -> tuple[type[Range], tuple[str]]:
        """Pickles only the name, since the recorder's functions belong to this process."""
        return Range, (self._name.decode(),)

    def _start(self) -> int:
        return int(_recorder.start(self._name)) if _recorder else 0

    def _stop(self, started: int) -> None:
        if _recorder:
            _recorder.stop(started)

    def __call__(self, function: Function) -> Function:
        """Puts each call of `function` in this range."""
        if inspect.isasyncgenfunction(function):
            raise TypeError("a range cannot decorate an async generator: use `with` inside it")
        if _recorder is None:
            return function

        def plain(*arguments: Any, **options: Any) -> Any:
            with self:
                return function(*arguments, **options)

        # Other code runs on the thread while these two are suspended, so their ranges do not nest.
        def generator(*arguments: Any, **options: Any) -> Generator[Any, Any, Any]:
            started = self._start()
            try:
                return (yield from function(*arguments, **options))
            finally:
                self._stop(started)

        async def coroutine(*arguments: Any, **options: Any) -> Any:
            started = self._start()
            try:
                return await function(*arguments, **options)
            finally:
                self._stop(started)

        wrapper: Callable[..., Any] = plain
        if inspect.isgeneratorfunction(function):
            wrapper = generator
        elif inspect.iscoroutinefunction(function):
            wrapper = coroutine
        return cast(Function, functools.wraps(function)(wrapper))


@functools.lru_cache(maxsize=4096)
def range(name: str) -> Range:
    """A range, to use as `with range("step"):` or as the decorator `@range("step")`."""
    return Range(name)


def mark(message: str) -> None:
    """Records a point in time."""
    encoded = _encode(message)
    if _recorder:
        _recorder.mark(encoded)


class _Windows:
    """Counts the open `recording()` blocks of all threads."""

    def __init__(self) -> None:
        self.open = 0
        self.lock = threading.RLock()
        # Without `--paused` all is recorded already, and a pause would lose the rest of the run.
        self.recorder = _recorder if os.environ.get("RINGTRACE_PAUSED") == "1" else None

    def after_fork(self) -> None:
        self.lock = threading.RLock()

    def change(self, step: int) -> None:
        if self.recorder is None:
            return
        with self.lock:
            self.open += step
            if step > 0:
                self.recorder.resume(0)
            elif self.open == 0:
                self.recorder.pause(0)


_windows = _Windows()
os.register_at_fork(after_in_child=_windows.after_fork)


@contextlib.contextmanager
def recording() -> Iterator[None]:
    """Under `record --paused`, keeps a recording window open for as long as any such block is."""
    _windows.change(1)
    try:
        yield
    finally:
        _windows.change(-1)
