"""Under each of Hamilton's decorators, a cached flow hits, and gives what an uncached one does."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pytest

from sdax_hamilton import Cache, Driver
from tests.cache.helpers import flow, reasons, result

HEADER = "import pandas as pd, pydantic\nfrom hamilton.function_modifiers import *\n"

# Each has an edit that must change its result.
FLOWS = {
    "extract_columns": (
        """
@cached
@extract_columns("a", "b")
def table(x: int) -> pd.DataFrame:
    return pd.DataFrame({"a": [x], "b": [EDIT]})

@cached
def out(a: pd.Series, b: pd.Series) -> int:
    return int((a + b).sum())
"""
    ),
    "pipe_input": (
        """
def _plus(n: int, by: int) -> int:
    return n + by

@cached
@pipe_input(step(_plus, by=value(EDIT)))
def out(x: int) -> int:
    return x
"""
    ),
    "pipe_output": (
        """
@cached
def _plus(n: int, by: int) -> int:
    return n + by

@cached
@pipe_output(step(_plus, by=value(EDIT)))
def out(x: int) -> int:
    return x
"""
    ),
    "check_output": (
        """
@cached
@check_output(range=(0, 100), importance="fail")
async def out(x: int) -> float:
    return float(x + EDIT)
"""
    ),
    "does": (
        """
def _total(**numbers: int) -> int:
    return sum(numbers.values()) + EDIT

@cached
@does(_total)
def out(x: int) -> int:
    pass
"""
    ),
    "subdag": (
        """
@cached
def _inner(y: int, offset: int) -> int:
    return y + offset

_inner.__name__ = "inner"

@subdag(_inner, inputs={"y": source("x")}, config={"offset": EDIT})
def out(inner: int) -> int:
    return inner
"""
    ),
    "group": (
        """
@cached
@inject(numbers=group(source("x"), value(EDIT)))
def out(numbers: list[int]) -> int:
    return sum(numbers)
"""
    ),
    "swapped sources": (
        """
def y() -> int:
    return 100

@cached
@inject(a=source("xy"[EDIT - 1]), b=source("yx"[EDIT - 1]))
def out(a: int, b: int) -> int:
    return a - b
"""
    ),
    "load_from": (
        """
Path("data.json").write_text("[EDIT]")

@cached
@load_from.json(path=value("data.json"), inject_="data")
def out(data: list, x: int) -> int:
    return data[0] + x
"""
    ),
    "a pydantic result": (
        """
class Answer(pydantic.BaseModel):
    number: int

    @pydantic.field_validator("number")
    @classmethod
    def _raise(cls, number):
        return number + EDIT

@cached
def answer(x: int) -> Answer:
    return Answer(number=x)

@cached
def out(answer: Answer) -> int:
    return answer.number
"""
    ),
    "a library's result": (
        """
from openai.types.chat import ChatCompletion

@cached
def answer(x: int) -> ChatCompletion:
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant"}}
    return ChatCompletion.construct(id="1", created=x + EDIT, choices=[choice])

@cached
def out(answer: ChatCompletion) -> int:
    return answer.created
"""
    ),
    "a collected error": (
        """
def item(x: int) -> Parallelizable[int]:
    yield from range(x)

def risky(item: int) -> int:
    raise KeyError(item + EDIT)

@cached
def out(risky: Collect[int | KeyError]) -> int:
    return sum(error.args[0] for error in risky)
"""
    ),
    "a function as an argument": (
        """
from collections.abc import Callable

def scorer() -> Callable:
    return lambda n: n + EDIT

@cached
def out(scorer: Callable, x: int) -> int:
    return scorer(x)
"""
    ),
}


# In the last two, an unmarked node fails or gives what cannot be pickled, and so always misses.
@pytest.mark.parametrize(
    ("name", "everything"),
    [*((name, False) for name in FLOWS), *((name, True) for name in list(FLOWS)[:-2])],
)
async def test_it_hits_until_it_is_edited(name, everything, caplog):
    driver, seen = {"cache": Cache(everything=everything)}, set()
    for edit in "12":
        module = flow(HEADER + FLOWS[name].replace("EDIT", edit))
        expected = await result(module, "out", driver={"cache": False}, x=3)
        assert await reasons(module, "out", driver=driver, x=3)
        assert await reasons(module, "out", driver=driver, x=3) == []
        assert await result(module, "out", driver=driver, x=3) == expected
        seen.add(expected)
    assert len(seen) == 2
    assert "could not be" not in caplog.text


async def test_a_loader_under_hamiltons_cache_sees_its_file_change():
    source = f"""{HEADER}
@cache()
@load_from.json(path=value("data.json"))
def out(data: list) -> int:
    return data[0]
"""
    for number in (1, 22):
        Path("data.json").write_text(f"[{number}]")
        assert await result(source, "out", driver={"cache": "kept"}) == number
        assert await reasons(source, "out", driver={"cache": "kept"}) == []


async def test_a_result_from_another_process_is_stored():
    source = """
    @cached
    @execution(executor="pool")
    def maker() -> int:
        return os.getpid()
    """
    module = flow(source)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        plan = Driver(module, executors={"pool": pool}).prepare(["maker"])
        made = await plan.execute()
    assert await plan.execute() == made
