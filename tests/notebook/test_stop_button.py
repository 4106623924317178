"""The extension is unloaded, since none of this needs it and a live table would wake the loop."""

import pytest

from tests.notebook.kernels import ABORTED, INTERRUPTED, PRELUDE

BLOCKS = 'print("waiting", flush=True); time.sleep(600)'
CRUNCH = f"def crunch(session: dict) -> int: {BLOCKS}\n"


@pytest.fixture
def kernel(kernel):
    kernel.run("%unload_ext sdax_hamilton")
    return kernel


def stopped(kernel, code):
    cell = kernel.start(code)
    kernel.interrupt(cell)
    return kernel.finish(cell)


@pytest.mark.parametrize(
    "code",
    [
        "await plan.execute(inputs={'delay': 600})",
        "await plan.open(inputs={'delay': 600})",
        "async with plan.open(inputs=AT_ONCE):\n print('waiting'); await asyncio.sleep(600)",
    ],
)
def test_it_cancels_a_run_on_a_quiet_loop(kernel, code):
    cell = stopped(kernel, code)

    assert cell.errors[0]["ename"] == "CancelledError"
    assert kernel.value("LOG") == ABORTED


@pytest.mark.parametrize(
    "code",
    [
        CRUNCH + "await plan_of(crunch).execute()",
        "async " + CRUNCH + "await plan_of(crunch).open()",
        "@execution(timeout=900)\n" + CRUNCH + "await plan_of(crunch).execute()",
        CRUNCH + "await asyncio.create_task(plan_of(crunch).execute())",
        f"async with plan.open(inputs=AT_ONCE): {BLOCKS}",
        f"async def link(session: dict) -> int: {BLOCKS}\n"
        "@shutdown(of=link)\ndef unlink(acquired: Acquisition[int]) -> None: ...\n"
        "await plan_of(link, unlink).open()",
        f"""
        from hamilton.htypes import Collect, Parallelizable
        async def page(session: dict) -> Parallelizable[int]:
            {BLOCKS}
            yield 1
        def pages(page: Collect[int]) -> list: return page

        await plan_of(pages, page).execute()
        """,
        f"""
        @contextlib.contextmanager
        def connect(session: dict) -> Iterator[int]:
            {BLOCKS}
            yield 1

        await plan_of(connect).open()
        """,
    ],
)
def test_it_breaks_into_code_that_blocks(kernel, code):
    cell = stopped(kernel, code)

    assert cell.errors[0]["ename"] in ("KeyboardInterrupt", "CancelledError")
    assert cell.printed == "waiting\n"
    assert kernel.value("LOG") == INTERRUPTED


def test_one_press_stops_all_the_runs_of_the_cell(kernel):
    runs = "await asyncio.gather(*(p.execute() for _ in range(3)), return_exceptions=True)"
    cell = stopped(kernel, f"{CRUNCH}p = plan_of(crunch)\n{runs}")

    assert cell.printed == "waiting\n"
    assert sorted(kernel.value("LOG")) == sorted(INTERRUPTED * 3)


def test_it_never_breaks_into_a_shutdown(kernel):
    cell = stopped(
        kernel,
        """
        @contextlib.contextmanager
        def lock(session: dict) -> Iterator[int]:
            yield 1
            print("waiting", flush=True)
            time.sleep(0.6)
            LOG.append("unlocked")

        await (await plan_of(lock).open()).aclose()
        await asyncio.sleep(600)
        """,
    )

    assert cell.errors[0]["ename"] == "CancelledError"
    assert kernel.value("LOG") == ["unlocked", ("session", None), ("pool", None)]


def test_it_spares_what_earlier_cells_left_at_work(kernel):
    kernel.run("""
        scope = await plan.open(inputs=AT_ONCE)
        background = asyncio.create_task(plan.execute(inputs={"delay": 600}))
        await asyncio.sleep(0.01)
    """)

    stopped(kernel, CRUNCH + "await plan_of(crunch).execute()")

    assert kernel.value("(scope.closed, background.done())") == (False, False)
    assert kernel.value("LOG") == INTERRUPTED


def test_the_handler_is_in_place_only_while_a_run_is_awaited(kernel):
    kernel.run("""
        before = signal.getsignal(signal.SIGINT)
        async with plan.open(inputs=AT_ONCE):
            assert signal.getsignal(signal.SIGINT) is not before
        scope = await plan.open(inputs=AT_ONCE)
        assert signal.getsignal(signal.SIGINT) is before
    """)


def test_execute_sync_works_in_cells_and_answers_the_button(own_kernel):
    kernel = own_kernel
    is_patched = "hasattr(asyncio.get_running_loop(), '_nest_patched')"
    kernel.run("%load_ext sdax_hamilton")
    for _ in range(2):
        kernel.run("scope = await plan.open(inputs=AT_ONCE)")
    kernel.run("%scopes abort")
    assert not kernel.value(is_patched)

    queued = [kernel.start("%%time\nplan.execute_sync(inputs=AT_ONCE)") for _ in range(3)]
    assert [kernel.finish(cell).text for cell in queued] == ["{'answer': 42}"] * 3
    assert kernel.value(is_patched)

    for code in (
        "plan.execute_sync(inputs={'delay': 600})",
        "await asyncio.sleep(0); plan.execute_sync(inputs={'delay': 600})",
        CRUNCH + "plan_of(crunch).execute_sync()",
    ):
        kernel.run(PRELUDE)
        cell = stopped(kernel, code)
        assert cell.errors[0]["ename"] == "KeyboardInterrupt"
        assert "Released: pool, session" in cell.text
        assert kernel.value("LOG") == INTERRUPTED

    kernel.run("async with asyncio.timeout(9): scope = await plan.open(inputs=AT_ONCE)")


def test_a_stop_that_does_not_interrupt_the_loops_wait_still_cancels(own_kernel):
    # This is how a kernel on Windows is stopped. No real signal ends the selector's wait.
    # The extension is not loaded, since its repainting would wake the loop.
    cell = own_kernel.attempt("""
        import _thread, threading
        threading.Timer(2.5, _thread.interrupt_main).start()  # After the timers of its start.
        await plan.execute(inputs={"delay": 600})
    """)

    assert cell.errors
    assert own_kernel.value("LOG") == ABORTED
