"""Trains a three-layer perceptron with JAX: a new batch, one compiled step and its loss, each time.

With an argument, it trains for as long as a thread takes to pause and resume recording that often.
"""

import ctypes
import sys
import threading
import time
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np

WIDTHS = [128, 256, 256, 8]
BATCH = 384
STEPS = 10


def loss_of(layers, inputs, targets):
    for weights, bias in layers:
        inputs = jax.nn.relu(inputs @ weights + bias)
    return jnp.square(inputs - targets).mean()


@jax.jit
def descend(layers, inputs, targets):
    loss, slopes = jax.value_and_grad(loss_of)(layers, inputs, targets)
    return jax.tree.map(lambda value, slope: value - slope / 100, layers, slopes), loss


def on_gpu(*shape):
    return jax.device_put(np.ones(shape, np.float32))


def switch(times):
    roctx = ctypes.CDLL(None)
    for _ in range(times):
        for call in roctx.roctxProfilerPause, roctx.roctxProfilerResume:
            call(ctypes.c_uint64(0))
            time.sleep(0.0005)


assert jax.default_backend() == "gpu"
layers = [(on_gpu(fan_in, fan_out), on_gpu(fan_out)) for fan_in, fan_out in pairwise(WIDTHS)]
switcher = threading.Thread(target=switch, args=[int(sys.argv[1]) if sys.argv[1:] else 0])
steps = 0
while steps < STEPS or (sys.argv[1:] and switcher.is_alive()):
    layers, loss = descend(layers, on_gpu(BATCH, WIDTHS[0]), on_gpu(BATCH, WIDTHS[-1]))
    loss.item()
    steps += 1
    if steps == 1:
        switcher.start()
jax.block_until_ready(layers)
print("steps", steps)
