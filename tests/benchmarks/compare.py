"""Ours beside the others. Each has a process, and they take turns."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path

from tests.benchmarks import tables
from tests.benchmarks.cases import NOTE, cases
from tests.benchmarks.contenders import CONTENDERS

ROOT = Path(__file__).parents[2]
REFERENCE = ROOT / ".venv-reference"
SECONDS_A_CASE = 5


def reference_python():
    python, ready = REFERENCE / "bin" / "python", REFERENCE / "ready"
    if not ready.exists():
        print(f"Installing the reference in {REFERENCE.name}", file=sys.stderr)
        venv.create(REFERENCE, clear=True, symlinks=True, with_pip=True)
        install = [python, "-I", "-m", "pip", "install", "-q", "sdax-hamilton==0.2.0", "packaging"]
        subprocess.run(install, check=True, stdout=sys.stderr)
        ready.touch()
    return python


@contextlib.contextmanager
def worker(contender):
    """Gives a function that sends one request to the contender's process, and waits."""
    python = reference_python() if contender == "reference" else sys.executable
    with tempfile.TemporaryDirectory() as folder:
        # From here the harness can be imported, but not the package beside it.
        Path(folder, "tests").symlink_to(ROOT / "tests")
        with subprocess.Popen(
            [python, "-E", "-m", "tests.benchmarks.worker", contender],
            cwd=folder,
            env={**os.environ, "HAMILTON_TELEMETRY_ENABLED": "false"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:

            def ask(*request):
                print(json.dumps(request), file=process.stdin, flush=True)
                if answer := process.stdout.readline():
                    return json.loads(answer)
                raise RuntimeError(f"The process of {contender} failed: see its traceback above.")

            yield ask


def _best_figures(case, workers, rounds):
    """A slow case stops early, but gets three rounds unless one alone takes too long."""
    for name, ask in workers.items():
        ask("check", case.sources[name], case.expected_of.get(name, case.expected), case.releases)
    figures, start = [], time.monotonic()
    while len(figures) < rounds:
        figures.append({name: ask(case.measure) for name, ask in workers.items()})
        if time.monotonic() - start > SECONDS_A_CASE * (1 if len(figures) >= 3 else 3):
            break
    return {name: min(each[name] for each in figures) for name in workers}


def measure(options):
    """Each chosen case, with the best figure of each chosen contender."""
    results, started = [], {}
    with contextlib.ExitStack() as stack:
        for case in cases(options.size):
            if not options.wants(case.name):
                continue
            names = [name for name in case.sources if name == "ours" or name in options.against]
            for name in names:
                started[name] = started.get(name) or stack.enter_context(worker(name))
            workers = {name: started[name] for name in names}
            results.append((case, _best_figures(case, workers, options.rounds)))
    return results


def _shown(case, figure):
    return (tables.memory if case.measure == "memory" else tables.duration)(figure)


def _against(peer, case, figures):
    ratio, goal = figures[peer] / figures["ours"], case.goals.get(peer)
    verdict = [tables.times(goal), tables.met(ratio >= goal)] if goal else ["", ""]
    both = [_shown(case, figures[name]) for name in ("ours", peer)]
    return [case.title, *both, tables.times(ratio), *verdict]


def _alone(case, figure):
    limit = case.limit
    verdict = [f"under {_shown(case, limit)}", tables.met(figure < limit)] if limit else ["", ""]
    return [case.title, f"`{case.name}`", _shown(case, figure), *verdict]


def report(options):
    results = measure(options)
    rows = [_alone(case, figures["ours"]) for case, figures in results]
    tables.print_table("Ours", ["Work", "Case", "Ours", "Goal", "Met"], rows, NOTE)
    for peer in options.against:
        label = CONTENDERS[peer][0]
        rows = [_against(peer, case, figures) for case, figures in results if peer in figures]
        header = ["Work", "Ours", label, "Theirs / ours", "Goal", "Met"]
        tables.print_table(f"Beside {label}", header, rows)
    if options.plot:
        from tests.benchmarks.plot import draw

        draw(results, options.plot)
