"""Every notebook runs headless, and both its fresh and its saved outputs tell its story."""

import re
from dataclasses import dataclass
from pathlib import Path

import nbclient
import nbformat
import pytest

FOLDER = Path(__file__).parents[1] / "notebooks"

# For the id of a cell, patterns that its outputs must match.
STORIES = {
    "01_tour": {
        "draw": [r"4 resources, 4 shutdowns"],
        "open": [rf"{name} +\S released" for name in ("server", "client", "staging", "db")],
        "first": [r"Adelie +52 +3665", r"Gentoo +43 +5141"],
        "look": [r"\(2007, 109\)"],
        "fail": [r"`summary` raised OperationalError: no such column: isle"],
        "debug": [r"'island'"],
        "fix": [r"\{'summary': 'function `summary` changed'\}"],
        "again": [r"Adelie +Biscoe +16 ", r"Gentoo +Biscoe +43 +5141"],
        "query": [r"\('Biscoe', 167\), \('Dream', 124\), \('Torgersen', 51\)"],
        "close": [r"('released'.*){4}"],
        "break": [r"1999\. +\[root cause\]", r"`db` raised OperationalError", r"Not released: db"],
    },
    "02_cleanup": {
        "commit": [r"committed.*'checking': 90, 'savings': 10"],
        "rollback": [r"rolled back: LookupError"],
        "after-rollback": [r"'checking': 90, 'savings': 10"],
        "retries": [r"database is locked.*committed.*'checking': 80, 'savings': 20"],
        "timeline": [r"backoff"],
        "cancellation": [r"checker ended.*rolled back: CancelledError.*gave up.*'checking': 80"],
        "abort": [r"rolled back: CancelledError.*'checking': 80"],
        "stop": [r"checker ended.*rolled back: CancelledError.*gave up"],
    },
    "03_inspector": {
        "dataflow": [r"3 resources"],
        "step": [r"\['gzip', 'archive', 'folder'\]\nreleased: gzip\n.*\['archive', 'folder'\]"],
        "failure": [r"`exported` raised KeyError", r"`gzip` raised TimeoutError"],
        "drill": [r"4 findings", r"is_valid.*failure in 'gzip'", r"timed out.*in 'exported'"],
        "drill-again": [r"held in all 8 drilled runs"],
        "scopes": [r"No scope is open"],
    },
    "04_fan_out": {
        "tally": [r"'hung up': 50", r"503: 59", r"404: 11\b", r"kept: 333", r"missing: \[3, 8, 9,"],
        "summary": [r"Gentoo +217\.0 +5092"],
        "strict": [r"`penguin`.* HTTPStatusError", r"Released: server, client"],
    },
    "05_to_production": {
        "nodes": [r"1 borrowed"],
        "try": [r"'grams': 5076"],
        "responses": [r'Gentoo +200 {"grams":5076', r"Emperor +404"],
        "counts": [r"'db released': 1,", r"'estimate succeeded': 75", r"'weights failed': 25"],
    },
    "06_never_pay_twice": {
        "failure": [r"`row` item 400 raised KeyError"],
        "first-bill": [r"calls=[34]\d\d, repeated=0"],
        "resume": [r"summary [34]\d\d hits", r"500 rows Bill\(calls=563, repeated=0\)"],
        "edited": [r"theme 62 misses: function `theme` changed", r"calls=626, repeated=0"],
        "restart": [r"'500 rows'.*calls=626, repeated=0"],
        "summary": [r"summary +500 "],
    },
}
PRESS_STOP = """
import os, psutil, signal, threading, time

def press_stop_once_the_checker_runs():
    while not any("sleep(600)" in str(child.cmdline()) for child in psutil.Process().children()):
        time.sleep(0.01)
    os.kill(os.getpid(), signal.SIGINT)

threading.Thread(target=press_stop_once_the_checker_runs).start()
"""


