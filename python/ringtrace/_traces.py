"""Reading a trace, through the command that the wheel carries."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

if TYPE_CHECKING:
    import pyarrow
    from typing_extensions import Unpack


class Error(Exception):
    """The trace could not be read. The text is the command's own."""


class Filters(TypedDict, total=False):
    """Those of `ringtrace report`. `start` is its `--from`, and `end` its `--to`."""

    start: str
    end: str
    range: str
    skip: int
    rank: int | str | Iterable[int]
    pid: int | Iterable[int]
    host: str | Iterable[str]
    kernel: str
    own: str | Iterable[str]


def report(
    folder: str | os.PathLike[str] = "ringtrace-out", **filters: Unpack[Filters]
) -> dict[str, Any]:
    """What `ringtrace report --json` prints."""
    found: dict[str, Any] = json.loads(_run(["report", "--json"], folder, filters).stdout)
    return found


def read(
    folder: str | os.PathLike[str] = "ringtrace-out", **filters: Unpack[Filters]
) -> dict[str, pyarrow.Table]:
    """An Arrow table for each kind that has records, such as `kernel`, `hip` or `marker`.

    The columns are those of the Parquet export. Whatever the trace lacks is given as a warning.
    """
    try:
        import pyarrow
        import pyarrow.dataset
    except ImportError as error:
        raise ImportError("ringtrace.read needs pyarrow: pip install pyarrow") from error
    processes = pyarrow.schema([("host", pyarrow.string()), ("pid", pyarrow.int64())])
    partitioning = pyarrow.dataset.partitioning(processes, flavor="hive")
    with tempfile.TemporaryDirectory(prefix="ringtrace-") as scratch:
        output = Path(scratch, "tables")
        finished = _run(["export", "--format=parquet", f"--output={output}"], folder, filters)
        for line in finished.stderr.splitlines():
            if line != f"ringtrace: wrote {output}":
                warnings.warn(line, stacklevel=2)
        tables = {}
        for kind in sorted(output.glob("kind=*")):
            files = pyarrow.dataset.dataset(kind, format="parquet", partitioning=partitioning)
            tables[kind.name.removeprefix("kind=")] = files.to_table()
        return tables


def _run(
    words: list[str], folder: str | os.PathLike[str], filters: Filters
) -> subprocess.CompletedProcess[str]:
    command = [_command(), *words, *_options(filters), "--", os.fspath(folder)]
    finished = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", check=False
    )
    if finished.returncode != 0:
        raise Error(finished.stderr.strip() or f"ringtrace ended with {finished.returncode}")
    return finished


def _options(filters: Filters) -> list[str]:
    options = []
    for name, value in filters.items():
        if name not in Filters.__annotations__:
            known = ", ".join(Filters.__annotations__)
            raise TypeError(f"there is no filter {name!r}: choose from {known}")
        values = [value]
        if isinstance(value, Iterable) and not isinstance(value, str):
            values = list(value)
        if not values:
            raise ValueError(f"the filter {name!r} is empty, and so would match nothing")
        flag = {"start": "from", "end": "to"}.get(name, name)
        options += [f"--{flag}={one}" for one in values if one is not None]
    return options


def _command() -> str:
    """The one that was installed with this package, even if its environment is not active."""
    # It is slow to import, and a program that only marks ranges never needs it.
    from importlib import metadata

    beside = [str(Path(__file__).parent.parent)]
    for distribution in metadata.distributions(name="ringtrace", path=beside):
        for file in distribution.files or []:
            if file.name == "ringtrace" and shutil.which(str(file.locate())):
                return str(file.locate())
    if found := shutil.which("ringtrace"):
        return found
    raise Error("the ringtrace command is missing: install the wheel again, or put it in PATH")
