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
