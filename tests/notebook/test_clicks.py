"""Cancel and Abort in a real kernel, while its main thread is blocked."""

import contextlib
import sqlite3

import ipykernel
import pytest

FLOW = """
    import sqlite3
    from sdax_hamilton._runtime.run import abort_requests

    def block_until_clicked():
        deadline = time.monotonic() + 20
        while not abort_requests.pending and time.monotonic() < deadline:
            time.sleep(0.01)

    @contextlib.contextmanager
    def db() -> Iterator[sqlite3.Connection]:
        with contextlib.closing(sqlite3.connect("clicks.db")) as connection, connection:
            connection.execute("create table if not exists t (n)")
            yield connection

    def inserted(db: sqlite3.Connection) -> int:
        return db.execute("insert into t values (1)").rowcount

    def slept(inserted: int) -> None: block_until_clicked()
    def mailed(slept: None) -> None: LOG.append("mailed")

    driver = Driver(db, inserted, slept, mailed)
"""


@pytest.mark.skipif(ipykernel.version_info < (7, 4), reason="No click reaches a blocked kernel.")
@pytest.mark.parametrize(
    ("code", "label"),
    [
        ("await driver.prepare(['slept']).execute()", "Cancel"),
        ("await driver.prepare(['mailed']).execute()", "Cancel"),
        ("driver.prepare(['mailed']).execute_sync()", "Cancel"),
        ("async with driver.prepare(['inserted']).open(): block_until_clicked()", "Abort"),
    ],
)
def test_nothing_more_starts_and_nothing_commits(kernel, code, label):
    kernel.run(FLOW)
    cell = kernel.start(code)

    kernel.click(cell, label)

    assert "The run was aborted" in kernel.finish(cell).text
    assert cell.errors
    assert kernel.value("LOG") == []
    with contextlib.closing(sqlite3.connect(kernel.folder / "clicks.db")) as connection:
        assert connection.execute("select count(*) from t").fetchone() == (0,)


def test_the_summary_under_a_tree_spells_out_no_line_break(kernel):
    cell = kernel.attempt("""
        def query() -> int: raise ValueError("no such table\\n  LINE 1: select")
        await Driver(query).execute(["query"])
    """)

    assert "no such table LINE 1: select (in 'query')\n" in cell.errors[0]["traceback"][0]
