"""Large values stay on a Dask cluster's workers, or are sent once, and none is left behind."""

import asyncio
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from distributed import Client, LocalCluster
from hamilton.lifecycle import NodeExecutionHook

from sdax_hamilton import Driver, failure_tree
from sdax_hamilton._runtime.call.spares import Spares
from sdax_hamilton._runtime.libraries import dask_
from tests.flows import build
from tests.services.helpers import only_failure, until

SIZE = 100_000
PRELUDE = """
import os, pathlib, sys, uuid
import numpy as np
from hamilton.htypes import Collect, Parallelizable
from sdax_hamilton import cached

far = execution(executor="far")

def _note(event):
    (FOLDER / f"{event}-{uuid.uuid4().hex}").touch()

def _count(event):
    return len(list(FOLDER.glob(f"{event}-*")))

def _wait_for(event):
    while not _count(event):
        time.sleep(0.005)

class Table:
    '''Notes each time that the caller's process pickles or unpickles it.'''

    def __init__(self, cells):
        self.cells = cells

    def __getstate__(self):
        if os.getpid() == CALLER:
            _note("pickled")
        return vars(self)

    def __setstate__(self, state):
        if os.getpid() == CALLER:
            _note("fetched")
        vars(self).update(state)

@far
def ones() -> Table:
    return Table(np.ones(SIZE))

@far
def twos(ones: Table) -> Table:
    return Table(ones.cells + 1)

@far
def total(twos: Table) -> float:
    return float(twos.cells.mean())

def item() -> Parallelizable[int]:
    yield from range(4)
"""


