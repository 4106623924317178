import re
from datetime import timedelta

import ipykernel
import pytest

from tests.notebook.kernels import ABORTED, COMMITTED

OPEN = "scope = await plan.open(inputs=AT_ONCE)"
PAINTERS = "[t.name for t in __import__('threading').enumerate() if t.name.startswith('sdax')]"


def words(html):
    return " ".join(re.sub(r"<[^>]*>|&nbsp;", " ", html).split())


def sees(kernel, cell, text):
    return kernel.until(lambda: text in words(kernel.shown(cell)))


def test_open_shows_one_widget_with_a_static_table_beside_it(kernel):
    cell = kernel.run(OPEN)

    (output,) = cell.outputs
    assert len(cell.models) == 1
    for html in (kernel.shown(cell), output["text/html"]):
        assert "resource state has_value is_valid type attempts time held shutdown" in words(html)
        assert "pool ● held yes yes list 1" in words(html)
        assert "hunter2" not in html


def test_the_table_changes_while_the_cell_awaits(kernel):
    cell = kernel.start("await plan.open(inputs={'delay': 600})")

    sees(kernel, cell, "2 of 3 nodes done")
    sees(kernel, cell, "answer running for")
    assert not cell.is_done
    kernel.interrupt(cell)
    assert "aborted" in words(kernel.finish(cell).html)


@pytest.mark.parametrize(("label", "log"), [("Close", COMMITTED), ("Abort", ABORTED)])
def test_a_button_ends_the_scope_and_leaves_static_html(kernel, label, log):
    cell = kernel.run(OPEN)
    button = kernel.button(cell, label)

    kernel.press(button)
    kernel.press(button)
    kernel.until(lambda: cell.is_static and not kernel.widgets)
    kernel.press(button)

    assert kernel.value("LOG") == log
    assert ("pool ✓ released as a" if label == "Close" else "pool ⊘ released on") in words(
        cell.html
    )
    kernel.until(lambda: "data:image/svg+xml" in cell.html)
    assert "critical path" in cell.html
    assert "def " not in cell.html
    assert "hunter2" not in cell.html


def test_a_double_click_steps_once(kernel):
    cell = kernel.run(OPEN)
    sees(kernel, cell, "next to release: session")
    step = kernel.button(cell, "Step")

    kernel.press(step)
    kernel.press(step)
    sees(kernel, cell, "session ✓ released")
    sees(kernel, cell, "next to release: pool")
    kernel.button(cell, "Step")

    assert kernel.value("LOG") == [("session", None)]
    kernel.click(cell, "Abort")
    kernel.until(lambda: cell.is_static)
    assert kernel.value("LOG") == [("session", None), ("pool", "CancelledError")]


def test_a_chosen_resource_is_explained_and_can_be_released(kernel):
    cell = kernel.run(OPEN)

    kernel.choose(cell, "pool")
    sees(kernel, cell, "waiting for the release of session")
    sees(kernel, cell, "is_valid=True, error=None")
    sees(kernel, cell, "feeds session source def pool")
    sees(kernel, cell, "close_pool · timeout 5 s @shutdown (of=pool, timeout= 5 ) def close_pool")
    kernel.click(cell, "Release this")
    sees(kernel, cell, "pool ✓ released")

    assert kernel.value("(LOG, scope.closed)") == (COMMITTED, False)


def test_source_and_values_are_shown_on_request_and_never_saved(kernel):
    cell = kernel.run(OPEN)
    kernel.choose(cell, "pool")
    sees(kernel, cell, "return [ &#34; hunter2")
    assert "&#39;hunter2" not in kernel.shown(cell)

    kernel.click(cell, "Show value")
    sees(kernel, cell, "[&#39;hunter2&#39;]")
    for code in "await scope.step()", "await scope.aclose()", "%unload_ext sdax_hamilton":
        kernel.run(code)
        assert "hunter2" not in str([cell.bundles, kernel.widgets])
    assert cell.is_static


def test_an_explorer_in_use_stays_after_its_run_and_holds_no_value(kernel):
    cell = kernel.run(OPEN)
    kernel.choose(cell, "answer")
    kernel.click(cell, "Show value")
    sees(kernel, cell, "value 42")

    kernel.run("await scope.aclose()")
    kernel.choose(cell, "pool")
    kernel.ask(cell, "turn", tab="Timeline")

    sees(kernel, cell, "critical path")
    kernel.button(cell, "Focus")
    assert [label for label, _ in kernel.buttons(cell)] == ["Focus", "Hide graph"]
    assert "closed" in cell.text
    kernel.until(lambda: kernel.value(PAINTERS) == [])


