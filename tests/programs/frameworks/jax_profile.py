"""Profiles a few steps with `jax.profiler`, and prints the track of each kernel and copy."""

import gzip
import json
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np


@jax.jit
def squash(values):
    return jnp.tanh(values) + 1


@jax.jit
def total(values):
    return jnp.square(values).sum()


assert jax.default_backend() == "gpu"
batch = np.ones(1 << 20, np.float32)
total(squash(jax.device_put(batch))).block_until_ready()
with jax.profiler.trace(sys.argv[1], create_perfetto_trace=True):
    for _ in range(10):
        total(squash(jax.device_put(batch))).block_until_ready()

[path] = Path(sys.argv[1]).glob("**/perfetto_trace.json.gz")
events = json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]
tracks = {
    (it["pid"], it["tid"]): it["args"]["name"] for it in events if it.get("name") == "thread_name"
}
for event in events:
    details = event.get("args", {})
    if "kernel_details" in details:
        print(
            "kernel", event["name"], details.get("hlo_module"), tracks[event["pid"], event["tid"]]
        )
    elif event.get("name") == "MemcpyH2D" and "memcpy_details" in details:
        print("upload", tracks[event["pid"], event["tid"]])
