"""`prepare(..., errors="first")`."""

import asyncio
import traceback

import pytest
from fastapi import HTTPException

from sdax_hamilton import Driver, failure_tree, failures
from tests.flows import build
from tests.services.helpers import only_failure

FLOW = """
def db() -> list:
    return []

@shutdown(of=db)
def close_db(acquired: Acquisition[list]) -> None:
    raise OSError("disk full")

def fine(db: list) -> int:
    return 1

async def lookup(error: BaseException) -> int:
    raise error

async def lookup_in_db(db: list, error: BaseException) -> int:
    raise error
"""


@pytest.fixture
def driver():
    return Driver(build(FLOW))


async def test_the_first_failure_arrives_as_itself_with_the_rest_attached(driver):
    missing = HTTPException(404)
    with pytest.raises(HTTPException) as caught:
        await driver.prepare(["lookup_in_db"], errors="first").execute(inputs={"error": missing})
    assert caught.value is missing
    assert [type(each) for each in failures(missing)] == [OSError]
    assert [each.node for each in failure_tree(missing).failures] == ["lookup_in_db", "db"]
    text = "".join(traceback.format_exception(missing))
    assert "node 'lookup_in_db'" in text and "disk full" in text


async def test_the_default_is_a_group(driver):
    missing = HTTPException(404)
    plan = driver.prepare(["lookup"])
    assert await only_failure(plan.execute(inputs={"error": missing})) is missing


async def test_a_failed_release_may_be_the_first_failure(driver):
    plan = driver.prepare(["fine"], errors="first")
    with pytest.raises(OSError, match="disk full"):
        await plan.execute()
    with pytest.raises(OSError, match="disk full"):
        async with plan.open():
            pass


async def test_a_nodes_own_cancellation_stays_in_a_group(driver):
    own = asyncio.CancelledError()
    plan = driver.prepare(["lookup"], errors="first")
    assert await only_failure(plan.execute(inputs={"error": own})) is own


def test_another_word_is_refused(driver):
    with pytest.raises(ValueError, match='"group" or "first", not \'last\''):
        driver.prepare(["fine"], errors="last")
