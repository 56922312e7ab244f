"""Profiles tinygrad's steps with Triton's Proton. Usage: PROFILE."""

import ctypes
import runpy
import sys
from pathlib import Path

import triton.profiler as proton

proton.start(sys.argv[1], backend="rocprofiler")
# As PyTorch's ranges do, this reaches Proton through the SDK's marker callbacks.
ctypes.CDLL(None).roctxRangePushA(b"steps")
runpy.run_path(str(Path(__file__).with_name("tinygrad_steps.py")))
ctypes.CDLL(None).roctxRangePop()
proton.finalize()
