import re

import pytest

FAILING = """
def revenue(session: dict, year: int) -> float:
    secret = "hunter2"
    raise ValueError(f"no sales in {year}")

failing = plan_of(revenue)
"""
RUN = "await failing.execute(inputs={'year': 1999})"


@pytest.fixture
def kernel(kernel):
    kernel.run(FAILING)
    return kernel


def test_a_failure_shows_as_its_tree_and_fails_the_cell(kernel):
    cell = kernel.attempt(RUN)

    (error,) = cell.errors
    assert error["ename"] == "ExceptionGroup"
    assert "ValueError: no sales in 1999 (in 'revenue')" in error["traceback"][0]
    assert "<details" in cell.html
    assert "`revenue` raised ValueError: no sales in 1999  [root cause]" in cell.text
    assert len(cell.text.splitlines()) <= 10
    assert cell.printed == ""


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("async with plan.open(inputs=AT_ONCE): {}['x']", "KeyError"),
        (
            "async with asyncio.timeout(0.05): await plan.execute(inputs={'delay': 9})",
            "TimeoutError",
        ),
        (f"async with asyncio.TaskGroup() as g: g.create_task({RUN[6:]})", "ExceptionGroup"),
        (
            "def quits(session: dict) -> int: raise SystemExit\nawait plan_of(quits).open()",
            "SystemExit",
        ),
        (
            "def wrong(session: dict) -> int: return ''\nawait plan_of(wrong).execute()",
            "ExceptionGroup",
        ),
    ],
)
def test_every_kind_of_failure_gets_a_tree(kernel, code, name):
    cell = kernel.attempt(code)

    assert [error["ename"] for error in cell.errors] == [name]
    assert "Released: pool, session" in cell.text
    assert "run_code" not in cell.text


def test_debug_lands_in_the_node(kernel):
    kernel.attempt(RUN)

    cell = kernel.start("%debug")
    kernel.answer("p secret, year")
    kernel.answer("q")

    assert "('hunter2', 1999)" in kernel.finish(cell).printed


def test_debug_has_the_inputs_of_a_node_that_returned_the_wrong_type(kernel):
    kernel.run("def wrong(session: dict, year: int) -> int: return ''")
    failed = kernel.attempt("await plan_of(wrong).execute(inputs={'year': 1999})")

    cell = kernel.start("%debug")
    kernel.answer("p session, year")
    kernel.answer("q")

    assert "({}, 1999)" in kernel.finish(cell).printed
    assert "wrong" in cell.printed
    assert kernel.run("%failures").html == failed.html


def test_debug_after_a_timeout_is_where_the_node_was_waiting(kernel):
    kernel.attempt("""
        @execution(timeout=0.01)
        async def slow(session: dict) -> int:
            progress = 6 * 7
            await asyncio.Future()

        await plan_of(slow).execute()
    """)

    cell = kernel.start("%debug")
    kernel.answer("p progress, session")
    kernel.answer("q")

    assert "(42, {})" in kernel.finish(cell).printed


def test_a_run_that_fails_as_it_turns_slow_has_its_table_above_the_tree(kernel):
    cell = kernel.attempt("""
        def late(session: dict) -> int:
            time.sleep(0.51)
            raise ValueError

        await plan_of(late).execute()
    """)

    table, tree = (output["text/plain"] for output in cell.outputs)
    assert "nodes done" in table
    assert "root cause" in tree


@pytest.mark.parametrize(
    "code", ["1 / 0", "1 +", "raise ExceptionGroup('mine', [OSError()])", "await plan.execute()"]
)
def test_other_exceptions_show_as_before(kernel, code):
    def shown():
        cell = kernel.attempt(code)
        errors = [(error["ename"], len(error["traceback"])) for error in cell.errors]
        return cell.outputs, errors, cell.printed.splitlines()[-3:]

    with_extension = shown()
    kernel.run("%unload_ext sdax_hamilton")

    assert with_extension == shown()
    assert any(with_extension)


def test_failures_shows_the_last_tree_again_and_gives_its_inputs(kernel):
    assert kernel.run("%failures").printed == "No plan has failed yet.\n"
    failed = kernel.attempt(RUN)
    kernel.attempt("1 / 0")

    assert kernel.run("%failures").html == failed.html
    kernel.run("tree = %failures")
    assert kernel.value("tree.failures[0].inputs") == {"session": {}, "year": 1999}


