"""`@execution(executor="thread")`."""

import asyncio
import contextvars
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from sdax_hamilton import Driver, execution
from tests.flows import build, plan_of
from tests.services.helpers import only_failure, settle, until

FAN_OUT = "from hamilton.htypes import Collect, Parallelizable\n"


async def test_blocking_nodes_overlap_each_other_and_the_loop():
    node = '@execution(executor="thread")\ndef n{}() -> int:\n    return meeting.wait(30)\n'
    source = "".join(node.format(n) for n in range(128))
    meeting = threading.Barrier(129)
    plan = Driver(build(source, meeting=meeting)).prepare([f"n{n}" for n in range(128)])
    run = asyncio.create_task(plan.execute())
    await until(lambda: meeting.n_waiting == 128)
    meeting.wait()
    assert len(set((await run).values())) == 128


async def test_a_thread_sees_the_callers_context_and_cannot_change_it():
    user = contextvars.ContextVar("user")

    @execution(executor="thread")
    def name() -> str:
        return user.set("someone else").old_value

    user.set("caller")
    assert await Driver(name).prepare(["name"]).execute() == {"name": "caller"}
    assert user.get() == "caller"


async def test_a_decorated_function_runs_on_the_named_pool():
    flow = build(
        """
        from hamilton.function_modifiers import check_output, parameterize, value

        @execution(executor="io", target_=["a", "b"])
        @check_output(data_type=str, importance="fail")
        @parameterize(a={"suffix": value("a")}, b={"suffix": value("b")})
        def where(suffix: str) -> str:
            return threading.current_thread().name + suffix
        """,
        threading=threading,
    )
    with ThreadPoolExecutor(1, thread_name_prefix="io") as pool:
        plan = Driver(flow, executors={"io": pool}).prepare(["a", "b"])
        assert await plan.execute() == {"a": "io_0a", "b": "io_0b"}


async def test_a_blocking_source_is_read_off_the_loop():
    source = """
@execution(executor="thread")
def reader() -> Parallelizable[int]:
    for _ in range(3):
        yield threading.get_ident()

def readers(reader: Collect[int]) -> list:
    return reader
"""
    plan = Driver(build(FAN_OUT + source, threading=threading)).prepare(["readers"])
    readers = (await plan.execute())["readers"]
    assert len(readers) == 3 and threading.get_ident() not in readers


IN_USE = """
@contextlib.contextmanager
def db() -> Iterator[list]:
    try:
        yield LOG
    finally:
        LOG.append("released")

@execution(executor="thread", timeout=0.01, retries=RETRIES, initial_delay=0)
def query(db: list) -> int:
    db.append("started")
    finish.wait(30)
    time.sleep(0.02)
    db.append("ended")
    return 1
"""


async def test_a_call_past_its_timeout_fails_and_is_retried_only_once_it_has_ended():
    flow = build(IN_USE, finish=threading.Event(), RETRIES=1)
    flow.finish.set()
    failure = await only_failure(Driver(flow).prepare(["query"]).execute())
    assert isinstance(failure, TimeoutError)
    assert str(failure) == "Node 'query' timed out after 0.01 s."
    assert flow.LOG == ["started", "ended", "started", "ended", "released"]


async def test_nothing_is_released_under_a_running_call_however_often_it_is_cancelled():
    flow = build(IN_USE, finish=threading.Event(), RETRIES=0)
    run = asyncio.create_task(Driver(flow).prepare(["query"]).execute())
    await until(lambda: flow.LOG)
    for _ in range(3):
        run.cancel()
        await settle()
    assert flow.LOG == ["started"]
    flow.finish.set()
    await asyncio.wait([run])
    assert run.cancelled()
    assert flow.LOG == ["started", "ended", "released"]


async def test_waiting_for_a_thread_is_no_part_of_the_timeout_and_can_be_cancelled():
    calls, free = [], threading.Event()

    @execution(executor="thread", timeout=0.2)
    def quick(number: int) -> None:
        calls.append(number)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(free.wait, 30)
        plan = Driver(quick, executors={"thread": pool}).prepare(["quick"])
        dropped, kept = (asyncio.create_task(plan.execute(inputs={"number": n})) for n in (1, 2))
        await asyncio.sleep(0.3)
        dropped.cancel()
        await asyncio.wait([dropped])
        free.set()
        await kept
    assert calls == [2]


