"""Each ordinary mistake names its fix, at the user's own line."""

import ast
import traceback
import warnings

import pytest

from sdax_hamilton import Driver
from tests.flows import build

FLOW = """
    from hamilton.htypes import Collect, Parallelizable
    from sdax_hamilton import Driver
    from sdax_hamilton.testing import check_cleanup
    def rows(x: int) -> int: return x
    @contextlib.contextmanager
    def db() -> Iterator[int]: yield 1
    driver, X = Driver(rows, db), {"x": 1}
    plan = driver.prepare(["rows"])
"""
ITEMS = "def i() -> Parallelizable[int]: yield 1\n"
EACH = "def each(i: int) -> int: return i\n"
MISTAKES = {
    "plan.open(inputs=X)['rows']": "scope = await plan.open",
    "await plan.open(inputs=X).aclose()": "scope = await plan.open",
    "driver.prepare(['rows'], within=plan.open(inputs=X))": "scope = await plan.open",
    "with plan.open(inputs=X): pass": "`async with`",
    "async with await plan.open(inputs=X) as s:\n with s: pass": "`async with`",
    "async with await plan.open(inputs=X) as s: s.close()": "await scope.aclose()",
    "async with driver.workspace() as ws: ws.close()": "await workspace.aclose()",
    "await plan.execute(X)": "execute(inputs={",
    "plan.execute_sync(X)": "execute_sync(inputs={",
    "plan.open(X)": "open(inputs={",
    "await driver.execute(['rows'], X)": 'execute(["output"], inputs={',
    "driver.execute_sync(['rows'], X)": 'execute_sync(["output"], inputs={',
    "driver.open(['rows'], X)": 'open(["output"], inputs={',
    "async with driver.workspace() as ws: await ws.execute(['rows'], X)": "inputs={",
    "await plan.open()": "Pass inputs={'x'",
    "async with plan.open(): pass": "Pass inputs={'x'",
    "async with driver.workspace() as ws: await ws.execute(['row'])": "Did you mean 'rows'",
    "@execution\ndef f() -> int: pass": "@execution(retries=3)",
    "@execution(retrys=3)\ndef f() -> int: pass": "Did you mean 'retries'",
    "@shutdown(db)\ndef f(a) -> None: pass": "@shutdown(of=db)",
    "@shutdown\ndef f(a) -> None: pass": "@shutdown(of=db)",
    "await check_cleanup(driver)": "check_cleanup(driver.prepare(",
    "await check_cleanup(plan, X)": "check_cleanup(plan, inputs={",
    "from sdax_hamilton.progress import Progress\nDriver(rows, observers=[Progress])": "Progress()",
    "driver.prepare(['rows'], optional_input=[])": "Did you mean 'optional_inputs'",
    ITEMS + EACH + "def t(each: list[int]) -> int: pass\nDriver(i, each, t)": "Collect[int]",
    ITEMS + "def s(i: int) -> str: pass\ndef t(s: list[str]) -> int: pass\nDriver(i, s, t)": (
        "Collect[str]"
    ),
    ITEMS + EACH + "await Driver(i, each).execute(['each'])": "Collect[...]",
    "def i() -> list[int]: pass\n" + EACH + "Driver(i, each)": "Parallelizable[int]",
    "def i() -> Iterator[int]: yield 1\n" + EACH + "Driver(i, each)": "Parallelizable[...]",
    "def t(rwos: int) -> int: pass\nDriver(rows, t).execute_sync(['t'])": (
        "Did you mean 'rows'? Then correct the parameter's name."
    ),
}


async def run_cell(source):
    code = compile(source, "cell", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    if waiting := eval(code, vars(build(FLOW))):
        await waiting


@pytest.mark.parametrize(("source", "fix"), MISTAKES.items())
async def test_a_mistake_names_its_fix_under_at_most_one_frame_of_ours(source, fix):
    with pytest.raises((TypeError, ValueError, AttributeError)) as caught:
        await run_cell(source)
    assert fix in str(caught.value)
    files = [frame.filename for frame in traceback.extract_tb(caught.value.__traceback__)]
    assert "cell" in files[-2:], files


@pytest.mark.parametrize(
    ("source", "fix"),
    [
        ("async def n() -> int: return LOG[0]", "`await` is missing"),
        ("async def n() -> list[int]: return [LOG[0]]", "`await` is missing"),
        ("def n() -> list[int]: return (i for i in [1])", "Return a list"),
        ("def n() -> int: yield 1", "@contextmanager"),
        ("async def n() -> list[int]: yield 1", "AsyncIterator[...]"),
    ],
)
async def test_unfinished_work_is_never_told_to_turn_the_check_off(source, fix):
    module = build(source)
    module.LOG.append(module.asyncio.sleep(0))
    with pytest.raises(TypeError) as caught:
        await Driver(module).execute(["n"], errors="first")
    module.LOG[0].close()
    assert fix in str(caught.value) and "check_outputs" not in str(caught.value)


def test_an_error_from_the_users_own_code_keeps_its_frames():
    module = build("def n() -> int: raise ValueError")
    with pytest.raises(ValueError) as caught:
        Driver(module).execute_sync(["n"], errors="first")
    assert traceback.extract_tb(caught.value.__traceback__)[-1].name == "n"


async def test_the_warning_of_lost_overlap_points_at_the_callers_line():
    module = build("""
        from hamilton.htypes import Collect, Parallelizable
        def i() -> Parallelizable[int]:
            with contextlib.nullcontext(): yield 1
        async def each(i: int) -> int: return i
        def total(each: Collect[int]) -> int: return sum(each)
    """)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        Driver(module).prepare(["total"])
        await Driver(module).execute(["total"])
        Driver(module).execute_sync(["total"])
    assert [each.filename for each in caught if each.category is UserWarning] == [__file__] * 3


def test_a_redefined_class_is_not_blamed_on_the_annotations():
    module = build("""
        import enum
        class Colour(enum.Enum): RED = 1
        def painted(colour: Colour) -> int: return 1
        painted.__annotations__  # From Python 3.14, they are evaluated when first read.
        class Colour(enum.Enum): RED = 1
        def colour() -> Colour: return Colour.RED
    """)
    with pytest.raises(TypeError, match=r"it was redefined.*build the Driver again\.$"):
        Driver(module)
