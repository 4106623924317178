"""A workspace in a real kernel: edits, the debugger, the stop button and its endings."""

import pytest

from tests.notebook.kernels import ABORTED, COMMITTED
from tests.services.conftest import postgres  # noqa: F401

MAKE = "ws = Driver(pool, close_pool, session, close_session, answer).workspace(AT_ONCE)"

SHOP = """
%%dataflow shop --quiet
from collections.abc import Iterator
from contextlib import contextmanager
import psycopg

@contextmanager
def db(address: str) -> Iterator[psycopg.Connection]:
    print("connect")
    with psycopg.connect(address) as connection:
        yield connection

def prices() -> list[int]:
    print("fetch")
    return [3, 5]
"""
LOADED = """
%%dataflow shop --append --quiet
def loaded(db: psycopg.Connection, prices: list[int]) -> int:
    db.execute("create table kernel_prices (n int)")
    for price in prices:
        db.execute("insert into kernel_prices values (%s)", [price])
    return BODY
"""


def test_a_node_is_debugged_on_its_live_connection_and_only_the_fix_commits(kernel, postgres):  # noqa: F811
    kernel.run(SHOP, "shop")
    kernel.run(LOADED.replace("BODY", "1 / 0"), "loaded")
    kernel.run(f"ws = Driver(shop).workspace({{'address': {postgres!r}}})", "make")
    assert kernel.attempt("await ws.execute(['loaded'])", "call").errors

    debugging = kernel.start("%debug")
    kernel.answer("p 'sum', db.execute('select sum(n) from kernel_prices').fetchone()")
    kernel.answer("q")
    assert "('sum', (8,))" in kernel.finish(debugging).printed

    kernel.run(LOADED.replace("BODY", "len(prices)"), "loaded")
    fixed = kernel.run("await ws.execute(['loaded'])", "call")
    assert fixed.printed == "connect\n" and "{'loaded': 2}" in fixed.text
    kernel.run(SHOP, "shop")
    assert kernel.run("await ws.execute(['loaded'])", "call").printed == ""
    kernel.run(f"await ws.aclose()\nimport psycopg\nother = psycopg.connect({postgres!r})")
    assert kernel.value("other.execute('select n from kernel_prices').fetchall()") == [(3,), (5,)]
    kernel.run("other.close()")


def test_functions_and_classes_that_plain_cells_define_again(kernel):
    cell = """
        from dataclasses import dataclass
        @dataclass
        class Point:
            x: int
        def point(pool: list) -> Point:
            print("point")
            return Point(1)
        def matches(point: Point) -> bool: return point == Point(X)
        """
    kernel.run(cell.replace("X", "2"))
    kernel.run("ws = Driver(pool, close_pool, point, matches).workspace()")
    assert kernel.run("await ws.execute(['matches'])").printed == "point\n"
    kernel.run(cell.replace("X", "1"))
    assert kernel.value("await ws.execute(['matches'])") == {"matches": True}
    assert kernel.value("LOG") == []


def test_autoreload(kernel):
    path = kernel.folder / "edited_file.py"
    path.write_text("def base() -> int:\n    print('base')\n    return 1\n")
    kernel.run("%load_ext autoreload\n%autoreload 2\nimport edited_file")
    kernel.run("ws = Driver(edited_file).workspace()\nawait ws.execute(['base'])")
    path.write_text(path.read_text() + "def more(base: int) -> int: return base + 1\n")
    kernel.run("import os; os.utime(edited_file.__file__, (2e9, 2e9))")
    assert kernel.value("await ws.execute(['more'])") == {"more": 2}
    kernel.run("%autoreload 0")


def test_the_stop_button_keeps_what_has_finished(kernel):
    kernel.run(MAKE)
    cell = kernel.start("await ws.execute(['answer'], inputs={'delay': 60})")
    kernel.interrupt(cell)
    assert kernel.finish(cell).errors
    assert kernel.value("(LOG, ws.release_order)") == ([], ["session", "pool"])
    kernel.run("await ws.execute(['answer'], inputs=AT_ONCE)\nawait ws.aclose()")
    assert kernel.value("LOG") == COMMITTED


def test_its_own_resources_are_not_taken_for_those_of_a_forgotten_scope(kernel):
    kernel.run(MAKE, "make")
    kernel.run("await ws.execute(['answer'])")
    kernel.run("async def answer(session: dict) -> int: return 1 / 0")
    failed = kernel.attempt("await ws.execute(['answer'])")
    assert "ZeroDivisionError" in failed.text and "earlier cell" not in failed.text


def test_the_stop_button_ends_a_blocking_node(kernel):
    kernel.run("""
        async def stuck(session: dict) -> None:
            print("waiting", flush=True)
            time.sleep(60)
        ws = Driver(pool, close_pool, session, close_session, stuck).workspace()
        """)
    cell = kernel.start("await ws.execute(['stuck'])")
    kernel.interrupt(cell)
    assert kernel.finish(cell).errors
    assert kernel.value("(LOG, ws.release_order)") == ([], ["session", "pool"])


def test_only_the_cell_that_made_it_aborts_it_by_running_again(kernel):
    kernel.run(MAKE, "make")
    for _ in range(2):
        kernel.run("await ws.execute(['answer'])", "call")
    assert kernel.value("LOG") == []
    assert "Aborted 1" in kernel.run(MAKE, "make").printed
    assert kernel.value("LOG") == ABORTED


def test_scopes_abort_ends_it(kernel):
    kernel.run(MAKE + "\nawait ws.execute(['answer'])")
    kernel.run("%scopes abort")
    assert kernel.value("(LOG, ws.closed)") == (ABORTED, True)


def test_it_is_aborted_with_its_kernel(own_kernel):
    own_kernel.run("""
        def note(name, acquired):
            with open("released", "a") as file:
                print(name, type(acquired.error).__name__, file=file)
        """)
    own_kernel.run(MAKE)
    own_kernel.run("await ws.execute(['answer'])")
    own_kernel.shut_down()
    released = (own_kernel.folder / "released").read_text().split()
    assert released == [word for pair in ABORTED for word in pair]


def test_the_explorer_of_a_call_that_has_ended_says_as_of_when_its_resources_were_held(kernel):
    kernel.run("""
        import os
        async def slow(pool: list) -> int:
            while not os.path.exists("go"):
                await asyncio.sleep(0.01)
            os.remove("go")
            return 1
        ws = Driver(pool, close_pool, slow).workspace()
    """)
    if not kernel.value("__import__('ipykernel').version_info >= (7, 4)"):
        pytest.skip("No click reaches a kernel that is busy.")
    cell = kernel.start("await ws.execute(['slow'])")
    kernel.choose(cell, "slow")
    assert "not live" not in kernel.shown(cell)

    (kernel.folder / "go").touch()

    kernel.until(lambda: "not live" in kernel.shown(cell))
    assert kernel.finish(cell).models
