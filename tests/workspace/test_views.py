"""What a workspace draws."""

import pytest

from tests.workspace.editing import Flow

SOURCE = """
@contextmanager
def db() -> Iterator[list]: yield []
def rows(db: list) -> int: return 1
def total(rows: int) -> int: return rows + 1
def report(total: int) -> str: return str(total)
def unused(rows: int) -> int: return 0
"""


def states(ws):
    """What the drawing says in each node's box."""
    words = ["fresh", "stale", "failed", "held", "missing", "released on abort", "released"]
    lines = ws.visualize().source.splitlines()
    boxes = {
        name: next(line for line in lines if f"<b>{name}</b>" in line.lower())
        for name in ("db", "rows", "total", "report", "unused")
    }
    return {name: next(word for word in words if word in box) for name, box in boxes.items()}


async def test_the_drawing_shows_what_is_fresh_stale_failed_and_held():
    flow = Flow(SOURCE)
    ws = flow.workspace()
    assert set(states(ws).values()) == {"missing"}
    await ws.execute(["report"])
    flow.edit("rows + 1", "rows / 0")
    expected = {"db": "held", "rows": "fresh", "report": "stale", "unused": "missing"}
    assert states(ws) == {**expected, "total": "stale"}
    with pytest.raises(ExceptionGroup):
        await ws.execute(["report"])
    assert states(ws) == {**expected, "total": "failed"}
    await ws.abort()
    assert states(ws)["db"] == "released on abort"


async def test_the_timeline_is_that_of_the_last_call_that_did_something():
    flow = Flow(SOURCE)
    async with flow.workspace() as ws:
        assert repr(ws.timeline())
        await ws.execute(["total"])
        await ws.execute(["report"])
        await ws.execute(["report"])
        assert "report" in repr(ws.timeline()) and "total" not in repr(ws.timeline())


async def test_views_tell_of_an_item_that_failed_and_of_when_it_is_tried_again():
    flow = Flow("""
        def item() -> Parallelizable[int]: yield from range(3)
        def fetched(item: int) -> int:
            note(item)
            if item == outside().broken: raise LookupError(item)
            return item
        def scaled(fetched: int) -> int: return fetched * 1
        def total(scaled: Collect[int | LookupError]) -> int: return len(scaled) + 0
    """)
    flow.outside.broken = 1
    async with flow.workspace() as ws:
        await ws.execute(["total"])
        assert (flow.noted(), ws.stale()) == ([0, 1, 2], {})
        assert ws.visualize().source.count("partly done") == 1

        flow.edit("+ 0", "+ 1")
        assert list(ws.stale()) == ["total"]
        await ws.execute(["total"])
        assert flow.noted() == []

        flow.edit("* 1", "* 2")
        flow.outside.broken = None
        assert ws.stale()["fetched"] == "it is tried again for the 1 item in which it failed"
        await ws.execute(["total"])
        assert (flow.noted(), ws["scaled"]) == ([1], [0, 2, 4])
        assert "partly done" not in ws.visualize().source
