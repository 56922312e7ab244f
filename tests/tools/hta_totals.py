"""Usage: hta_totals.py FOLDER

Prints what Holistic Trace Analysis finds in a kineto export, as a last line of JSON.
`scripts/install analysers` installs what this imports.
"""

import json
import os
import sys
from importlib import import_module
from pathlib import Path

ANALYSERS = Path(__file__).resolve().parents[2] / ".tools" / "analysers"


def main() -> None:
    sys.path.insert(0, str(ANALYSERS))
    # It would otherwise round each end of a kernel inwards, to a whole microsecond.
    os.environ["HTA_DISABLE_NS_ROUNDING"] = "1"
    analysis = import_module("hta.trace_analysis").TraceAnalysis(trace_dir=sys.argv[1])
    symbols = analysis.t.symbol_table.get_sym_table()
    ranks = sorted(analysis.t.traces)

    kernels: dict[str, list[int]] = {}
    launches = 0
    for rank in ranks:
        for event in analysis.t.get_trace(rank).itertuples():
            if symbols[event.cat] == "kernel":
                total = kernels.setdefault(symbols[event.name], [0, 0])
                total[0] += 1
                total[1] += round(event.dur * 1000)
                launches += event.index_correlation > 0

    breakdown = analysis.get_temporal_breakdown(visualize=False).sort_values("rank")
    compute_ns = [round(us * 1000) for us in breakdown["compute_time(us)"]]
    print(
        json.dumps(
            {"ranks": ranks, "kernels": kernels, "launches": launches, "compute_ns": compute_ns}
        )
    )


if __name__ == "__main__":
    main()