@dataclass
class Again:
    """A reader runs this cell again, perhaps after replacing some of its text."""

    cell: str
    shows: str = ""
    edit: tuple[str, str] = ("", "")
    fails: bool = False


# What each notebook invites its reader to try, done after Run All. A string is a new cell.
INVITATIONS = {
    "01_tour": [
        Again("workspace"),
        Again("first", r"Adelie +Biscoe +16 "),
        'downloaded = ws["download"].stat().st_mtime_ns',
        Again("first", r"Adelie +Biscoe +10 ", ('"])', '"], inputs={"year": 2007})')),
        Again("fix", "`summary` changed", ('"max"', '"min"')),
        Again("first", r"count +mean +min"),
        'assert ws["download"].stat().st_mtime_ns == downloaded',
        Again("close"),
    ],
    "02_cleanup": [
        PRESS_STOP,
        Again("stop", r"checker ended.*rolled back", ("timeout(1)", "timeout(60)"), fails=True),
    ],
    "03_inspector": [
        Again("open"),
        Again("step", r"released: gzip"),
        Again("timeline"),
    ],
    "05_to_production": [
        Again("shared"),
        Again("nodes"),
        Again("try", r"'grams': 5076"),
        Again("nodes", edit=("np.mean(weights)", "np.median(weights)")),
        Again("try", r"'grams': 5000"),
        Again("close"),
    ],
}
NOTEBOOKS = pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.ipynb")))


def read(name):
    return nbformat.read(FOLDER / f"{name}.ipynb", as_version=4)


def text_of(cell):
    return "".join(
        output.get("text") or output.get("data", {}).get("text/plain", "") + "\n"
        for output in cell.outputs
    )


def assert_tells(notebook, story):
    cells = {cell.id: cell for cell in notebook.cells if cell.cell_type == "code"}
    for cell_id, patterns in story.items():
        for pattern in patterns:
            assert re.search(pattern, text_of(cells[cell_id]), re.DOTALL), (cell_id, pattern)
    for cell in cells.values():
        failed = any(output.output_type == "error" for output in cell.outputs)
        assert failed == ("raises-exception" in cell.metadata.get("tags", ())), cell.id
        assert not [output.text for output in cell.outputs if output.get("name") == "stderr"]


def add_invitations(notebook, steps):
    """Append the steps as cells, and return their story."""
    sources = {cell.id: cell.source for cell in notebook.cells}
    story = {}
    for number, step in enumerate(steps):
        cell = nbformat.v4.new_code_cell(id=f"invited-{number}")
        if isinstance(step, str):
            cell.source = step
        else:
            assert step.edit[0] in sources[step.cell]
            cell.source = sources[step.cell].replace(*step.edit)
            cell.metadata.tags = ["raises-exception"] * step.fails
            story[cell.id] = [step.shows]
        notebook.cells.append(cell)
    return story


@NOTEBOOKS
def test_it_runs_with_all_that_it_invites_and_leaves_nothing_behind(name, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(FOLDER))
    notebook = read(name)
    notebook.cells.append(nbformat.v4.new_code_cell("%scopes", id="after-run-all"))
    invited = add_invitations(notebook, INVITATIONS.get(name, ()))
    notebook.cells.append(nbformat.v4.new_code_cell("%scopes", id="last"))
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=120)
    closed = dict.fromkeys(["after-run-all", "last"], ("No scope is open",))
    assert_tells(notebook, STORIES[name] | invited | closed)
    assert not list(tmp_path.iterdir())


@NOTEBOOKS
def test_it_is_saved_to_be_read_without_a_kernel(name):
    notebook = read(name)
    assert_tells(notebook, STORIES[name])
    saved = nbformat.writes(notebook)
    assert "vnd.jupyter.widget" not in saved
    assert not re.search(r"/(tmp|home|root|Users|var/folders)/|-packages|ipykernel_\d", saved)
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", saved):
        assert (FOLDER / link).exists()
