"""What users' type checkers make of the package."""

import subprocess
import sys

import pytest

PROGRAM = """
import sqlite3
from typing import Any, assert_type

from sdax_hamilton import Acquisition, Driver, Scope, execution, shutdown


@execution(timeout=1, retry_if=lambda error: isinstance(error, OSError))
async def db(path: str) -> sqlite3.Connection:
    return sqlite3.connect(path)


@shutdown(of=db)
def close_db(acquired: Acquisition[sqlite3.Connection]) -> None:
    assert_type(acquired.value, sqlite3.Connection)
    assert_type(acquired.error, BaseException | None)


async def main() -> None:
    assert_type(await db("shop.db"), sqlite3.Connection)
    plan = Driver(db, close_db).prepare(["db"])
    assert_type(await plan.open(), Scope)
    async with plan.open(inputs={"path": "shop.db"}) as values:
        assert_type(values, dict[str, Any])
    plan.visualize("plan.svg", focus=["db"], depth=1)
    plan.visualize(view="all")  # wrong
    await db(1)  # wrong
    close_db("record")  # wrong
"""


@pytest.mark.parametrize(
    "checker",
    [["mypy", "--strict"], ["pyright", "--pythonpath", sys.executable]],
    ids=["mypy", "pyright"],
)
def test_decorators_keep_signatures_and_the_value_keeps_its_type(checker, tmp_path, monkeypatch):
    monkeypatch.setenv("PYRIGHT_PYTHON_IGNORE_WARNINGS", "1")
    (tmp_path / "user.py").write_text(PROGRAM)
    checked = subprocess.run(
        [sys.executable, "-m", *checker, "user.py"], cwd=tmp_path, capture_output=True, text=True
    )
    reports = [line for line in checked.stdout.splitlines() if "error:" in line]
    lines = PROGRAM.splitlines()
    expected = [str(number) for number, line in enumerate(lines, 1) if line.endswith("# wrong")]
    assert [report.split(":")[1] for report in reports] == expected, checked.stdout + checked.stderr
