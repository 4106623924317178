"""What a workspace holds, when it lets go, and how it ends."""

import asyncio
import subprocess
import sys
import textwrap

import pytest

from sdax_hamilton import events, failure_tree
from tests.flows import until
from tests.workspace.editing import Flow

HELD = """
@contextmanager
def _held(name):
    note(f"+{name}")
    try:
        yield [name]
    except BaseException:
        note(f"-{name} aborted")
        raise
    note(f"-{name}")
@contextmanager
def server(port: int) -> Iterator[list]:
    with _held("server") as value: yield value
@asynccontextmanager
async def client(server: list) -> AsyncIterator[list]:
    with _held("client") as value: yield value
@contextmanager
def other() -> Iterator[list]:
    with _held("other") as value: yield value
async def page(client: list, other: list) -> str:
    note("page")
    return "text"
async def words(page: str, client: list) -> int:
    note("words")
    return len(page)
"""


@pytest.fixture
async def held():
    flow = Flow(HELD)
    ws = flow.workspace({"port": 1})
    assert await ws.execute(["words", "client"]) == {"words": 4, "client": ["client"]}
    flow.noted()
    yield flow, ws
    await ws.abort()


async def test_resources_stay_held_through_edits_and_commit_in_order(held):
    flow, ws = held
    ws["client"].append("a resource may change")
    flow.edit("len(page)", "len(client)")
    assert await ws.execute(["words"]) == {"words": 2}
    assert {name: each.state for name, each in ws.records.items()} == dict.fromkeys(
        ["server", "client", "other"], "held"
    )
    assert ws.release_order.index("client") < ws.release_order.index("server")
    assert repr(ws) == "<Workspace: open, 2 values kept, 3 resources held>"
    await ws.aclose()
    await ws.aclose()
    assert [each for each in flow.noted() if each != "-other"] == ["words", "-client", "-server"]
    assert ws.closed and ws["words"] == 2
    with pytest.raises(RuntimeError, match="has been released"):
        ws["client"]
    with pytest.raises(RuntimeError, match="has ended"):
        await ws.execute(["words"])


async def test_a_stale_resource_is_aborted_after_what_depends_on_it(held):
    flow, ws = held
    old = ws.records["server"]
    await ws.execute(["words"], inputs={"port": 2})
    assert flow.noted() == [
        *("-client aborted", "-server aborted", "+server", "+client", "page", "words")
    ]
    assert "input `port` changed" in str(old.error)


async def test_resources_of_different_calls_are_released_in_order():
    flow = Flow(HELD)
    async with flow.workspace({"port": 1}) as ws:
        await ws.execute(["server"])
        await ws.execute(["client"])
    assert flow.noted() == ["+server", "+client", "-client", "-server"]


async def test_an_edited_shutdown_is_the_one_that_commits():
    flow = Flow("""
        def lock() -> str: return "key"
        @shutdown(of=lock)
        def unlock(acquired: Acquisition[str]) -> None: note(("old", acquired.error is None))
        """)
    async with flow.workspace() as ws:
        await ws.execute(["lock"])
        flow.edit("old", "new")
        await ws.execute(["lock"])
    assert flow.noted() == [("old", False), ("new", True)]


async def test_what_was_released_by_hand_is_acquired_again(held):
    flow, ws = held
    await ws.release("server")
    await ws.release("server")
    assert await ws.step() == "other"
    assert await ws.step() is None
    assert flow.noted() == ["-client", "-server", "-other"]
    assert ws.stale()["server"] == "it was released" and ws["words"] == 4
    await ws.execute(["client"])
    assert flow.noted() == ["+server", "+client"]
    with pytest.raises(ValueError, match="no resource"):
        await ws.release("page")


async def test_refresh_aborts_a_resource_at_once(held):
    flow, ws = held
    await ws.refresh("client")
    assert flow.noted() == ["-client aborted"]
    assert sorted(ws) == ["other", "server"]


async def test_a_failure_releases_nothing_and_the_next_call_goes_on_from_it():
    flow = Flow(HELD.replace("len(page)", "1 / 0"))
    async with flow.workspace({"port": 1}) as ws:
        with pytest.raises(ExceptionGroup) as caught:
            await ws.execute(["words"])
        assert not [each for each in flow.noted() if each.startswith("-")]
        (failure,) = failure_tree(caught.value).failures
        assert failure.inputs["client"] is ws["client"] and ws["page"] == "text"
        assert "last call failed" in repr(ws)
        flow.edit("1 / 0", "7")
        assert await ws.execute(["words"]) == {"words": 7}
        assert flow.noted() == ["words"]
    assert sorted(flow.noted()) == ["-client", "-other", "-server"]


@pytest.mark.parametrize("ending", ["aclose", "block", "release"])
async def test_nothing_commits_while_the_last_call_has_failed(held, ending):
    flow, ws = held
    flow.edit("len(page)", "1 / 0")
    with pytest.raises(ExceptionGroup):
        await ws.execute(["words"])
    with pytest.raises(RuntimeError, match=r"Nothing was committed.*ZeroDivisionError"):
        if ending == "block":
            async with ws:
                pass
        await (ws.aclose() if ending == "aclose" else ws.release("server"))
    assert [each for each in flow.noted() if "other" not in each] == [
        *("words", "-client aborted", "-server aborted")
    ]
    if ending != "release":
        await ws.aclose()
        assert ws.closed


