"""A call sees the caller's context variables, and what was set upstream of it. Nothing else."""

import contextvars

import pytest

from sdax_hamilton import Driver
from tests.flows import build

STYLES = {
    "sync": "def",
    "async": "async def",
    "thread": "@execution(executor='thread')\ndef",
    "retried": "@execution(retries=1, timeout=9)\nasync def",
}


def flow_of(source):
    head = "from hamilton.htypes import Collect, Parallelizable\n"
    return build(head + source, WHO=contextvars.ContextVar("who", default="nobody"))


@pytest.mark.parametrize("setter", STYLES.values(), ids=STYLES)
@pytest.mark.parametrize("reader", STYLES.values(), ids=STYLES)
async def test_they_follow_the_graph_and_the_later_parameter_wins(setter, reader):
    flow = flow_of(f"""
{setter} north() -> None: WHO.set("north")
{setter} south() -> None: WHO.set("south")
{reader} unrelated() -> str: return WHO.get()
{reader} direct(north: None) -> str: return WHO.get()
{reader} indirect(direct: str, unrelated: str) -> str: return WHO.get()
{reader} later(south: None, north: None) -> str: return WHO.get()
{reader} reverse(north: None, south: None) -> str: return WHO.get()
""")
    flow.WHO.set("caller")
    result = await Driver(flow).execute(["direct", "unrelated", "indirect", "later", "reverse"])
    assert list(result.values()) == ["north", "caller", "north", "north", "south"]
    assert flow.WHO.get() == "caller"


async def test_a_new_value_that_equals_the_old_is_still_new():
    flow = flow_of("""
def fresh() -> None: WHO.set([])
def writer(fresh: None) -> None: WHO.get().append(1)
def unrelated() -> list: return WHO.get()
""")
    flow.WHO.set(callers := [])
    assert (await Driver(flow).execute(["fresh", "unrelated", "writer"]))["unrelated"] is callers
    assert callers == []


@pytest.mark.parametrize("policy", ["", "executor='thread'"])
async def test_a_resource_sets_them_for_its_consumers_and_borrowers(policy):
    flow = flow_of(f"""
import decimal
@execution({policy})
@contextlib.contextmanager
def rounding() -> Iterator[None]:
    with decimal.localcontext(prec=3):
        yield
def third(rounding: None) -> str: return str(decimal.Decimal(1) / 3)
def exact() -> int: return len(str(decimal.Decimal(1) / 3))
""")
    driver, expected = Driver(flow), {"third": "0.333", "exact": 30}
    assert await driver.execute(["third", "exact"]) == expected
    async with driver.open(["rounding"]) as shared:
        assert await driver.execute(["third", "exact"], within=shared) == expected


async def test_items_see_what_they_take_and_keep_their_own_to_themselves():
    flow = flow_of("""
def tenant() -> None: WHO.set("north")
def n() -> Parallelizable[int]: yield from range(2)
def shared(tenant: None, n: int) -> str: return WHO.get()
def apart(n: int) -> str: return WHO.set(n).old_value and WHO.get() == n and "own"
def blind(n: int) -> str: return WHO.get()
def seen(shared: Collect[str], apart: Collect[str], blind: Collect[str]) -> list:
    return [*shared, *apart, *blind, WHO.get()]
""")
    expected = ["north"] * 2 + ["own"] * 2 + ["nobody"] * 2 + ["north"]
    assert await Driver(flow).execute(["seen"]) == {"seen": expected}
