"""Reads the trace of planted.hip with the package."""

import sys

import ringtrace

folder = sys.argv[1]
report = ringtrace.report(folder)
tables = ringtrace.read(folder)
kernels = tables["kernel"]
assert kernels.num_rows == report["records"]["kernel"]
assert set(kernels["pid"].to_pylist()) == {report["processes"][0]["pid"]}
assert {"hip", "marker", "alloc"} <= tables.keys()

slowest = report["sites"][0]
rows = [row for row in kernels.to_pylist() if row["source_line"] == slowest["line"]]
assert sum(row["duration_ns"] for row in rows) == slowest["gpu_ns"]

filters = {"range": "step", "skip": 15, "kernel": "scale", "pid": [report["processes"][0]["pid"]]}
assert ringtrace.read(folder, **filters)["kernel"].num_rows == 25
assert ringtrace.report(folder, **filters)["records"]["kernel"] == 25

for wrong, kind, words in [
    ({"range": "stpe"}, ringtrace.Error, 'the nearest is "step"'),
    ({"ranks": 0}, TypeError, "no filter 'ranks'"),
    ({"rank": []}, ValueError, "is empty"),
]:
    try:
        ringtrace.report(folder, **wrong)
    except kind as error:
        assert words in str(error), error
    else:
        raise AssertionError(wrong)
print("read", kernels.num_rows)
