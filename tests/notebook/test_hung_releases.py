"""A shutdown that never ends costs neither the kernel nor the resources beneath it."""

import os
import signal

import pytest

FLOW = """
    import os, pathlib, subprocess, sys

    @contextlib.contextmanager
    def folder() -> Iterator[pathlib.Path]:
        (path := pathlib.Path("work")).mkdir()
        try:
            yield path
        finally:
            path.rmdir()

    @contextlib.contextmanager
    def child(folder: pathlib.Path) -> Iterator[subprocess.Popen]:
        process = subprocess.Popen(["/bin/sleep", "60"], start_new_session=True)
        LOG.append(process.pid)
        try:
            yield process
        finally:
            signal.raise_signal(signal.SIGURG)  # One meant for the hung release does no harm.
            process.kill()
            process.wait()

    def client(child: subprocess.Popen) -> int: return 1

    @shutdown(of=client)
    async def close_client(acquired: Acquisition[int]) -> None:
        pathlib.Path("hanging").touch()
        {hang}

    async def slow(client: int) -> int:
        print("working", flush=True)
        await asyncio.sleep(600)

    driver = Driver(folder, child, client, close_client, slow)
    scope = await driver.prepare(["client"]).open()
"""
WAITS, BLOCKS = "await asyncio.Event().wait()", "time.sleep(600)"
pytestmark = pytest.mark.skipif(os.name == "nt", reason="It needs signals.")


def open_scope(kernel, hang):
    (kernel.folder / "hanging").unlink(missing_ok=True)
    kernel.run(FLOW.format(hang=hang))
    return kernel.value("LOG[-1]")


def until_it_hangs(kernel):
    kernel.until((kernel.folder / "hanging").exists)


def is_cleaned_up(kernel, pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return not (kernel.folder / "work").exists()
    return False


def test_a_slow_release_that_holds_up_no_other_is_not_given_up(own_kernel):
    own_kernel.run("""
        import os, pathlib

        @contextlib.asynccontextmanager
        async def upload() -> AsyncIterator[int]:
            try:
                yield 1
            finally:
                await asyncio.sleep(1.8)
                pathlib.Path("flushed").touch()

        scope = await plan_of(upload).open()
    """)

    os.kill(own_kernel.value("os.getpid()"), signal.SIGTERM)
    own_kernel.until(lambda: not own_kernel.is_alive)

    assert (own_kernel.folder / "flushed").exists()


def test_a_second_stop_gives_the_cell_back_and_give_up_frees_the_rest(kernel):
    pid = open_scope(kernel, WAITS)
    cell = kernel.start("await scope.aclose()")
    until_it_hangs(kernel)
    for _ in range(2):
        kernel.interrupt(cell, once_printed="")

    assert "Still held: " in kernel.finish(cell).text
    assert kernel.value("scope.records['client'].state") == "releasing"
    assert not is_cleaned_up(kernel, pid)
    kernel.run("await scope.give_up('client')")
    kernel.until(lambda: is_cleaned_up(kernel, pid))


@pytest.mark.parametrize(
    "code",
    [
        "await driver.prepare(['slow']).execute()",
        "async with driver.prepare(['client']).open(): await slow(1)",
        "driver.prepare(['slow']).execute_sync()",
    ],
)
def test_a_second_stop_gives_back_a_cell_that_the_first_cancelled(own_kernel, code):
    kernel = own_kernel
    kernel.run(FLOW.format(hang=WAITS).rpartition("scope =")[0])
    cell = kernel.start(code)
    kernel.interrupt(cell, "working")
    until_it_hangs(kernel)
    kernel.interrupt(cell, "working")

    assert kernel.finish(cell).errors
    pid = kernel.value("LOG[-1]")
    assert not is_cleaned_up(kernel, pid)
    assert "'client' is still releasing as the kernel shuts down" in kernel.shut_down()
    assert is_cleaned_up(kernel, pid)


@pytest.mark.parametrize("hang", [WAITS, BLOCKS])
@pytest.mark.parametrize("by_signal", [False, True])
def test_a_kernel_that_is_about_to_be_killed_gives_up_by_itself(own_kernel, hang, by_signal):
    pid, kernel_pid = open_scope(own_kernel, hang), own_kernel.value("os.getpid()")
    own_kernel.start("await scope.aclose()")
    until_it_hangs(own_kernel)

    if by_signal:
        os.kill(kernel_pid, signal.SIGTERM)
        own_kernel.until(lambda: not own_kernel.is_alive)
    else:
        own_kernel.shut_down()

    assert is_cleaned_up(own_kernel, pid)