@pytest.mark.parametrize(
    ("policy", "line"),
    [("", "pd.DataFrame({'a': [1]}).loc[:, 'b']"), ("timeout=0.01", "await asyncio.sleep(60)")],
)
def test_debug_opens_in_the_node_and_not_in_a_library_below_it(kernel, policy, line):
    failed = kernel.attempt(f"""
        import pandas as pd

        @execution({policy})
        async def deep(session: dict) -> int:
            progress = 6 * 7
            {line}

        await plan_of(deep).execute()
    """)

    cell = kernel.start("%debug")
    kernel.answer("p progress, session")
    kernel.answer("q")

    assert "(42, {})" in kernel.finish(cell).printed
    assert kernel.run("%failures").html == failed.html


def test_the_hints_of_a_tree_can_be_pasted_into_a_cell(kernel):
    kernel.run("def early() -> int: return 1\ndef late(early: int) -> int: raise ValueError")
    text = kernel.attempt("await Driver(early, late).prepare(['early', 'late']).execute()").text

    hints = re.findall(r" in (%.*|failure_tree.*)", text)

    assert [kernel.run(hint).text for hint in hints] == ["{'early': 1}"] * 2
    assert "node='late'" in kernel.run("%failures list").text
    assert "from 0 to 0" in kernel.attempt("%failures inputs 1").printed


def test_failures_shows_one_that_was_caught(kernel):
    for year in (2001, 2002):
        kernel.run(f"with contextlib.suppress(Exception): {RUN.replace('1999', str(year))}")
        assert f"no sales in {year}" in kernel.run("%failures").text

    kernel.run("from sdax_hamilton.testing import check_cleanup")
    kernel.run("await check_cleanup(plan, inputs=AT_ONCE)")
    assert "no sales in 2002" in kernel.run("%failures").text


def test_an_older_tree_does_not_point_to_the_inputs_of_a_newer_one(kernel):
    kernel.attempt(RUN)
    kernel.run("older = %failures")
    kernel.attempt(RUN)

    assert "%failures" not in kernel.run("older").text


def test_the_inputs_of_a_parameterized_node_are_its_functions_arguments(kernel):
    kernel.attempt("""
        from hamilton.function_modifiers import group, parameterize, source, value

        @parameterize(
            big=dict(x=source("given"), by=value(0), more=group(value(5), source("given")))
        )
        def scaled(session: dict, x: int, by: int, more: list[int]) -> int:
            return (x + sum(more)) // by

        await Driver(pool, session, scaled).prepare(["big"]).execute(inputs={"given": 7})
    """)

    kernel.run("inputs = %failures inputs 0")

    assert kernel.value("inputs") == {"session": {}, "x": 7, "by": 0, "more": [5, 7]}
    assert kernel.value("scaled(**{**inputs, 'by': 1})") == 19


def test_cython_frames_are_folded_with_their_library(kernel):
    cell = kernel.attempt("""
        import pandas as pd
        def column(session: dict) -> int: return pd.DataFrame({"a": [1]})["b"]
        await plan_of(column).execute()
    """)

    assert "frames in pandas" in cell.text
    assert ".pyx" in cell.html
    assert not re.search(r"\.px[di]|\.pyx", cell.text)


def test_a_failure_in_another_process_shows_its_line(kernel):
    kernel.run(
        "%%dataflow flow -q\nfrom sdax_hamilton import execution\n"
        "@execution(executor='far')\ndef ratio() -> float:\n    return 1 / 0"
    )

    cell = kernel.attempt("""
        import concurrent.futures, multiprocessing
        __spec__ = None  # Spawning needs it, and `%reset` has taken it away.
        with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as far:
            await Driver(flow, executors={"far": far}).prepare(["ratio"]).execute()
    """)

    assert re.search(r"Cell In\[\d+\], line 5, in ratio\n +return 1 / 0", cell.text)


@pytest.mark.parametrize("use", ["result['revenue']", "result.keys()"])
def test_a_missing_await_on_execute_names_its_fix(kernel, use):
    kernel.run("result = failing.execute(inputs={'year': 1999})")
    (error,) = kernel.attempt(use).errors
    kernel.run("result.close()")
    assert "Write `result = await plan.execute(...)`" in "".join(error["traceback"])


def test_a_refusal_shows_no_frame_of_ours(kernel):
    (error,) = kernel.attempt("await failing.execute()").errors
    assert "Missing input 'year'" in error["evalue"]
    assert "sdax_hamilton" not in "".join(error["traceback"])
