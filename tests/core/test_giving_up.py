"""`scope.give_up` ends a release that hangs, however it hangs."""

import asyncio
import threading

import pytest

from sdax_hamilton import Driver, failure_tree
from tests.flows import build, plan_of, until

FLOW = """
import threading
started, may_end = threading.Event(), threading.Event()

@contextlib.contextmanager
def folder(path: object) -> Iterator[object]:
    path.mkdir()
    try:
        yield path
    except Exception as error:
        LOG.append(error)
    path.rmdir()

@execution({execution})
def server(folder: object) -> int: return 1

async def _deaf():
    while not may_end.is_set():
        with contextlib.suppress(asyncio.CancelledError, Exception):
            await asyncio.sleep(0.01)

@shutdown(of=server, retries=3, retry_if=lambda error: True, initial_delay=600)
{prefix}def stop(acquired: Acquisition[int]) -> None:
    started.set()
    {hang}
"""
HANGS = {
    "waits": ("", "async ", "await asyncio.Event().wait()"),
    "ignores cancellation": ("", "async ", "await _deaf()"),
    "awaits a task that does": ("", "async ", "await asyncio.create_task(_deaf())"),
    "on a thread": ("executor='thread'", "", "may_end.wait(600)"),
}


async def closing(tmp_path, execution, prefix, hang):
    flow, plan = plan_of(FLOW.format(execution=execution, prefix=prefix, hang=hang), ["server"])
    scope = await plan.open(inputs={"path": tmp_path / "work"})
    ending = asyncio.create_task(scope.aclose())
    await until(flow.started.is_set)
    return flow, scope, ending


@pytest.mark.parametrize("how", HANGS.values(), ids=HANGS)
async def test_it_fails_the_release_and_lets_those_beneath_go(tmp_path, how):
    flow, scope, ending = await closing(tmp_path, *how)
    try:
        await scope.give_up("server")
        assert scope.records["server"].state == "release failed"
        with pytest.raises(ExceptionGroup) as caught:
            await ending
    finally:
        flow.may_end.set()

    (error,) = caught.value.exceptions
    assert "The release of 'server' was given up" in str(error)
    assert (flow.LOG, (tmp_path / "work").exists()) == ([error], False)
    assert "in stop" in str(failure_tree(caught.value)) or "thread" in how[0]
    await scope.give_up("server")
    await until(lambda: not any("giving up" in each.name for each in threading.enumerate()))


async def test_it_ends_the_retries_of_a_release(tmp_path):
    _, scope, ending = await closing(tmp_path, "", "async ", "raise OSError('busy')")
    await scope.give_up("server")
    with pytest.raises(ExceptionGroup) as caught:
        await ending
    assert caught.group_contains(OSError, match="busy")
    assert not (tmp_path / "work").exists()


async def test_it_refuses_a_release_that_has_not_begun(tmp_path):
    _, scope, ending = await closing(tmp_path, *HANGS["waits"])
    with pytest.raises(RuntimeError, match="It may be waiting for 'server'"):
        await scope.give_up("folder")
    with pytest.raises(ValueError, match="Did you mean 'server'"):
        await scope.give_up("servr")
    assert (tmp_path / "work").exists()
    await scope.give_up("server")
    await asyncio.gather(ending, return_exceptions=True)


async def test_a_workspace_gives_up_too(tmp_path):
    flow = build(FLOW.format(execution="", prefix="async ", hang=HANGS["waits"][2]))
    workspace = Driver(flow).workspace({"path": tmp_path / "work"})
    await workspace.execute(["server"])
    ending = asyncio.create_task(workspace.aclose())
    await until(flow.started.is_set)

    await workspace.give_up("server")

    with pytest.raises(ExceptionGroup):
        await ending
    assert not (tmp_path / "work").exists()
    assert repr(workspace).startswith("<Workspace: failed")
