"""The job of the sixth notebook, with the real `openai` client."""

import sqlite3
from contextlib import closing
from pathlib import Path

import nbformat

from tests.notebook.kernels import Kernel

FOLDER = Path(__file__).parents[2] / "notebooks"
RUN = 'await Driver(job, cache=CACHE).execute(["report"], inputs=inputs)'
LAST_NODE = """
%%dataflow job --append --quiet
def report(db: sqlite3.Connection, rows: list[tuple], overview: str) -> str:
    db.executemany("replace into summaries values (?, ?, ?)", rows)
    return f"edit {edit}: {{len(rows)}} rows"
"""


def test_a_failure_five_edits_and_a_restart_repeat_no_call(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(FOLDER))
    notebook = nbformat.read(FOLDER / "06_never_pay_twice.ipynb", as_version=4)
    cells = {cell.id: cell.source for cell in notebook.cells}

    def start():
        kernel = Kernel(tmp_path)
        for name in ("load", "imports", "flow"):
            kernel.run(cells[name])
        return kernel

    def bill():
        return kernel.value("tuple(paid_api.bill(LEDGER))")

    kernel = start()
    try:
        assert "KeyError in `row`" in kernel.attempt(RUN).text
        calls, repeated = bill()
        assert (380 < calls < 500, repeated) == (True, 0)

        kernel.run(cells["fix"])
        for edit in range(5):
            kernel.run(LAST_NODE.format(edit=edit))
            assert kernel.value(RUN) == {"report": f"edit {edit}: 500 rows"}
        assert bill() == (563, 0)
    finally:
        kernel.shut_down()

    (tmp_path / "job_files" / "results.db").unlink()
    kernel = start()
    try:
        kernel.run(cells["fix"])
        assert kernel.value(RUN) == {"report": "500 rows"}
        assert bill() == (563, 0)
    finally:
        kernel.shut_down()
    with closing(sqlite3.connect(tmp_path / "job_files" / "results.db")) as db:
        assert db.execute("select count(distinct text) from summaries").fetchall() == [(500,)]
