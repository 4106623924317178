import pytest

from tests.notebook.kernels import ABORTED

OPEN = "LOG.append('ran'); scope = await plan.open(inputs=AT_ONCE)"


@pytest.mark.parametrize(
    ("cell_id", "again"),
    [("one", OPEN), ("one", OPEN + " # edited"), (None, OPEN)],
)
def test_a_cell_first_aborts_what_it_left_open_and_says_so(kernel, cell_id, again):
    first = kernel.run(OPEN, cell_id)

    second = kernel.run(again, cell_id)

    assert kernel.value("LOG") == ["ran", *ABORTED, "ran"]
    assert (
        second.printed == "Aborted 1 scope that this cell left open, holding 'pool', 'session'.\n"
    )
    assert first.is_static


def test_another_cell_with_the_same_source_aborts_nothing(kernel):
    kernel.run(OPEN, "one")

    assert kernel.run(OPEN, "two").printed == ""
    assert kernel.value("LOG") == ["ran", "ran"]


def test_a_cell_that_no_longer_opens_a_scope_aborts_nothing(kernel):
    kernel.run(OPEN, "one")

    assert kernel.run("LOG.append('ran')", "one").printed == ""
    assert kernel.value("(LOG, scope.closed)") == (["ran", "ran"], False)


def test_a_scope_that_was_closed_is_not_mentioned(kernel):
    kernel.run(OPEN)
    kernel.run("await scope.aclose()")

    assert kernel.run(OPEN).printed == ""


@pytest.mark.parametrize(
    "code",
    [
        "%reload_ext sdax_hamilton\n" + OPEN,
        "await asyncio.gather(plan.open(inputs=AT_ONCE))",
        "await plan.open(inputs=AT_ONCE); 1 / 0",
        "stack = contextlib.AsyncExitStack()\n"
        "_ = await stack.enter_async_context(plan.open(inputs=AT_ONCE))",
    ],
)
def test_it_covers_every_way_in_which_a_cell_awaits_a_scope(kernel, code):
    kernel.attempt(code, "one")

    assert "Aborted 1 scope" in kernel.attempt(code, "one").printed
    assert [entry for entry in kernel.value("LOG") if entry != "ran"] == ABORTED


def test_a_task_that_is_still_at_work_keeps_its_scope(kernel):
    code = """
        opened = asyncio.Event()

        async def serve():
            scope = await plan.open(inputs=AT_ONCE)
            opened.set()
            await asyncio.Event().wait()

        LOG.append(asyncio.create_task(serve()))
        await opened.wait()
    """
    kernel.run(code)

    assert kernel.run(code).printed == ""
    assert kernel.value("[task.cancel() for task in LOG]") == [True, True]


def test_a_release_that_fails_is_shown_and_the_cell_still_runs(kernel):
    code = """
        @contextlib.contextmanager
        def lock() -> Iterator[int]:
            try:
                yield 1
            finally:
                raise OSError("stuck")

        scope = await plan_of(lock).open()
    """
    kernel.run(code)

    assert "releasing `lock` raised OSError: stuck" in kernel.run(code).text
    assert kernel.value("scope.closed") is False


def test_the_stop_button_ends_the_wait_for_a_release_that_hangs(kernel):
    kernel.run("gate = asyncio.Event()")
    code = """
        @contextlib.asynccontextmanager
        async def lock() -> AsyncIterator[int]:
            try:
                yield 1
            finally:
                await gate.wait()

        LOG.append("ran")
        scope = await plan_of(lock).open()
    """
    first = kernel.run(code)
    second = kernel.start(code)
    kernel.until(lambda: "releasing" in kernel.shown(first))

    kernel.interrupt(second, once_printed="")

    assert "Stopped waiting for cleanup" in kernel.finish(second).printed
    assert kernel.value("LOG") == ["ran"]
    kernel.run("gate.set()")
    kernel.until(lambda: first.is_static)
