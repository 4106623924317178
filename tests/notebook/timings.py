"""Times work in a script, in a cell, and in a cell with the extension on.

`python -m tests.notebook.timings` takes about ten minutes. Name cases to time only those.
"""

import argparse
import asyncio
import contextlib
import tempfile
from fnmatch import fnmatch
from pathlib import Path

from tests.benchmarks.tables import duration, print_table
from tests.notebook import workloads
from tests.notebook.kernels import Kernel

ROOT = Path(__file__).parents[2]
SETUP = f"import sys; sys.path.append({str(ROOT)!r})\nfrom tests.notebook import workloads"


def _best_seconds(case, runner, kernel, rounds):
    """The three places take turns, so that a busy machine slows them alike."""

    def in_a_cell(magic):
        kernel.run(f"{magic} sdax_hamilton")
        return float(kernel.run("print(await workloads.seconds())").printed.split()[0])

    runner.run(workloads.prepare(case))
    kernel.run(f"%unload_ext sdax_hamilton\nawait workloads.prepare({case!r})")
    times = [
        (runner.run(workloads.seconds()), in_a_cell("%unload_ext"), in_a_cell("%reload_ext"))
        for _ in range(rounds)
    ]
    kernel.run("%scopes abort")
    return map(min, zip(*times, strict=True))


def report(patterns, rounds, folder):
    rows, kernel = [], Kernel(folder)
    try:
        kernel.run(SETUP)
        for case, (what, _) in workloads.CASES.items():
            if any(fnmatch(case, pattern) for pattern in patterns):
                with contextlib.chdir(folder), asyncio.Runner() as runner:
                    script, cell, watched = _best_seconds(case, runner, kernel, rounds)
                figures = map(duration, (script, cell, watched))
                rows.append([f"`{case}`", what, *figures, f"{watched / cell - 1:+.0%}"])
    finally:
        kernel.shut_down()
    header = ["Case", "Work", "Script", "Cell", "With the extension", "Its cost"]
    print_table("Work in a notebook", header, rows, f"Processor time, the best of {rounds}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.notebook.timings", description=__doc__)
    parser.add_argument("cases", nargs="*", default=["*"], help="as in the Case column; * is any")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        report(arguments.cases, arguments.rounds, Path(folder))