@pytest.fixture(scope="module")
def client():
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    local["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        LocalCluster(n_workers=2, **local) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def pool():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.fixture(params=["dask", "pool"])
def executor(request, client):
    return client.get_executor() if request.param == "dask" else request.getfixturevalue("pool")


class Lab:
    """Builds a flow, and looks at the cluster and at the folder for temporary files."""

    def __init__(self, client, folder):
        self.client, self.folder, self.temporary = client, folder, folder / "temporary"
        self.temporary.mkdir()

    def driver(self, source="", executor=None, **options):
        self.flow = build(PRELUDE + source, SIZE=SIZE, FOLDER=self.folder, CALLER=os.getpid())
        self.count, self.note = self.flow._count, self.flow._note
        executors = {"far": executor or self.client.get_executor(), **options.pop("others", {})}
        return Driver(self.flow, executors=executors, **options)

    def held(self):
        """The nodes whose values the workers say that they hold."""
        answers = self.client.run(lambda dask_worker: list(dask_worker.data))
        return sorted({key.rpartition("-")[0] for keys in answers.values() for key in keys})

    async def is_left_clean(self):
        assert list(self.temporary.iterdir()) == []
        tasks = self.client.cluster.scheduler.tasks
        await until(lambda: not (tasks or self.held()), seconds=20)
        return True


@pytest.fixture
def lab(client, tmp_path, monkeypatch):
    lab = Lab(client, tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(lab.temporary))
    return lab


async def tree_of(work):
    with pytest.raises(ExceptionGroup) as caught:
        await work
    return failure_tree(caught.value)


WAITS = """
@far
def waits(twos: Table) -> Table:
    _note("started")
    _wait_for("go")
    return Table(twos.cells + 1)

@far
def after(waits: Table) -> float:
    return float(waits.cells.mean())
"""


@pytest.mark.parametrize("is_cancelled", [False, True])
async def test_a_chain_stays_on_the_workers_and_each_value_goes_once_used(lab, is_cancelled):
    run = asyncio.create_task(lab.driver(WAITS).execute(["after"]))
    await until(lambda: lab.count("started") and lab.held() == ["twos"])
    if is_cancelled:
        run.cancel()
    lab.note("go")
    await asyncio.wait([run])
    assert run.cancelled() if is_cancelled else run.result() == {"after": 3}
    assert lab.count("fetched") == 0
    assert await lab.is_left_clean()


async def test_an_open_scope_keeps_nothing_on_the_cluster(lab):
    async with lab.driver().open(["total"]) as values:
        assert values["total"] == 2
        assert await lab.is_left_clean()


NEEDED_ELSEWHERE = """
def here(twos: Table) -> float:
    return float(twos.cells.mean())

@execution(executor="pool")
def pooled(twos: Table) -> float:
    return float(twos.cells.mean())
"""


@pytest.mark.parametrize("other", ["twos", "here", "pooled"])
async def test_a_value_that_anything_else_needs_comes_back(lab, pool, other):
    results = await lab.driver(NEEDED_ELSEWHERE, others={"pool": pool}).execute(["total", other])
    if other == "twos":
        assert results["twos"].cells.flags.writeable
        results["twos"] = results["twos"].cells.mean()
    assert results == {"total": 2, other: 2}
    assert lab.count("fetched") == 1


MISFITS = """
@execution(executor="far", retries=2, retryable_exceptions=(TypeError,))
def words() -> list[str]:
    _note("called")
    return [*map(str, range(SIZE)), 0]

@far
def length(words: list[str]) -> int:
    return len(words)

@far
def loose() -> object:
    return Table(np.ones(SIZE))

@far
def suits(loose: Table) -> int:
    return 1

@far
def unsuited(loose: np.ndarray) -> int:
    return 1
"""


async def test_a_value_is_checked_where_it_stays(lab):
    driver = lab.driver(MISFITS)
    assert await driver.execute(["suits"]) == {"suits": 1}
    assert lab.count("fetched") == 0
    assert "'words' returned the wrong type" in str(await only_failure(driver.execute(["length"])))
    assert lab.count("called") == 1
    assert "cannot take 'loose'" in str(await only_failure(driver.execute(["unsuited"])))
    assert await driver.execute(["length"], check_outputs=False) == {"length": SIZE + 1}
    assert await lab.is_left_clean()


FAILS = """
@far
def raises(twos: Table) -> Table:
    raise ValueError("no")

@execution(executor="far", timeout=0.001)
def late(twos: Table) -> Table:
    time.sleep(0.01)
    return Table(twos.cells + 1)

@far
def last(FAILING: Table, ones: Table) -> int:
    return 1
"""


@pytest.mark.parametrize(("node", "error"), [("raises", ValueError), ("late", TimeoutError)])
async def test_a_failure_has_its_real_inputs_and_keeps_nothing_on_the_cluster(lab, node, error):
    tree = await tree_of(lab.driver(FAILS.replace("FAILING", node)).execute(["last"]))
    (failure,) = tree.failures
    assert (failure.node, type(failure.exception)) == (node, error)
    assert await lab.is_left_clean()
    assert failure.inputs["twos"].cells.mean() == 2


async def test_under_keep_going_the_other_readers_finish(lab):
    driver = lab.driver(FAILS.replace("FAILING", "raises"))
    tree = await tree_of(driver.execute(["last", "total"], keep_going=True))
    assert ([failure.node for failure in tree.failures], tree.results) == (["raises"], {"total": 2})
    assert await lab.is_left_clean()


IN_PLACE = """
def _spoil(table):
    table.cells += 10
    return float(table.cells.mean())

@far
def left(twos: Table) -> float:
    return _spoil(twos)

@far
def right(twos: Table, left: float) -> float:
    return _spoil(twos)

@execution(executor="far", retries=1, initial_delay=0)
def retried(twos: Table) -> float:
    mean = _spoil(twos)
    if not _count("tried"):
        _note("tried")
        raise ConnectionError
    return mean

@far
def each(twos: Table, item: int) -> float:
    return _spoil(twos)

def means(each: Collect[float]) -> set[float]:
    return set(each)

@far
def remembered() -> Table:
    return Table(vars(sys).setdefault(FOLDER.name, np.zeros(2 * SIZE))[SIZE:])

@far
def spoils(remembered: Table) -> float:
    return _spoil(remembered)
"""


@pytest.mark.parametrize(("output", "expected"), [("right", 12), ("retried", 12), ("means", {12})])
async def test_a_change_in_place_reaches_no_other_call(lab, output, expected):
    assert await lab.driver(IN_PLACE).execute([output]) == {output: expected}
    assert lab.count("fetched") == 0
    assert await lab.is_left_clean()


async def test_a_change_in_place_does_not_reach_an_array_that_a_worker_keeps(lab):
    worker = min(lab.client.nthreads())
    driver = lab.driver(IN_PLACE, lab.client.get_executor(workers=[worker]))
    assert [await driver.execute(["spoils"]) for _ in range(2)] == [{"spoils": 10}] * 2
    kept = lab.client.run(lambda name: hasattr(sys, name), lab.folder.name)
    assert [address for address in kept if kept[address]] == [worker]


ADDRESSES = """
@far
def first() -> tuple[np.ndarray, int]:
    cells = np.ones(SIZE)
    return cells, cells.ctypes.data

@far
def second(first: tuple[np.ndarray, int]) -> tuple[np.ndarray, int]:
    first[0][:] += 1
    return first

@far
def has_moved(second: tuple[np.ndarray, int]) -> bool:
    return second[0].ctypes.data != second[1]
"""


async def test_a_value_with_one_reader_is_not_copied(lab):
    driver = lab.driver(ADDRESSES, lab.client.get_executor(workers=[min(lab.client.nthreads())]))
    assert await driver.execute(["has_moved"]) == {"has_moved": False}


COLLECTS = """
@far
def piece(item: int) -> Table:
    if item == 2:
        raise KeyError(item)
    return Table(np.full(SIZE if item else 1, item))

@far
def joined(piece: Collect[Table | KeyError], fails: bool) -> list[object]:
    assert not fails
    return [int(each.cells[0]) if isinstance(each, Table) else "error" for each in piece]
"""


async def test_items_are_collected_on_the_cluster(lab):
    driver = lab.driver(COLLECTS)
    results = await driver.execute(["joined"], inputs={"fails": False})
    assert results == {"joined": [0, 1, "error", 3]}
    assert lab.count("fetched") == 1  # That of the small one.
    (failure,) = (await tree_of(driver.execute(["joined"], inputs={"fails": True}))).failures
    kinds = [type(each).__name__ for each in failure.inputs["piece"]]
    assert kinds == ["Table", "Table", "KeyError", "Table"]
    assert await lab.is_left_clean()


FORGOTTEN = """
@far
def made(is_random: bool) -> Table:
    return Table(np.random.default_rng(None if is_random else 0).random(SIZE))

@far
def early(made: Table) -> float:
    return float(made.cells[0])

async def pause(early: float) -> float:
    _note("paused")
    while not _count("go"):
        await asyncio.sleep(0.005)
    return early

@far
def agrees(made: Table, pause: float) -> bool:
    return float(made.cells[0]) == pause
"""


async def test_a_value_that_is_lost_with_its_worker_is_used_again_only_if_it_is_equal(lab):
    driver = lab.driver(FORGOTTEN)
    runs = [driver.execute(["agrees"], inputs={"is_random": each}) for each in (False, True)]
    same, different = map(asyncio.create_task, runs)
    await until(lambda: lab.count("paused") == 2)
    doomed, workers = lab.client.run(os.getpid), lab.client.cluster.scheduler.workers
    for process in doomed.values():
        os.kill(process, signal.SIGKILL)
    await until(lambda: len(set(workers) - set(doomed)) == 2)  # Their nannies replace them.
    lab.note("go")
    assert await same == {"agrees": True}
    assert "'made' was lost with a Dask worker" in str(await only_failure(different))
    assert await lab.is_left_clean()


CACHED = """
@far
def base() -> np.ndarray:
    return np.ones(SIZE)

@cached
@far
def stored(base: np.ndarray) -> np.ndarray:
    return base + np.random.random()

@far
def mean(stored: np.ndarray) -> float:
    return float(stored.mean())
"""


async def test_the_cache_gets_real_values(lab, tmp_path):
    driver = lab.driver(CACHED, cache=tmp_path / "kept")
    assert await driver.execute(["mean"]) == await driver.execute(["mean"])
    assert await lab.is_left_clean()


async def test_a_workspace_keeps_real_values(lab):
    workspace = lab.driver().workspace()
    assert await workspace.execute(["total"]) == {"total": 2}
    assert await lab.is_left_clean()
    assert workspace["twos"].cells.mean() == 2
    await workspace.aclose()


async def test_hooks_see_real_values(lab):
    seen = {}

    class Hook(NodeExecutionHook):
        def run_before_node_execution(self, **_):
            pass

        def run_after_node_execution(self, *, node_name, result, **_):
            seen[node_name] = type(result).__name__

    await lab.driver(adapters=[Hook()]).execute(["total"])
    assert seen == {"ones": "Table", "twos": "Table", "total": "float"}


SHARED = """
@far
def reads(table: Table, item: int, then: str) -> float:
    table.cells += 10
    _note("started")
    if then == "wait":
        _wait_for("go")
    assert then != "fail"
    return float(table.cells.mean())

def means(reads: Collect[float]) -> list[float]:
    return reads
"""


@pytest.mark.parametrize("then", ["succeed", "fail", "wait"])
async def test_a_value_that_items_share_is_sent_once_and_each_gets_a_copy(lab, executor, then):
    driver = lab.driver(SHARED, executor)
    table = lab.flow.Table(np.ones(SIZE))
    run = asyncio.create_task(driver.execute(["means"], inputs={"table": table, "then": then}))
    if then == "wait":
        await until(lambda: lab.count("started"))
        assert lab.held() == ["table"] or len(list(lab.temporary.iterdir())) == 1
        run.cancel()
        lab.note("go")
        await asyncio.wait([run])
        assert run.cancelled()
    elif then == "fail":
        assert (await tree_of(run)).failures[0].inputs["table"] is table
    else:
        assert await run == {"means": [11] * 4}
    assert (lab.count("pickled"), table.cells.mean()) == (1, 1)
    assert await lab.is_left_clean()


CHANGED_HERE = """
@execution(concurrency=1)
def turn() -> Parallelizable[int]:
    yield from range(4)

def changed(table: np.ndarray, turn: int) -> None:
    table[0] = turn // 2

@far
def reads(table: np.ndarray, changed: None) -> float:
    return float(table[0])

def seen(reads: Collect[float]) -> list[float]:
    return reads
"""


async def test_a_shared_value_that_an_item_changes_here_is_sent_again(lab, executor):
    work = lab.driver(CHANGED_HERE, executor).execute(["seen"], inputs={"table": np.ones(SIZE)})
    assert await work == {"seen": [0, 0, 1, 1]}
    assert await lab.is_left_clean()


NESTED = """
def block(item: int) -> Table:
    return Table(np.full(SIZE, item))

def row(item: int) -> Parallelizable[int]:
    yield from range(2)

@far
def cell(table: Table, block: Table, row: int) -> int:
    return int(table.cells[row] + block.cells[row])

def rows(cell: Collect[int]) -> int:
    return sum(cell)

def blocks(rows: Collect[int]) -> list[int]:
    return rows
"""


async def test_in_nested_fan_outs_each_value_is_sent_once(lab, executor):
    driver = lab.driver(NESTED, executor)
    results = await driver.execute(["blocks"], inputs={"table": lab.flow.Table(np.ones(SIZE))})
    assert (results, lab.count("pickled")) == ({"blocks": [2, 4, 6, 8]}, 1 + 4)
    assert await lab.is_left_clean()


METHODS = """
FACTOR = 3

class Scaler:
    def scale(self):
        return 2 * FACTOR

@far
def scaler() -> tuple[Scaler, int]:
    return Scaler(), Scaler().scale()
"""


async def test_a_class_that_comes_back_still_follows_its_globals(lab, executor):
    driver = lab.driver(METHODS, executor)
    scaler, there = (await driver.execute(["scaler"]))["scaler"]
    lab.flow.FACTOR = 5
    assert (there, scaler.scale()) == (6, 10)
    assert (await driver.execute(["scaler"]))["scaler"][1] == 10


TERMINATED = """
import os, signal
from concurrent.futures import ProcessPoolExecutor
from hamilton.htypes import Collect, Parallelizable
from sdax_hamilton import Driver, execution

def item() -> Parallelizable[int]:
    yield os.getpid()

@execution(executor="far")
def stops(table: bytes, item: int) -> int:
    print(len(os.listdir(os.environ["TMPDIR"])), flush=True)
    os.kill(item, signal.SIGTERM)
    os._exit(0)

def ends(stops: Collect[int]) -> int: ...

if __name__ == "__main__":
    import multiprocessing
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
    driver = Driver(item, stops, ends, executors={"far": pool})
    driver.execute_sync(["ends"], inputs={"table": bytes(1_000_000)})
"""


def test_sigterm_leaves_no_file(tmp_path):
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    command = [sys.executable, "-c", TERMINATED]
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert (ended.returncode, ended.stdout) == (-signal.SIGTERM, "1\n")
    assert list(tmp_path.iterdir()) == []


TAKES_TURNS = """
@far
def zeros() -> np.ndarray:
    return np.zeros(SIZE)

@execution(concurrency=1)
def step(deeds: list[str]) -> Parallelizable[str]:
    yield from deeds

@far
def sees(zeros: np.ndarray, step: str) -> tuple[int, float]:
    seen = zeros.ctypes.data, float(zeros.sum())
    if step == "change":
        zeros[-1] = 1
    if step == "keep":
        vars(sys)[FOLDER.name] = zeros[5:]
    if step == "change what was kept":
        vars(sys).pop(FOLDER.name)[:] = 1
        return seen[0], float(zeros.sum())
    return seen

def seen(sees: Collect[tuple[int, float]]) -> list[tuple[int, float]]:
    return sees
"""


async def test_items_share_a_copy_only_while_none_has_changed_it_or_kept_it(lab):
    driver = lab.driver(TAKES_TURNS, lab.client.get_executor(workers=[min(lab.client.nthreads())]))
    deeds = ["read", "change", "read", "keep", "change what was kept", "read", "read"]
    seen = (await driver.execute(["seen"], inputs={"deeds": deeds}))["seen"]
    addresses, sums = zip(*seen, strict=True)
    assert sums == (0,) * len(deeds)
    assert addresses[3] != addresses[4]
    assert await lab.is_left_clean()


def test_a_copy_that_is_as_it_was_is_not_made_again():
    made = []
    spares = Spares(lambda: made.append(1) or np.zeros(8, "u1"))
    for _ in range(3):
        assert not np.frombuffer(spares.take()).any()
    assert len(made) == 1
    in_use = np.frombuffer(spares.take())
    assert not np.shares_memory(in_use, spares.take())


async def test_a_dropped_value_is_released_along_with_the_next_call(lab, monkeypatch):
    monkeypatch.setattr(dask_, "_SECONDS_BEFORE_RELEASE", 60)
    comm, batches = lab.client.scheduler_comm.comm, []
    write = comm.write

    def noting(batch, **options):
        batches.append({message["op"] for message in batch})
        return write(batch, **options)

    monkeypatch.setattr(comm, "write", noting)
    await lab.driver(WAITS.replace('_wait_for("go")', "")).execute(["after"])
    assert {"client-releases-keys", "update-graph"} in batches
    monkeypatch.undo()
    await lab.driver().execute(["total"])
    assert await lab.is_left_clean()
