"""Process pools and a Dask cluster as named executors."""

import asyncio
import contextlib
import multiprocessing
import os
import threading
import traceback
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import dask
import pytest
from distributed import Client, KilledWorker, LocalCluster

from sdax_hamilton import Driver, failure_tree
from tests.flows import build
from tests.services.helpers import only_failure, settle, until

# Forking a process that has threads is what some users' pools do.
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")

# No worker can import either of these modules, just as if they were made in a cell.
HELPERS = """
def is_prime(number):
    return number > 1 and all(number % d for d in range(2, int(number**0.5) + 1))
"""
FLOW = """
import dataclasses, os, pathlib, threading, uuid
from hamilton.htypes import Collect, Parallelizable

@dataclasses.dataclass
class Tally:
    primes: int
    process: int

class Refusal(Exception):
    pass

class Awkward(Exception):
    def __init__(self, one, two):
        super().__init__(f"{one} and {two}")

@contextlib.contextmanager
def held() -> Iterator[None]:
    try:
        yield
    finally:
        LOG.append("released")

def ready(held: None) -> bool:
    return True

def start() -> Parallelizable[int]:
    yield from range(0, 100_000, 12_500)

@execution(executor="cpu")
def tally(start: int) -> Tally:
    return Tally(sum(map(is_prime, range(start, start + 12_500))), os.getpid())

def tallies(tally: Collect[Tally]) -> list[Tally]:
    return tally

@execution(executor="cpu")
def remote(ready: bool, job: object) -> object:
    return job()

@execution(executor="cpu", timeout=0.01)
def slow(ready: bool) -> None:
    time.sleep(0.02)

def _fresh():
    return uuid.uuid4()

def _refuse():
    raise Refusal("not today")

def _awkward():
    raise Awkward(1, 2)

def _lock():
    return threading.Lock()

def _die():
    os._exit(1)

def _after(folder, then):
    def job():
        (folder / "started").touch()
        while not (folder / "go").exists():
            time.sleep(0.005)
        return then()
    return job
"""


def process_pool(method, workers=2):
    return ProcessPoolExecutor(workers, multiprocessing.get_context(method))


