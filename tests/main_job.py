"""The main job, for CI to run on a plain install: draw, open, query, close, read a failure."""

import shutil
import sys
import tempfile
from pathlib import Path

from IPython.core.interactiveshell import InteractiveShell

CELLS = """
%load_ext sdax_hamilton
---
import sqlite3
from hamilton.function_modifiers import check_output
from sdax_hamilton import Acquisition, Driver, failure_tree, shutdown

def db() -> sqlite3.Connection:
    return sqlite3.connect(":memory:")

@shutdown(of=db)
def close_db(acquired: Acquisition[sqlite3.Connection]) -> None:
    acquired.value.close()

@check_output(range=(0, 100), importance="fail")
def share(db: sqlite3.Connection, people: int) -> float:
    return db.execute("select 100").fetchone()[0] / people

plan = Driver(db, close_db, share).prepare(["db", "share"])
plan.visualize(folder / "plan.svg")
assert "close_db" in (folder / "plan.svg").read_text()
---
scope = await plan.open(inputs={"people": 4})
---
assert (scope["share"], scope["db"].execute("select 1").fetchone()) == (25, (1,))
await scope.aclose()
assert scope.records["db"].state == "released"
---
try:
    await plan.open(inputs={"people": 0})
except ExceptionGroup as group:
    tree = failure_tree(group)
assert "ZeroDivisionError" in tree._repr_html_()
"""

if __name__ == "__main__":
    import sdax_hamilton

    assert shutil.which("dot") is None
    assert Path(sdax_hamilton.__file__).is_relative_to(sys.prefix)
    assert Path(sdax_hamilton.__file__).with_name("py.typed").exists()
    with tempfile.TemporaryDirectory() as folder:
        shell = InteractiveShell.instance(user_ns={"folder": Path(folder)})
        for cell in CELLS.split("---"):
            shell.run_cell(cell).raise_error()
    print("The main job works.")
