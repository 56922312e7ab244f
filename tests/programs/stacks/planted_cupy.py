"""As planted_tinygrad.py, with the slow line on a thread of its own, as in a backward pass."""

from concurrent.futures import ThreadPoolExecutor

import cupy

weights = cupy.ones(1024, "f")
large = cupy.ones(1 << 22, "f")
kept = []


def backward():
    cupy.square(large, out=large)  # slow line


with ThreadPoolExecutor(1) as thread:
    for step in range(12):
        weights += weights
        thread.submit(backward).result()
        cupy.cuda.Device().synchronize()  # needless wait
        kept.append(cupy.empty(1 << 19, "f"))  # leak
