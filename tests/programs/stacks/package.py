"""Uses each marker of the package. It must do the same whether or not it is traced."""

import asyncio
import contextlib
import pickle

import ringtrace


@ringtrace.range("decorated")
def double(number):
    """Its own words."""
    return 2 * number


@ringtrace.range("generator")
def count():
    yield 1
    yield 2


@ringtrace.range("coroutine")
async def serve():
    await asyncio.sleep(0)
    return 3


ringtrace.mark("before")
with ringtrace.recording():
    with contextlib.ExitStack() as stack:
        stack.enter_context(pickle.loads(pickle.dumps(ringtrace.range("outer"))))
        with ringtrace.recording():
            assert double(2) == 4
        ringtrace.mark("größe \0 \udc80")
    try:
        with ringtrace.range("failing"):
            raise KeyError
    except KeyError:
        print("raised")
    assert list(count()) == [1, 2]
    assert asyncio.run(serve()) == 3
ringtrace.mark("after")

assert (double.__name__, double.__doc__) == ("double", "Its own words.")
try:
    ringtrace.range(double)
except TypeError as error:
    print(error)
