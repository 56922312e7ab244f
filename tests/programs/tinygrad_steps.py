"""Runs a few steps of tensor arithmetic, and prints each kernel that tinygrad says it launched."""

from tinygrad import GlobalCounters, Tensor
from tinygrad.runtime.ops_hip import HIPProgram

launch = HIPProgram.__call__


def announce(program, *arguments, **options):
    print("launched", program.name)
    return launch(program, *arguments, **options)


HIPProgram.__call__ = announce

# Made on the device, since tinygrad counts a copy as a kernel.
weights = Tensor.ones(32, 32).contiguous().realize()
values = Tensor.full((8, 32), 0.5).contiguous().realize()
for _ in range(5):
    values = (values @ weights).relu().softmax().realize()
print("count", GlobalCounters.kernel_count)
values.tolist()
