"""Markers for a program that `ringtrace record` traces, and its traces as tables."""

from ._markers import Range, mark, range, recording
from ._traces import Error, Filters, read, report

__all__ = ["Error", "Filters", "Range", "mark", "range", "read", "recording", "report"]
