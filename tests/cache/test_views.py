"""Tables and drawings tell a hit from a call, and say why a miss missed."""

import logging

from sdax_hamilton import Driver
from sdax_hamilton._history import History
from sdax_hamilton._render.layout import Layout
from sdax_hamilton._render.paints import Progress
from sdax_hamilton._render.table import table_html, table_text
from sdax_hamilton._render.viewpoint import Viewpoint
from tests.cache.helpers import flow, result

FLOW = """
def _clean(text):
    return text.strip()

@cached
def title() -> str:
    return "Title"

def item(count: int) -> Parallelizable[int]:
    yield from range(count)

@cached
def label(item: int) -> str:
    return str(item)

@cached
def page(title: str, label: Collect[str]) -> str:
    return _clean(title)
"""


async def second_run():
    await result(FLOW, "page", count=3)
    seen = []
    plan = Driver(flow(FLOW.replace("strip", "upper")), observers=[seen.append]).prepare(["page"])
    scope = await plan.open(inputs={"count": 4})
    history = History(plan._selection)
    for event in seen:
        history.record(event)
    await scope.aclose()
    return plan, scope, history


async def test_the_table():
    _, _, history = await second_run()
    text = table_text(history, 0)
    assert "4 of 4 nodes done" in text
    assert "title 1 hit" in text
    assert "· 1 miss: argument `item` changed or is new" in text
    assert "page 1 miss: helper `_clean` changed, argument `label` changed" in text
    assert "helper `_clean` changed" in table_html(history, 0)


async def test_the_drawings():
    plan, scope, history = await second_run()
    assert plan.visualize().source.count("kept in the cache") == 3
    layout = Layout.of(Viewpoint().picture(plan._selection), has_states=True)
    for drawn in (scope.visualize().source, layout.painted(Progress(history))):
        assert drawn.count("≡ cached") == 1
        assert "3 hits · 1 miss" in drawn
        assert "helper `_clean` changed" in drawn


async def test_a_log_at_info_gives_each_reason(caplog):
    caplog.set_level(logging.INFO, "sdax_hamilton.cache")
    await result(FLOW, "title")
    assert caplog.messages == ["Node 'title' missed the cache: nothing was stored for it."]


async def test_a_run_of_nothing_but_hits_has_a_timeline_and_a_drawing():
    await result(FLOW, "title")
    seen = []
    scope = await Driver(flow(FLOW), observers=[seen.append]).open(["title"])
    await scope.aclose()
    assert "≡ cached" in scope.visualize().source
    assert scope.timeline()._repr_html_()
