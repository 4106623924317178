"""Cells that were edited, split or deleted, and what `%scopes` says of their scopes."""

import re

import pytest

from tests.notebook.kernels import ABORTED, COMMITTED
from tests.render.reading import Page

OPEN = "scope = await plan.open(inputs=AT_ONCE)"
LOCKS = """
    import sqlite3

    @contextlib.contextmanager
    def db() -> Iterator[sqlite3.Connection]:
        with contextlib.closing(sqlite3.connect("locks.db", timeout=0)) as connection, connection:
            connection.execute("create table if not exists t (n)")
            connection.execute("begin immediate")
            yield connection

    def rows(db: sqlite3.Connection) -> int: return db.execute("delete from t").rowcount

    async def connect(): return await Driver(db).prepare(["db"]).open()

    await Driver(db, rows).execute(["rows"])
"""
INSERT = "scope['db'].execute('insert into t values (1)')"
COUNT = "sqlite3.connect('locks.db').execute('select count(*) from t').fetchone()[0]"


def listed(kernel, cell):
    return " ".join(Page(kernel.shown(cell)).text.split())


def test_the_lower_half_of_a_split_cell_keeps_the_only_copy(kernel):
    kernel.run(LOCKS)
    kernel.run(f"scope = await connect()\n{INSERT}", "split")

    assert kernel.run(INSERT, "split").printed == ""
    kernel.run("await scope.aclose()")
    assert kernel.value(COUNT) == 2


@pytest.mark.parametrize(
    "again", ["other = await connect()", "scope = await Driver(db).prepare(['db']).open()"]
)
def test_an_edited_cell_that_still_opens_waits_for_the_abort(kernel, again):
    kernel.run(LOCKS)
    kernel.run(f"scope = await connect()\n{INSERT}", "edited")
    kernel.run("first = scope", "edited")

    cell = kernel.run(again, "edited")

    assert cell.printed == "Aborted 1 scope that this cell left open, holding 'db'.\n"
    assert "earlier cell" not in cell.text
    assert kernel.value(f"(first.closed, {COUNT})") == (True, 0)


def test_a_scope_that_the_new_one_borrows_from_is_spared(kernel):
    kernel.run(OPEN, "lender")

    inner = "Driver(pool, close_pool, session, close_session).prepare(['session'], within=scope)"
    kernel.run(f"inner = await {inner}.open()", "lender")

    assert kernel.value("(scope.closed, inner.closed, LOG)") == (False, False, [])


def test_a_retyped_cell_is_told_of_the_copy_and_can_abort_it(kernel):
    kernel.run(f"old = {OPEN}", "deleted")

    cell = kernel.run(OPEN, "retyped")

    assert re.search(r"same resources: 'pool', 'session' \(old = scope, from In \[\d+\]", cell.text)
    *_, button = (m for m, state in kernel.widgets.items() if state.get("description") == "Abort")
    kernel.press((button, None))
    kernel.until(lambda: "aborted: 'answer'" in cell.text)
    assert kernel.value("(old.closed, scope.closed, LOG)") == (True, False, ABORTED)


def test_the_tree_names_the_scope_that_is_in_the_way(kernel):
    kernel.run(LOCKS)
    kernel.run("scope = await connect()")

    cell = kernel.attempt("await Driver(db, rows).execute(['rows'])")

    assert "database is locked" in cell.text
    assert "! An earlier cell still held the same resources: 'db' (scope, from In [" in cell.text


def test_a_workspace_is_not_in_the_way_of_its_own_call(kernel):
    kernel.run("""
        def broken(pool: list) -> int: raise KeyError
        ws = Driver(pool, close_pool, broken).workspace()
        await ws.execute(["pool"])
    """)

    cell = kernel.attempt("await ws.execute(['broken'])")

    assert "KeyError" in cell.text
    assert "earlier cell" not in cell.text


def test_scopes_gives_the_variable_the_cell_and_the_age(kernel):
    number = kernel.run(f"{OPEN}\nprint(len(In) - 1)").printed.strip()
    kernel.run("ws = Driver(pool, close_pool).workspace()\nawait ws.execute(['pool'])")

    text = listed(kernel, kernel.run("%scopes"))

    assert re.search(
        rf"open answer ?scope, from In \[{number}\], under 1 min old ?holding pool", text
    )
    assert "workspace ws, from In [" in text


@pytest.mark.parametrize(
    ("ending", "status", "log"),
    [("aclose", "✓ closed", COMMITTED), ("abort", "⊘ aborted", ABORTED)],
)
def test_scopes_says_how_each_ended(kernel, ending, status, log):
    kernel.run(OPEN)
    cell = kernel.run("%scopes")

    kernel.run(f"await scope.{ending}()")
    kernel.until(lambda: cell.is_static)

    assert listed(kernel, cell).startswith(status)
    assert kernel.value("LOG") == log


def test_scopes_can_give_up_a_release_that_blocks_and_then_says_that_it_failed(kernel):
    kernel.run("""
        @contextlib.contextmanager
        def stuck(session: dict) -> Iterator[int]:
            yield 1
            time.sleep(600)

        scope = await plan_of(stuck).open()
    """)
    if not kernel.value("__import__('ipykernel').version_info >= (7, 4)"):
        pytest.skip("No click reaches a kernel that is blocked.")
    cell = kernel.run("%scopes")

    kernel.click(cell, "Close")
    kernel.click(cell, "Give up")
    kernel.until(lambda: cell.is_static)

    assert listed(kernel, cell).startswith("✗ failed")
    assert kernel.value("LOG") == [("session", "ReleaseGivenUp"), ("pool", "ReleaseGivenUp")]


def test_an_older_list_and_a_saved_table_say_that_they_are_not_live(kernel):
    table = kernel.run(OPEN)
    older = kernel.run("%scopes")
    assert "not live" not in kernel.shown(older)

    kernel.run("%scopes")

    assert older.is_static
    for saved in older.html, table.html:
        assert re.search(r"as of \d+ \w+ \d\d:\d\d:\d\d, not live", saved)


def test_a_workspace_is_told_at_once_of_a_copy_that_holds_what_it_acquires(kernel):
    kernel.run("""
        def size(pool: list) -> int: return len(pool)
        old = Driver(pool, close_pool).workspace()
        await old.execute(["pool"])
    """)
    kernel.run("ws = Driver(pool, close_pool, size).workspace()")

    cell = kernel.run("_ = await ws.execute(['pool'])")

    assert re.search(r"same resources: 'pool' \(old, from In \[\d+\]", cell.text)
    assert kernel.run("_ = await ws.execute(['size'])").outputs == []
    kernel.click(cell, "Abort")
    kernel.until(lambda: cell.is_static)
    assert kernel.value("(old.closed, ws.closed, LOG)") == (True, False, ABORTED[1:])