def test_a_drawing_of_a_scope_follows_it_and_does_not_keep_it(kernel):
    kernel.run("""
        import weakref
        class Blob: ...
        def blob(pool: list) -> Blob: return Blob()
        scope = await plan_of(blob).open()
        alive = weakref.ref(scope["blob"])
    """)
    cell = kernel.run("scope.visualize()")
    (state,) = kernel.inside(cell).values()
    assert [each[0] for each in state["paints"].values()] == ["held", "done"]
    assert "As of" in cell.html and "not live" in cell.html

    kernel.run("await scope.aclose(); del scope")

    kernel.until(lambda: [each[0] for each in state["paints"].values()] == ["released", "done"])
    kernel.until(lambda: kernel.value("(gc.collect(), alive() is None)[1]"))


def test_only_the_latest_drawings_stay_widgets(kernel):
    cell = kernel.run("""
        from sdax_hamilton._notebook.widget import painter
        usual, painter._MOST_RESTING = painter._MOST_RESTING, 2
        display(*(plan.visualize() for _ in range(3)), plan.visualize().copy())
    """)
    kernel.run("painter._MOST_RESTING = usual")

    assert len(cell.models) == 2
    assert cell.html.count("data:image/svg+xml") == 4


def test_a_release_that_fails_under_a_click_is_shown_in_the_widget(kernel):
    cell = kernel.run("""
        @contextlib.contextmanager
        def lock(pool: list) -> Iterator[int]:
            yield 1
            raise OSError("stuck")

        scope = await plan_of(lock).open()
    """)

    kernel.click(cell, "Step")
    sees(kernel, cell, "releasing lock raised OSError : stuck")
    assert "stuck" in kernel.run("%failures").text
    kernel.click(cell, "Close")
    kernel.until(lambda: cell.is_static)
    assert "releasing lock raised OSError : stuck" in words(cell.html)


def test_a_release_that_hangs_is_named_with_its_time(kernel):
    cell = kernel.run("""
        gate = asyncio.Event()

        @contextlib.asynccontextmanager
        async def lock(pool: list) -> AsyncIterator[int]:
            yield 1
            await gate.wait()

        scope = await plan_of(lock).open()
    """)

    kernel.click(cell, "Close")
    sees(kernel, cell, "lock ◐ releasing for")
    kernel.run("gate.set()")
    kernel.until(lambda: cell.is_static)


def test_a_block_can_only_be_aborted(kernel):
    cell = kernel.start("""
        async with plan.open(inputs=AT_ONCE):
            print("waiting", flush=True)
            await asyncio.sleep(600)
    """)

    sees(kernel, cell, "in use by an async with block")
    kernel.button(cell, "Abort")
    assert [label for label, _ in kernel.buttons(cell)] == ["Abort", "Hide graph"]
    kernel.interrupt(cell)
    kernel.finish(cell)


def test_a_click_during_another_cell_closes_the_scope(kernel):
    cell = kernel.run(OPEN)
    busy = kernel.start("print('waiting', flush=True); time.sleep(0.3)")
    kernel.until(lambda: busy.printed)

    kernel.click(cell, "Close")
    kernel.until(lambda: cell.is_static)

    assert kernel.value("LOG") == COMMITTED


def test_a_quick_execute_shows_nothing(kernel):
    assert kernel.run("_ = await plan.execute(inputs=AT_ONCE)").outputs == []


def test_a_slow_execute_shows_its_table_even_while_a_node_blocks(kernel):
    cell = kernel.start("""
        def crunch(session: dict) -> int:
            print("waiting", flush=True)
            time.sleep(600)

        await plan_of(crunch).execute()
    """)

    sees(kernel, cell, "crunch running")
    kernel.interrupt(cell)
    kernel.finish(cell)


def test_a_loop_of_runs_shares_one_display(kernel):
    kernel.updates.clear()
    cell = kernel.run("""
        for _ in range(100):
            async with plan.open(inputs=AT_ONCE):
                pass
    """)

    assert len(cell.outputs) == 1
    assert cell.is_static
    assert "closed 3 of 3 nodes done" in words(cell.html)
    times = kernel.updates
    assert all(b - a > timedelta(seconds=1) for a, b in zip(times, times[30:], strict=False))


def test_a_display_that_passes_to_another_plan_draws_that_one(kernel):
    cell = kernel.run("""
        for outputs in ["answer"], ["session"], ["pool", "session"]:
            names = {"delay": 0} if "answer" in outputs else {}
            async with Driver(pool, session, answer).prepare(outputs).open(inputs=names):
                pass
        scope = await Driver(pool).prepare(["pool"]).open()
    """)

    (state,) = kernel.inside(cell).values()
    kernel.until(lambda: "boxes" in state["scene"])
    assert len(cell.outputs) == 3
    assert [box["title"] for box in state["scene"]["boxes"].values()] == ["pool", "close_pool"]


