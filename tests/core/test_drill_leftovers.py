import asyncio
import contextlib
import os
import sqlite3
import tempfile

import pytest

from sdax_hamilton.testing import check_cleanup
from tests.flows import plan_of

HELD = """
    import os, shutil, socket, sqlite3, subprocess, tempfile, threading
    def _started():
        thread = threading.Timer(600, print)
        thread.start()
        return thread
    def _stop(thread):
        thread.cancel()
        thread.join()
    @contextlib.contextmanager
    def held() -> Iterator[object]:
        it = {make}
        LOG.append(lambda: {undo})
        try:
            yield it
        {clause}:
            {undo}
    def used(held: object) -> int: return 1
"""
KINDS = [
    ("tempfile.mkdtemp()", "shutil.rmtree(it, True)", "in the temp folder"),
    ("sqlite3.connect('a.db')", "it.close()", "the file 'a.db', still open"),
    ("socket.socket()", "it.close()", "a socket, still open"),
    ("_started()", "_stop(it)", "the thread"),
    ("subprocess.Popen(['sleep', '600'])", "(it.kill(), it.wait())", "the process 'sleep'"),
    ("asyncio.ensure_future(asyncio.sleep(600))", "it.cancel()", "a task of 'sleep'"),
]


@pytest.fixture(autouse=True)
def temp_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def held_plan(make, undo, clause):
    return plan_of(HELD.format(make=make, undo=undo, clause=clause), ["used"])


@pytest.mark.parametrize(("make", "undo", "words"), KINDS)
async def test_what_is_left_behind_is_found_with_its_maker(make, undo, words, temp_folder):
    module, plan = held_plan(make, undo, "except KeyError")
    variable = os.environ.get("TMPDIR")
    try:
        report = await check_cleanup(plan)
        assert list(temp_folder.iterdir()) == []
    finally:
        for undo_one in module.LOG:
            undo_one()
    assert [(f.problem, f.node, f.at) for f in report.findings] == [
        ("left behind", "held", "used")
    ] * 2
    assert repr(report).count(words) == 1 and f"at {module.__name__}.py:14" in repr(report)
    assert (tempfile.gettempdir(), os.environ.get("TMPDIR")) == (str(temp_folder), variable)


@pytest.mark.parametrize(("make", "undo", "_words"), KINDS)
async def test_the_same_with_a_finally_passes(make, undo, _words):
    report = await check_cleanup(held_plan(make, undo, "finally")[1], commit=True)
    assert report.ok, report


async def test_a_file_that_only_the_garbage_collector_closes_is_found():
    source = """
        import sqlite3
        @contextlib.contextmanager
        def db() -> Iterator[sqlite3.Connection]:
            with sqlite3.connect("a.db") as connection: yield connection
        def used(db: sqlite3.Connection) -> int: return 1
    """
    assert "db left behind: the file 'a.db'" in repr(
        await check_cleanup(plan_of(source, ["used"])[1])
    )


async def test_a_close_that_is_never_awaited_is_found_with_its_line():
    source = """
        async def _close(): pass
        @contextlib.asynccontextmanager
        async def client() -> AsyncIterator[int]:
            try: yield 1
            finally: _close()
        def used(client: int) -> int: return 1
    """
    module, plan = plan_of(source, ["used"])
    report = await check_cleanup(plan)
    assert {(f.node, f.place) for f in report.findings} == {("client", f"{module.__name__}.py:10")}
    assert "'_close', which was never awaited" in repr(report)


async def test_what_is_made_once_and_kept_is_no_leak_and_is_not_removed():
    source = """
        import functools, tempfile
        _folder = functools.cache(tempfile.mkdtemp)
        async def first() -> str: return await asyncio.to_thread(_folder)
        @execution(executor="thread")
        def second(first: str) -> int: return 1
    """
    module, plan = plan_of(source, ["second"])
    reports = await asyncio.gather(check_cleanup(plan, commit=True), check_cleanup(plan))
    assert all(reports), reports
    assert os.path.isdir(module._folder())


async def test_a_fan_out_with_no_items_is_not_said_to_have_held():
    source = """
        from hamilton.htypes import Collect, Parallelizable
        def n() -> Parallelizable[int]: yield from ()
        @contextlib.contextmanager
        def page(n: int) -> Iterator[int]: yield n
        def size(page: int) -> int: return page
        def total(size: Collect[int]) -> int: return sum(size)
    """
    report = await check_cleanup(plan_of(source, ["total"])[1])
    assert {(f.problem, f.node) for f in report.findings} == {
        ("never reached", "page"),
        ("never reached", "size"),
    }
    assert report.never_ran == ("page", "size")
    assert "Cleanup held" not in repr(report)


async def test_commit_adds_exactly_one_success():
    source = """
        import sqlite3
        @contextlib.contextmanager
        def db() -> Iterator[sqlite3.Connection]:
            with contextlib.closing(sqlite3.connect("a.db")) as db, db:
                db.execute("create table if not exists t (n)")
                yield db
            raise OSError("only after a commit")
        def saved(db: sqlite3.Connection) -> int:
            return db.execute("insert into t values (1)").rowcount
    """
    _, plan = plan_of(source, ["saved"])
    assert await check_cleanup(plan)
    report = await check_cleanup(plan, commit=True)
    assert [(f.problem, f.fault) for f in report.findings] == [("raised", "success")]
    assert report.untested == ()
    with contextlib.closing(sqlite3.connect("a.db")) as db:
        assert db.execute("select count(*) from t").fetchone() == (1,)


async def test_different_errors_of_one_type_are_told_apart():
    source = """
        def conn() -> list: return []
        @shutdown(of=conn)
        def close_conn(acquired: Acquisition[list]) -> None:
            raise OSError("held" if acquired.has_value else "never made")
        def rows(conn: list) -> int: return 1
    """
    module, plan = plan_of(source, ["rows"])
    text = repr(await check_cleanup(plan))
    assert text.count("OSError: held") == text.count("OSError: never made") == 1
    assert text.count(f"at {module.__name__}.py:9") == 2


async def test_a_stream_that_is_an_output_can_be_drilled_but_is_not_read():
    source = """
        @contextlib.contextmanager
        def db() -> Iterator[list]: yield [1]
        def rows(db: list) -> Iterator[int]: yield from db
    """
    report = await check_cleanup(plan_of(source, ["rows"])[1], commit=True)
    assert (report.findings, report.never_ran) == ((), ("rows",))