SQLITE = """
def _connect():
    connection = sqlite3.connect(":memory:", check_same_thread=True)
    LOG.append(threading.current_thread())
    finish.wait(30)
    time.sleep(0.02)
    return connection

def _close(connection):
    connection.close()
    LOG.append(threading.current_thread())

def used(db: sqlite3.Connection) -> bool:
    return True
"""
KINDS = pytest.mark.parametrize(
    "kind",
    [
        """
@execution(executor="thread", timeout=TIMEOUT)
def db() -> sqlite3.Connection:
    return _connect()

@shutdown(of=db)
def close_db(acquired: Acquisition[sqlite3.Connection]) -> None:
    _close(acquired.value)
""",
        """
@execution(executor="thread", timeout=TIMEOUT)
@contextlib.contextmanager
def db() -> Iterator[sqlite3.Connection]:
    connection = _connect()
    try:
        yield connection
    finally:
        _close(connection)
""",
    ],
    ids=["shutdown", "context manager"],
)


def sqlite_flow(kind, timeout=None):
    names = {"sqlite3": sqlite3, "threading": threading, "finish": threading.Event()}
    flow = build(SQLITE + kind, TIMEOUT=timeout, **names)
    return flow, Driver(flow).prepare(["used"])


async def assert_each_was_closed_on_its_own_thread(flow, count):
    threads = set(flow.LOG)
    assert len(threads) == count and threading.current_thread() not in threads
    assert all(flow.LOG.count(thread) == 2 for thread in threads)
    await until(lambda: not any(thread.is_alive() for thread in threads))


@KINDS
async def test_a_resource_is_released_on_the_thread_that_acquired_it(kind):
    flow, plan = sqlite_flow(kind)
    flow.finish.set()
    await asyncio.gather(*(plan.execute() for _ in range(10)))
    await assert_each_was_closed_on_its_own_thread(flow, 10)


@KINDS
async def test_what_a_timed_out_acquisition_returns_late_is_released(kind):
    flow, plan = sqlite_flow(kind, timeout=0.01)
    flow.finish.set()
    endings = await asyncio.gather(*(only_failure(plan.execute()) for _ in range(190)))
    assert {type(each) for each in endings} == {TimeoutError}
    await assert_each_was_closed_on_its_own_thread(flow, 190)


@KINDS
async def test_what_a_cancelled_acquisition_returns_late_is_released(kind):
    flow, plan = sqlite_flow(kind)
    run = asyncio.create_task(plan.execute())
    await until(lambda: flow.LOG)
    run.cancel()
    await settle()
    flow.finish.set()
    await asyncio.wait([run])
    assert run.cancelled()
    await assert_each_was_closed_on_its_own_thread(flow, 1)


async def test_a_threaded_resource_keeps_one_context():
    flow = build(
        """
        @execution(executor="thread")
        @contextlib.contextmanager
        def login() -> Iterator[None]:
            token = user.set("admin")
            yield
            LOG.append(user.get())
            user.reset(token)
            LOG.append(user.get())
        """,
        user=contextvars.ContextVar("user"),
    )
    flow.user.set("guest")
    async with Driver(flow).prepare(["login"]).open():
        pass
    assert flow.LOG == ["admin", "guest"]


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        (
            '@execution(executor="threads")\ndef node() -> int: ...',
            r"'node' asks for executor 'threads'.*mean 'thread'.*executors=",
        ),
        (
            '@execution(executor="thread")\nasync def node() -> int: ...',
            r"'node' is async.*plain `def`",
        ),
        (
            '@execution(executor="thread")\ndef node() -> int: ...\n'
            "@shutdown(of=node)\nasync def close(acquired: Acquisition[int]) -> None: ...",
            r"'node' has an async release.*plain `def`",
        ),
    ],
)
def test_a_node_that_cannot_go_there_is_refused(source, complaint):
    with pytest.raises(ValueError, match=complaint):
        Driver(build(source)).prepare(["node"])


def test_what_is_no_executor_is_refused():
    with pytest.raises(TypeError, match=r"'cpu' must be a concurrent.futures.Executor, not a int"):
        Driver(build("def node() -> int: ..."), executors={"cpu": 4})


async def test_a_decorators_wrapper_encloses_the_call_on_its_thread():
    source = """
        import threading
        from hamilton.function_modifiers import base
        LOCK = threading.Lock()
        class locked(base.NodeDecorator):
            def decorate_node(self, node):
                def call(**arguments):
                    with LOCK:
                        LOG.append("entered")
                        return node.callable(**arguments)
                return node.copy_with(callabl=call)
        @execution(executor="thread")
        @locked(None)
        def is_held() -> bool: return LOCK.locked()
    """
    module, plan = plan_of(source, ["is_held"])
    assert (await plan.execute(), module.LOG) == ({"is_held": True}, ["entered"])