def test_a_drill_draws_no_table(kernel):
    cell = kernel.run("""
        from sdax_hamilton.testing import check_cleanup
        def slow() -> int: return 1

        @shutdown(of=slow)
        async def close_slow(acquired: Acquisition[int]) -> None:
            await asyncio.sleep(0 if LOG else 0.8)
            LOG.append("closed")

        def use(slow: int) -> int: return slow
        assert await check_cleanup(plan_of(use, slow, close_slow))
    """)

    assert cell.outputs == []


def test_a_slow_run_after_some_quick_ones_gets_its_table(kernel):
    cell = kernel.start("""
        def first() -> int: return 1
        quick = Driver(first).prepare(["first"])
        for _ in range(25):
            await quick.execute()
        await plan.execute(inputs={"delay": 600})
    """)

    sees(kernel, cell, "answer running for")
    sees(kernel, cell, "2 of 3 nodes done")
    sees(kernel, cell, "pool ● held yes yes list")
    kernel.interrupt(cell)
    assert "pool ⊘ released on abort" in words(kernel.finish(cell).html)


HUNDRED = """
    import types
    hundred = types.ModuleType("hundred")
    exec("\\n".join(f"def n{n + 1}(n{n}: int) -> int: return 1" for n in range(100)), vars(hundred))
    async def last(n100: int, delay: float) -> int: return await asyncio.sleep(delay, 1)
    hundred = Driver(hundred, last).prepare(["last"])

    async def loop(*delays):
        for delay in delays:
            async with hundred.open(inputs={"n0": 0, "delay": delay}):
                pass
"""


def test_a_tight_loop_of_blocks_says_that_it_went_unrecorded_and_costs_no_other_plan_its_table(
    kernel,
):
    kernel.run(HUNDRED)

    cell = kernel.run("await loop(*[0] * 300)\nasync with plan.open(inputs=AT_ONCE): pass")

    assert "quick `async with` blocks went unrecorded" in cell.printed
    assert "closed 101 of 101 nodes done" in words(cell.html)
    assert "closed 3 of 3 nodes done" in words(cell.html)


def test_a_block_that_hangs_in_a_tight_loop_gets_a_display(kernel, spent_allowance):
    cell = kernel.start("""
        async with plan.open(inputs=AT_ONCE):
            print("waiting", flush=True)
            await asyncio.sleep(600)
    """)

    sees(kernel, cell, "in use by an async with block")
    kernel.interrupt(cell)

    assert "aborted" in words(kernel.finish(cell).html)
    assert "unrecorded" not in cell.printed


@pytest.fixture
def spent_allowance(kernel):
    """No run is recorded that need not be."""
    kernel.run("""
        from sdax_hamilton._notebook.widget.allowance import Allowance
        usual, Allowance.admits = Allowance.admits, lambda *_: False
    """)
    yield
    kernel.stop_what_runs()
    kernel.run("Allowance.admits = usual")


@pytest.mark.skipif(ipykernel.version_info < (7,), reason="It takes no click during a cell.")
def test_an_unrecorded_run_says_only_that_it_runs_and_can_be_cancelled(kernel, spent_allowance):
    cell = kernel.start("await plan.execute(inputs={'delay': 600})")

    sees(kernel, cell, "running Its nodes were not recorded")
    assert "nodes done" not in kernel.shown(cell)
    assert "pool" not in kernel.shown(cell)
    kernel.click(cell, "Cancel")

    kernel.finish(cell)
    kernel.until(lambda: "aborted CancelledError" in words(cell.html))
    assert kernel.value("LOG") == ABORTED


@pytest.mark.parametrize(
    ("last_line", "ending"),
    [("return 1", "closed Its nodes were not recorded"), ("1 / 0", "failed ZeroDivisionError")],
)
def test_an_unrecorded_run_says_how_it_ended(kernel, spent_allowance, last_line, ending):
    kernel.run(f"""
        import os
        async def slow(pool: list) -> int:
            while not os.path.exists("go"):
                await asyncio.sleep(0.01)
            os.remove("go")
            {last_line}
    """)
    cell = kernel.start("await plan_of(slow).execute()")
    sees(kernel, cell, "running Its nodes were not recorded")

    (kernel.folder / "go").touch()

    html = kernel.finish(cell).outputs[0]["text/html"]
    assert ending in words(html)
    assert "nodes done" not in html
    assert "data:image/svg" not in html


def test_the_one_run_that_hangs_among_many_gets_a_table(kernel):
    cell = kernel.start("""
        async def stuck(pool: list) -> int:
            await asyncio.sleep(600)

        others = [plan.execute(inputs={"delay": 0.7}) for _ in range(30)]
        await asyncio.gather(*others, plan_of(stuck).execute())
    """)

    def is_shown():
        live = range(len(cell.models))
        return any("stuck running" in words(kernel.shown(cell, position)) for position in live)

    kernel.until(is_shown)
    assert len(cell.outputs) <= 3
    kernel.interrupt(cell)
    kernel.finish(cell)