@contextlib.contextmanager
def dask_executor(workers=2):
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    local["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        LocalCluster(n_workers=workers, **local) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client.get_executor()


@pytest.fixture(scope="module", params=["spawn", "fork", "dask"])
def executor(request):
    with dask_executor() if request.param == "dask" else process_pool(request.param) as executor:
        yield executor


@pytest.fixture
def flow():
    return build(FLOW, is_prime=build(HELPERS).is_prime)


def run(flow, executor, output="remote", **inputs):
    return Driver(flow, executors={"cpu": executor}).prepare([output]).execute(inputs=inputs)


async def test_a_fan_out_of_functions_that_no_worker_can_import(flow, executor):
    tallies = (await run(flow, executor, "tallies"))["tallies"]
    assert sum(tally.primes for tally in tallies) == 9592
    assert {type(tally) for tally in tallies} == {flow.Tally}
    assert os.getpid() not in {tally.process for tally in tallies}


async def test_equal_calls_are_each_made(flow, executor):
    results = await asyncio.gather(*(run(flow, executor, job=flow._fresh) for _ in range(4)))
    assert len({result["remote"] for result in results}) == 4


async def test_an_exception_comes_back_with_its_class_and_the_workers_frames(flow, executor):
    failure = await only_failure(run(flow, executor, job=flow._refuse))
    assert type(failure) is flow.Refusal
    assert "in _refuse" in "".join(traceback.format_exception(failure))
    assert "in _refuse" in str(failure_tree(failure))


async def test_an_exception_keeps_its_class_whatever_its_constructor_takes(flow, executor):
    failure = await only_failure(run(flow, executor, job=flow._awkward))
    assert (type(failure), str(failure)) == (flow.Awkward, "1 and 2")


async def test_an_exception_that_cannot_be_pickled_comes_back_as_text(flow, executor):
    def refuse():
        raise ValueError(threading.Lock())

    failure = await only_failure(run(flow, executor, job=refuse))
    assert (type(failure), str(failure)[:10]) == (RuntimeError, "ValueError")


async def test_an_unpicklable_argument_is_named(flow, executor):
    failure = await only_failure(run(flow, executor, job=threading.Lock()))
    assert isinstance(failure, TypeError)
    assert failure.args[0].startswith(
        "Node 'remote' cannot be sent to executor 'cpu': its argument 'job', a lock,"
    )
    assert 'executor="thread"' in failure.args[0]
    assert flow.LOG == ["released"]


async def test_an_unpicklable_result_is_named(flow, executor):
    failure = await only_failure(run(flow, executor, job=flow._lock))
    assert isinstance(failure, TypeError)
    assert "Node 'remote' returned a lock that cannot be pickled" in str(failure)


async def test_a_call_past_its_timeout_fails(flow, executor):
    failure = await only_failure(run(flow, executor, "slow"))
    assert str(failure) == "Node 'slow' timed out after 0.01 s."


async def test_cleanup_waits_for_a_call_that_is_running(flow, executor, tmp_path):
    task = asyncio.create_task(run(flow, executor, job=flow._after(tmp_path, int)))
    await until((tmp_path / "started").exists)
    task.cancel()
    await settle()
    released_early = list(flow.LOG)
    (tmp_path / "go").touch()
    await asyncio.wait([task])
    assert task.cancelled()
    assert (released_early, flow.LOG) == ([], ["released"])


@pytest.mark.parametrize(
    ("start", "expected"),
    [(lambda: process_pool("spawn"), BrokenProcessPool), (dask_executor, KilledWorker)],
    ids=["pool", "dask"],
)
def test_a_worker_that_dies_fails_its_node_and_cleanup_drains(flow, start, expected):
    with start() as executor, pytest.raises(ExceptionGroup) as caught:
        asyncio.run(run(flow, executor, job=flow._die))
    (failure,) = failure_tree(caught.value).failures
    assert (failure.node, type(failure.exception)) == ("remote", expected)
    assert flow.LOG == ["released"]


async def test_a_withdrawn_call_does_not_strand_the_others_when_the_pool_breaks(flow, tmp_path):
    with process_pool("fork", workers=1) as pool:
        plan = Driver(flow, executors={"cpu": pool}).prepare(["remote"])
        runs = []
        for job in [flow._after(tmp_path, flow._die), *[int] * 6]:
            runs.append(asyncio.create_task(plan.execute(inputs={"job": job})))
            await settle()
        await until((tmp_path / "started").exists)
        withdrawn = runs.pop(5)
        withdrawn.cancel()
        await asyncio.wait([withdrawn])
        (tmp_path / "go").touch()
        _, stranded = await asyncio.wait(runs, timeout=20)
    assert not stranded
    assert all(each.exception().subgroup(BrokenProcessPool) for each in runs)


RESOURCES = """
@contextlib.contextmanager
def db() -> Iterator[list]:
    yield []

@execution(executor="cpu")
def query(db: list) -> int: ...

@execution(executor="cpu")
@contextlib.contextmanager
def far_away() -> Iterator[list]:
    yield []
"""


async def test_a_resource_is_never_sent_to_another_process():
    with process_pool("spawn") as pool:
        driver = Driver(build(RESOURCES), executors={"cpu": pool})
        with pytest.raises(ValueError, match=r"'far_away' is a resource.*executor=\"thread\""):
            driver.prepare(["far_away"])
        with pytest.raises(ValueError, match=r"'query'.*'db', a resource.*pass the data"):
            driver.prepare(["query"])
        async with driver.prepare(["db"]).open() as shared:
            with pytest.raises(ValueError, match=r"'query'.*'db', a resource"):
                driver.prepare(["query"], within=shared)


async def test_a_call_that_no_dask_worker_has_is_withdrawn_for_good(flow, tmp_path):
    with dask_executor(workers=0) as executor:
        plan = Driver(flow, executors={"cpu": executor}).prepare(["remote"])
        for delay in (0.005, 0.3):
            run = asyncio.create_task(plan.execute(inputs={"job": (tmp_path / "ran").touch}))
            await asyncio.sleep(delay)
            run.cancel()
            await asyncio.wait([run], timeout=30)
            assert run.cancelled()
        assert flow.LOG[-1] == "released"

        executor._client.cluster.scale(1)
        assert await plan.execute(inputs={"job": int}) == {"remote": 0}
    assert not (tmp_path / "ran").exists()
