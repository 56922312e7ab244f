"""Fits a linear model with CuPy, with pinned batches on a second stream and the update as a graph."""

import cupy
import cupyx
import numpy as np

BATCH, FEATURES, OUTPUTS = 2048, 256, 8
STEPS = 10

upload, compute = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
staged = cupyx.empty_pinned((BATCH, FEATURES), np.float32)
with compute:
    batch = cupy.empty((BATCH, FEATURES), np.float32)
    weights = cupy.asarray(np.ones((FEATURES, OUTPUTS), np.float32))
    slope = cupy.zeros_like(weights)
    # Once outside the capture, so that its kernel is compiled.
    weights -= slope
    compute.begin_capture()
    weights -= slope
    update = compute.end_capture()

    for step in range(STEPS):
        staged.fill(step)
        batch.set(staged, stream=upload)
        compute.wait_event(upload.record())
        error = batch @ weights
        cupy.matmul(batch.T, error, out=slope)
        update.launch(compute)
        cupy.square(error).sum().item()
    # The software GPU runs no kernel code, but its copies are real.
    assert (batch.get() == STEPS - 1).all()
print("steps", STEPS)