def test_the_static_copy_follows_a_long_run(kernel):
    cell = kernel.start("""
        from sdax_hamilton._notebook.widget import inspector
        usual, inspector._COPY_PAUSE = inspector._COPY_PAUSE, 0
        try:
            await plan.open(inputs={"delay": 600})
        finally:
            inspector._COPY_PAUSE = usual
    """)

    kernel.until(lambda: "2 of 3 nodes done" in cell.html)
    assert "as of" in cell.html
    kernel.interrupt(cell)
    assert kernel.finish(cell).bundles[0] == {"text/plain": "", "text/html": ""}


def test_many_open_scopes_get_a_few_displays_and_a_count(kernel):
    cell = kernel.run("scopes = [await plan.open(inputs=AT_ONCE) for _ in range(50)]")

    assert len(cell.outputs) == 3
    assert "47 more" in cell.printed


def test_runs_in_the_background_or_in_a_node_draw_nothing(kernel):
    first = kernel.run("""
        go = asyncio.Event()

        async def serve():
            await go.wait()
            async with plan.open(inputs=AT_ONCE):
                pass

        async def nested() -> int:
            async with plan.open(inputs=AT_ONCE) as values:
                return values["answer"]

        server = asyncio.create_task(serve())
    """)
    second = kernel.run("go.set(); await server; _ = await plan_of(nested).execute()")

    assert first.outputs == second.outputs == []
    assert kernel.value("LOG") == COMMITTED * 2


def test_closed_scopes_leave_no_value_widget_or_thread(kernel):
    kernel.run("""
        import weakref
        class Blob: ...
        blobs = weakref.WeakSet()

        @contextlib.contextmanager
        def blob() -> Iterator[Blob]:
            blobs.add(made := Blob())
            yield made

        blob_plan = plan_of(blob)
    """)

    for _ in range(5):
        kernel.run("scope = await blob_plan.open()")
        kernel.run("await scope.aclose(); del scope")
    kernel.run("for _ in range(1000): await (await blob_plan.open()).aclose()")

    assert kernel.widgets == {}
    kernel.until(lambda: kernel.value(PAINTERS) == [])
    assert kernel.value("(gc.collect(), len(blobs))[1]") == 0


def test_hostile_text_stays_text(kernel):
    cell = kernel.run(r"""
        EVIL = "<script>alert('x')</script> \" : \\ \n Ж " + "x" * 1_000_000

        class Loud:
            def __repr__(self):
                return EVIL

        class Mute:
            def __repr__(self):
                raise ValueError(EVIL)

        Loud.__name__ = EVIL

        @contextlib.contextmanager
        def loud() -> Iterator[Loud]:
            yield Loud()  # </div><script>

        @contextlib.contextmanager
        def mute(loud: Loud) -> Iterator[Mute]:
            yield Mute()
            raise ValueError(EVIL)

        mute.__name__ = "<script>mute"
        scope = await plan_of(mute, loud).open()
    """)

    for name, text in ("loud", "value &lt;script&gt;al"), ("<script>mute", "repr() raised Value"):
        kernel.choose(cell, name)
        kernel.click(cell, "Show value")
        sees(kernel, cell, text)
        assert "<script" not in kernel.shown(cell)
        assert len(kernel.shown(cell)) < 50_000
    kernel.ask(cell, "turn", tab="Timeline")
    sees(kernel, cell, "critical path")
    kernel.click(cell, "Close")
    kernel.until(lambda: "Not released" in cell.html and "data:image/svg" in cell.html)
    assert "<script" not in cell.html
    assert len(cell.html) < 100_000


def test_capturing_one_cell_does_not_swallow_the_last_table_of_another(kernel):
    cell = kernel.run("scope = await plan.open(inputs=AT_ONCE)")

    kernel.run("%%capture\n%unload_ext sdax_hamilton")

    kernel.until(lambda: cell.is_static)
    assert "held" in cell.text


def test_a_drill_shows_only_its_report(kernel):
    cell = kernel.run("""
        from sdax_hamilton.testing import check_cleanup

        async def stuck(acquired: Acquisition[list]) -> None:
            if acquired.has_value:
                await asyncio.Future()

        drilled = Driver(pool, shutdown(of=pool)(stuck)).prepare(["pool"])
        await check_cleanup(drilled, timeout=0.55)
    """)

    assert len(cell.outputs) == 1
    assert "stuck (of pool) hung: still running after 0.55 s" in cell.text