async def test_an_acquisition_that_fails_is_released_and_those_beneath_it_stay():
    flow = Flow(
        HELD
        + textwrap.dedent("""
        def session(client: list) -> str: raise OSError
        @shutdown(of=session)
        def end(acquired: Acquisition[str]) -> None: note(type(acquired.error).__name__)
        """)
    )
    ws = flow.workspace({"port": 1})
    with pytest.raises(ExceptionGroup):
        await ws.execute(["session"])
    assert flow.noted() == ["+server", "+client", "OSError"]
    assert ws.release_order == ["client", "server"]
    await ws.abort()


async def test_a_stale_resource_whose_release_fails_is_reported_once():
    flow = Flow("""
        def lock(n: int) -> int: return n
        @shutdown(of=lock)
        def unlock(acquired: Acquisition[int]) -> None: assert acquired.value != 1
        """)
    async with flow.workspace({"n": 1}) as ws:
        await ws.execute(["lock"])
        with pytest.raises(ExceptionGroup, match="lock"):
            await ws.execute(["lock"], inputs={"n": 2})
        assert await ws.execute(["lock"]) == {"lock": 2}


WAITING = HELD.replace("return len(page)", "return await outside().answer.get()")


async def waiting_call():
    flow = Flow(WAITING)
    flow.outside.answer = asyncio.Queue()
    ws = flow.workspace({"port": 1})
    call = asyncio.create_task(ws.execute(["words"]))
    await until(lambda: "words" in flow.notes)
    flow.noted()
    return flow, ws, call


async def test_a_cancelled_call_keeps_what_has_finished():
    flow, ws, call = await waiting_call()
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    flow.outside.answer.put_nowait(3)
    assert await ws.execute(["words"]) == {"words": 3}
    assert flow.noted() == ["words"]
    await ws.aclose()


async def test_calls_take_turns_and_aclose_waits_for_them():
    flow, ws, call = await waiting_call()
    second, closing = asyncio.create_task(ws.execute(["words"])), asyncio.create_task(ws.aclose())
    await asyncio.sleep(0.01)
    flow.outside.answer.put_nowait(3)
    assert await asyncio.gather(call, second, closing) == [{"words": 3}, {"words": 3}, None]
    assert sorted(flow.noted()) == ["-client", "-other", "-server"]


async def test_abort_cancels_the_call_in_flight():
    flow, ws, call = await waiting_call()
    await ws.abort()
    with pytest.raises(asyncio.CancelledError):
        await call
    assert [each for each in flow.noted() if "other" not in each] == [
        *("-client aborted", "-server aborted")
    ]


async def test_a_node_that_calls_its_own_workspace_gets_an_error():
    flow = Flow("async def inner() -> dict: return await outside().ws.execute(['inner'])")
    ws = flow.outside.ws = flow.workspace()
    with pytest.RaisesGroup(pytest.RaisesExc(RuntimeError, match="own nodes")):
        await ws.execute(["inner"])
    await ws.abort()


async def test_a_resource_that_fails_while_it_is_held_ends_the_workspace(caplog):
    flow = Flow(
        HELD
        + textwrap.dedent("""
        async def _crash(): raise OSError(await outside().answer.get())
        @asynccontextmanager
        async def worker(server: list) -> AsyncIterator[None]:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(_crash())
                yield
        """)
    )
    flow.outside.answer = asyncio.Queue()
    ws = flow.workspace({"port": 1})
    await ws.execute(["worker"])
    flow.outside.answer.put_nowait("lost the line")
    await until(lambda: ws.closed)
    assert flow.noted() == ["+server", "-server aborted"]
    assert "lost the line" in caplog.text


async def test_a_stale_resource_whose_release_hangs_can_be_given_up():
    flow = Flow("""
        def lock(n: int) -> int: return n
        @shutdown(of=lock)
        async def unlock(acquired: Acquisition[int]) -> None:
            if acquired.value == 1:
                await asyncio.Future()
        """)
    async with flow.workspace({"n": 1}) as ws:
        await ws.execute(["lock"])
        call = asyncio.create_task(ws.execute(["lock"], inputs={"n": 2}))
        await until(lambda: ws.records["lock"].state == "releasing")
        await ws.give_up("lock")
        with pytest.RaisesGroup(pytest.RaisesExc(RuntimeError, match="given up")):
            await call
        assert await ws.execute(["lock"]) == {"lock": 2}


async def test_observers_hear_of_each_reuse_and_each_release():
    heard, flow = [], Flow(HELD)
    async with flow.workspace({"port": 1}, observers=[heard.append]) as ws:
        assert heard == []
        await ws.execute(["server"])
        await ws.execute(["client"])

    def nodes(kind):
        return [event.node for event in heard if type(event) is kind]

    assert nodes(events.AttemptStarted) == ["server", "client"]
    assert nodes(events.Reused) == ["server"]
    assert nodes(events.ReleaseEnded) == ["client", "server"]
    started, ended = (
        {e.run for e in heard if type(e) is k} for k in (events.RunStarted, events.RunEnded)
    )
    assert started == ended == {event.run for event in heard}


@pytest.mark.parametrize(
    "ending", ["pass", "os.kill(os.getpid(), signal.SIGTERM); await asyncio.sleep(60)"]
)
def test_a_workspace_that_is_left_open_is_aborted_with_its_process(ending):
    if sys.platform == "win32" and "kill" in ending:
        pytest.skip("Windows has no SIGTERM to handle.")
    script = f"""
import asyncio, os, signal
from sdax_hamilton import Acquisition, Driver, shutdown
def lock() -> int: return 1
@shutdown(of=lock)
def unlock(acquired: Acquisition[int]) -> None: print(type(acquired.error).__name__)
ws = Driver(lock, unlock).workspace()
async def main():
    await ws.execute(["lock"])
    {ending}
asyncio.run(main())
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=50
    )
    assert (done.stdout, done.stderr) == ("CancelledError\n", "")
