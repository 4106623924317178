import concurrent.futures
import contextlib
import sys
from collections.abc import Iterator

import pytest

from sdax_hamilton import Driver, execution

pytestmark = pytest.mark.skipif(sys.version_info < (3, 14), reason="The pool is new in 3.14.")


@pytest.fixture
def pool():
    with concurrent.futures.InterpreterPoolExecutor(1) as pool:
        yield pool


async def test_a_call_runs_in_another_interpreter_and_its_failure_comes_back(pool):
    @execution(executor="far")
    def place(by: int) -> int:
        from concurrent import interpreters

        return interpreters.get_current().id // by

    driver = Driver(place, executors={"far": pool})

    assert (await driver.execute(["place"], inputs={"by": 1}))["place"] != 0
    with pytest.raises(ZeroDivisionError):
        await driver.execute(["place"], inputs={"by": 0}, errors="first")


def test_it_is_not_taken_for_threads(pool):
    @contextlib.contextmanager
    def db() -> Iterator[list]:
        yield []

    @execution(executor="far")
    def size(db: list) -> int: ...

    with pytest.raises(ValueError, match="a resource, which cannot leave"):
        Driver(db, size, executors={"far": pool}).prepare(["size"])
    with pytest.raises(TypeError, match="Give it another name"):
        Driver(db, executors={"thread": pool})
