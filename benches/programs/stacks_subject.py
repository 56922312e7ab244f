"""Answers lines "JOB COUNT THREADS" as subject.c does. Its argument is stacks_subject.hip's library."""

import ctypes
import sys
import time

import ringtrace

FRAMES = 30

library = ctypes.CDLL(sys.argv[1])
library.timed_launches.argtypes = [ctypes.c_uint64]
library.timed_launches.restype = ctypes.c_uint64

# Each depth is a function of its own, in a file of its own, as in a real program.
launches = library.timed_launches
for depth in range(FRAMES - 1):
    path = f"/usr/lib/python3/dist-packages/framework/layer_{depth}.py"
    launches = eval(compile("lambda count: inner(count)", path, "eval"), {"inner": launches})


def ranges(count):
    start = time.perf_counter_ns()
    for _ in range(count):
        with ringtrace.range("step"):
            pass
    return time.perf_counter_ns() - start


library.prepare()
for line in sys.stdin:
    job, count, _ = line.split()
    print({"launches": launches, "ranges": ranges}[job](int(count)), flush=True)
