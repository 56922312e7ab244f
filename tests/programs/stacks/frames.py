"""Launches kernels from many kinds of Python frame.

Each kernel's number of workgroups is a tag. For each tag it prints the stack as Python itself has
it: `expect TAG FILE:LINE:FUNCTION|...`, from the innermost frame.
"""

import asyncio
import ctypes
import itertools
import os
import sys
import threading

# A call through the first releases the GIL, and one through the second keeps it.
RELEASING, HOLDING = ctypes.CDLL(sys.argv[1]), ctypes.PyDLL(sys.argv[1])
TAGS = itertools.count(1)


def expect():
    tag, frames, frame = next(TAGS), [], sys._getframe(1)
    while frame:
        code = frame.f_code
        name = getattr(code, "co_qualname", code.co_name)
        frames.append(f"{code.co_filename}:{frame.f_lineno}:{name}")
        frame = frame.f_back
    os.write(1, f"expect {tag} {'|'.join(frames[:129])}\n".encode())
    return tag


def launch(library=RELEASING):
    assert library.launch(expect()) == 0


class Layer:
    def __init__(self):
        launch()

    def größe(self):
        launch(HOLDING)

    def 層(self):
        launch()


def batches():
    for _ in range(2):
        yield launch()


def delegating():
    yield from batches()


async def serving():
    await asyncio.sleep(0)
    launch()


def recurse(depth):
    return recurse(depth - 1) if depth else launch()


def every_kind():
    # Often enough for the interpreter to specialise each call.
    for _ in range(70):
        Layer().größe()
    Layer().層()
    shared = delegating()
    next(shared)
    resumer = threading.Thread(target=next, args=(shared,))
    resumer.start()
    resumer.join()
    [launch() for _ in range(2)]
    sorted([1], key=lambda _: launch())
    asyncio.run(serving())
    sys.setrecursionlimit(10_000)
    for depth in (100, 5000):
        recurse(depth)
    # Each code object is freed before the next is made, most often at the same address.
    for number in range(30):
        source = "\n" * (number % 3) + "launch()"
        exec(compile(source, f"/generated/by/test/{number // 3}.py", "exec"))  # noqa: S102
        exec(f"a = 1\n{chr(10) * (number % 3)}launch()")  # noqa: S102


def threads(count):
    barrier = threading.Barrier(count)

    def work(number):
        barrier.wait()
        recurse(number % 7)

    workers = [threading.Thread(target=work, args=(number,)) for number in range(count)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


def fork():
    global TAGS
    # A child cannot use a GPU that its parent has opened, so the runtime starts after the fork.
    ctypes.CDLL(None).roctxMarkA(b"the recorder has started")
    if os.fork() == 0:
        TAGS = itertools.count(100)
        recurse(2)
        RELEASING.synchronize()
        os._exit(0)
    assert os.wait()[1] == 0
    recurse(3)


def shut_down():
    """Daemon threads and a destructor go on launching while the interpreter ends."""

    def spin(started):
        tag = None
        while True:
            RELEASING.launch(tag := tag or expect())
            started.set()

    class Late:
        def __del__(self, launch=RELEASING.launch):
            launch(99)

    sys.late = Late()
    for _ in range(3):
        started = threading.Event()
        threading.Thread(target=spin, args=(started,), daemon=True).start()
        started.wait()


def pause():
    """Waits on the line of a launch, so that another tool can read the same stack."""
    RELEASING.launch(expect()), os.write(1, f"paused {os.getpid()}\n".encode()), os.read(0, 1)  # fmt: skip


def pause_in_generator():
    next(pause() for _ in range(1))


globals()[sys.argv[2]](*map(int, sys.argv[3:]))
if sys.argv[2] != "shut_down":
    assert RELEASING.synchronize() == 0
