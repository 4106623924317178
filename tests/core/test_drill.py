import asyncio
import sqlite3

import pytest

from sdax_hamilton import Driver
from sdax_hamilton.testing import check_cleanup
from tests.flows import build, plan_of

GUARDED = """
    def conn() -> list: return []
    @shutdown(of=conn)
    {prefix}def close_conn(acquired: Acquisition[list]) -> None:
        {body}
    @execution(retries=3, retryable_exceptions=(Exception,))
    async def rows(conn: list) -> int: return 1
"""


async def drill(body, prefix="", outputs=("rows",), **options):
    _, plan = plan_of(GUARDED.format(body=body, prefix=prefix), outputs)
    return await check_cleanup(plan, **options)


async def test_a_sound_shutdown_passes():
    report = await drill("if acquired.is_valid: acquired.value.clear()")
    assert (report.ok, report.findings, bool(report)) == (True, (), True)
    assert str(report) == (
        "Cleanup held in all 4 drilled runs.\n"
        "Not tested: the code of 'rows', which never ran; success, which commit=True adds."
    )


async def test_a_shutdown_that_trusts_its_value_is_named_with_the_faults():
    report = await drill("acquired.value.clear()")
    assert not report.ok
    assert [(f.shutdown, f.node, f.problem, f.fault, f.at) for f in report.findings] == [
        ("close_conn", "conn", "raised", fault, "conn") for fault in ("failure", "cancellation")
    ]
    assert "close_conn (of conn) raised" in repr(report)
    assert "a failure in 'conn'; a cancellation in 'conn'" in repr(report)


async def test_a_resource_that_is_an_output_is_also_drilled_while_held():
    report = await drill("assert not acquired.is_valid, '<script>'", outputs=["conn"])
    assert [finding.at for finding in report.findings] == [None, None]
    assert "&lt;script&gt;" in report._repr_html_()


@pytest.mark.parametrize(
    ("prefix", "body"),
    [
        ("async ", "await asyncio.Event().wait()"),
        ("", "time.sleep(600)"),
    ],
)
async def test_a_hung_shutdown_is_a_finding(prefix, body):
    report = await drill(f"if acquired.is_valid: {body}", prefix, timeout=0.2)
    assert [(f.problem, f.at) for f in report.findings] == [("hung", "rows")] * 2
    assert asyncio.all_tasks() == {asyncio.current_task()}


async def test_a_shutdown_that_ignores_cancellation_is_left_behind():
    body = """if acquired.is_valid:
            with contextlib.suppress(asyncio.CancelledError): await asyncio.Event().wait()
            await asyncio.Event().wait()"""
    report = await drill(body, "async ", timeout=0.2)
    assert [finding.problem for finding in report.findings] == ["hung"] * 2


async def test_a_drill_that_cannot_reach_its_fault_is_not_ok():
    source = """
        def first() -> int: raise KeyError
        def second(first: int) -> int: return 1
    """
    report = await check_cleanup(plan_of(source, ["second"])[1])
    assert {(f.problem, f.node, f.at) for f in report.findings} == {
        ("failed before the fault", "first", "second")
    }


async def test_nothing_commits_not_even_items_that_finished(tmp_path):
    source = """
        import sqlite3
        from hamilton.htypes import Collect, Parallelizable
        @execution(concurrency=1)
        def n() -> Parallelizable[int]: yield from range(3)
        @contextlib.contextmanager
        def txn(path: str, n: int) -> Iterator[sqlite3.Connection]:
            with contextlib.closing(sqlite3.connect(path)) as db, db:
                yield db
        def saved(txn: sqlite3.Connection) -> int:
            LOG.append("inserted")
            return txn.execute("insert into t values (1)").rowcount
        def total(saved: Collect[int | Exception]) -> int: return len(saved)
    """
    db = sqlite3.connect(tmp_path / "drill.db")
    db.execute("create table t (n)")
    module, plan = plan_of(source, ["total"])
    report = await check_cleanup(plan, inputs={"path": str(tmp_path / "drill.db")})
    assert (report.ok, report.runs, len(module.LOG)) == (True, 8, 6)
    assert db.execute("select count(*) from t").fetchone() == (0,)
    db.close()


async def test_a_plan_nested_in_a_node_does_not_commit_either():
    inner, nested = plan_of(GUARDED.format(body="LOG.append(acquired.error)", prefix=""), ["rows"])
    source = """
        async def first() -> dict: return await NESTED.execute()
        def second(first: dict) -> int: return 1
    """
    assert await check_cleanup(Driver(build(source, NESTED=nested)).prepare(["second"]))
    assert len(inner.LOG) == 2
    assert None not in inner.LOG
