"""A loop with a slow line, a needless wait and a leak, which the test finds by their comments."""

from tinygrad import Device, Tensor

weights = Tensor.ones(32, 32).contiguous().realize()
large = Tensor.ones(1024, 1024).contiguous().realize()
kept = []


def slow_metric():
    return (large + 1).realize()  # slow line


for step in range(12):
    (weights * 2).realize()
    slow_metric()
    Device.default.synchronize()  # needless wait
    kept.append(Tensor.ones(512, 256).contiguous().realize())  # leak
