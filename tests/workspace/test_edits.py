"""What a workspace redoes after each kind of change, and what it keeps."""

import importlib
import sys

import pandas as pd
import pytest

from sdax_hamilton import Driver, Workspace
from sdax_hamilton.testing import faked
from tests.workspace.editing import Flow

CHAIN = """
RATE = 2
def _scale(n): return n * RATE
def rows(size: int) -> list[int]:
    note("rows")
    return list(range(size))
def total(rows: list[int]) -> int:
    note("total")
    return _scale(sum(rows))
def count(rows: list[int], bonus: int = 0) -> int:
    note("count")
    return len(rows) + bonus
def report(total: int, count: int) -> str:
    note("report")
    return f"{total}/{count}"
"""


@pytest.fixture
async def chain():
    flow = Flow(CHAIN)
    ws = flow.workspace({"size": 4})
    assert isinstance(ws, Workspace) and flow.noted() == []
    assert await ws.execute(["report"]) == {"report": "12/4"}
    flow.noted()
    yield flow, ws
    await ws.abort()


async def test_nothing_runs_when_nothing_is_stale(chain):
    flow, ws = chain
    flow.edit("def rows", "# A comment, and other line numbers.\n\ndef rows")
    assert ws.stale() == {}
    assert await ws.execute(["report", "rows"]) == {"report": "12/4", "rows": [0, 1, 2, 3]}
    assert flow.noted() == []
    assert dict(ws) == {"rows": [0, 1, 2, 3], "total": 12, "count": 4, "report": "12/4"}
    assert ws["size"] == 4


@pytest.mark.parametrize(
    ("old", "new", "reason", "report"),
    [
        ("sum(rows)", "max(rows)", "function `total` changed", "6/4"),
        ("n * RATE", "n + RATE", "helper `_scale` changed", "8/4"),
        ("RATE = 2", "RATE = 3", "global `RATE` changed", "18/4"),
    ],
)
async def test_an_edit_redoes_the_node_and_what_follows(chain, old, new, reason, report):
    flow, ws = chain
    flow.edit(old, new)
    assert ws.stale() == {"total": reason, "report": "it needs `total`, which is stale"}
    assert flow.noted() == []
    assert await ws.execute(["report"]) == {"report": report}
    assert flow.noted() == ["total", "report"]
    assert ws.stale() == {}


async def test_what_follows_a_node_that_another_call_redid_is_stale(chain):
    flow, ws = chain
    flow.edit("sum(rows)", "max(rows)")
    await ws.execute(["total"])
    assert ws.stale() == {"report": "it needs `total`, which was made again"}
    assert await ws.execute(["report"]) == {"report": "6/4"}


async def test_inputs_replace_earlier_ones_and_stay(chain):
    flow, ws = chain
    assert await ws.execute(["report"], inputs={"bonus": 10}) == {"report": "12/14"}
    assert flow.noted() == ["count", "report"]
    assert await ws.execute(["report"], inputs={"size": 3}) == {"report": "6/13"}
    flow.noted()
    assert await ws.execute(["report"], inputs={"size": 3}) == {"report": "6/13"}
    assert flow.noted() == []


@pytest.mark.parametrize(
    ("outputs", "inputs", "error", "words"),
    [
        (["reprot"], None, ValueError, "Did you mean 'report'"),
        ("report", None, TypeError, "collection of names"),
        (["report"], {"size": "4"}, TypeError, "does not fit"),
        (["report"], {"bonsu": 1}, ValueError, "Did you mean 'bonus'"),
        (["report"], [1], TypeError, "must map names"),
    ],
)
async def test_a_call_that_is_refused_changes_nothing(chain, outputs, inputs, error, words):
    flow, ws = chain
    with pytest.raises(error, match=words):
        await ws.execute(outputs, inputs=inputs)
    assert await ws.execute(["report"]) == {"report": "12/4"}
    assert flow.noted() == []


async def test_use_switches_the_config(chain):
    flow, _ = chain
    async with flow.workspace({"size": 4}, config={"bonus": 1}) as ws:
        await ws.execute(["report"])
        flow.noted()
        ws.use(Driver(flow.module, config={"bonus": 2}))
        assert ws.stale()["count"] == "config `bonus` changed"
        assert await ws.execute(["report"]) == {"report": "12/6"}
        assert flow.noted() == ["count", "report"]
        with pytest.raises(TypeError, match="takes a Driver"):
            ws.use(flow.module)


async def test_refresh_forgets_the_names_and_what_follows(chain):
    flow, ws = chain
    await ws.refresh("count")
    assert list(ws) == ["rows", "total"]
    with pytest.raises(KeyError, match="not kept"):
        ws["report"]
    await ws.execute(["report"])
    assert flow.noted() == ["count", "report"]
    with pytest.raises(ValueError, match="Did you mean 'total'"):
        await ws.refresh("totl")


async def test_a_node_that_is_deleted_is_dropped(chain):
    flow, ws = chain
    flow.edit("def report", "def summary")
    assert ws.stale() == {"report": "it is no longer a node"}
    await ws.execute(["summary"])
    assert "report" not in ws and flow.noted() == ["report"]


async def test_a_fake_stays_a_fake_after_an_edit(chain):
    flow, _ = chain
    async with faked(Driver(flow.module), rows=[5]).workspace() as ws:
        await ws.execute(["total"])
        flow.edit("RATE = 2", "RATE = 3")
        assert await ws.execute(["total"]) == {"total": 15}


async def test_a_value_that_the_user_changed_is_made_again_only_when_it_is_needed(chain):
    flow, ws = chain
    ws["rows"].append(100)
    assert ws.stale() == {"rows": "it was changed in place"}
    assert await ws.execute(["report"]) == {"report": "12/4"}
    assert flow.noted() == []
    flow.edit("sum(rows)", "max(rows)")
    assert await ws.execute(["total"]) == {"total": 6}
    assert flow.noted() == ["rows", "total"]


async def test_a_frame_that_a_node_changed_is_not_handed_on():
    flow = Flow(
        """
        def raw() -> pd.DataFrame: return pd.DataFrame({"x": [1, 2]})
        def doubled(raw: pd.DataFrame) -> int:
            raw["x"] *= 2
            return int(raw["x"].sum())
        """,
        pd=pd,
    )
    async with flow.workspace() as ws:
        await ws.execute(["doubled"])
        flow.edit("sum()", "max()")
        assert await ws.execute(["doubled"]) == {"doubled": 4}


@pytest.mark.parametrize(
    ("kind", "made", "read"),
    [
        ("Iterator[int]", "(n for n in [1, 2])", "lines"),
        ("dict", "{0: (n for n in [1, 2])}", "lines[0]"),
    ],
)
async def test_an_iterator_is_made_again_for_each_call_that_reads_it(kind, made, read):
    flow = Flow(f"""
        def lines() -> {kind}:
            note("lines")
            return {made}
        def total(lines: {kind}) -> int: return sum({read})
        def most(lines: {kind}) -> int: return max({read})
        """)
    async with flow.workspace() as ws:
        assert await ws.execute(["total"]) == {"total": 3}
        assert await ws.execute(["most"]) == {"most": 2}
        assert await ws.execute(["total"]) == {"total": 3}
        assert flow.noted() == ["lines", "lines"]
        with pytest.raises(KeyError, match="iterator"):
            ws["lines"]


async def test_a_global_counts_when_the_user_changes_it_but_not_when_a_run_does():
    flow = Flow("""
        SEEN, calls = [], 0
        def first() -> int:
            global calls
            calls += 1
            SEEN.append(1)
            note("first")
            return 1
        def second(first: int) -> int:
            SEEN.append(2)
            note("second")
            return 2
        """)
    async with flow.workspace() as ws:
        await ws.execute(["first"])
        await ws.execute(["second"])
        assert ws.stale() == {}
        flow.run(flow.source)
        await ws.execute(["second"])
        assert flow.noted() == ["first", "second"]
        flow.module.SEEN.append("mine")
        assert ws.stale()["first"] == "global `SEEN` changed"


async def test_a_global_that_a_held_resource_changes_between_calls_does_not_count():
    flow = Flow("""
        HITS, SETTINGS = [], {"greeting": "hi"}
        @contextmanager
        def server() -> Iterator[object]:
            note("server")
            yield lambda: HITS.append(SETTINGS["greeting"])
        def hits(server: object) -> int: return len(HITS)
        """)
    async with flow.workspace() as ws:
        await ws.execute(["hits"])
        ws["server"]()
        assert ws.stale() == {}
        flow.module.SETTINGS["greeting"] = "hello"
        assert ws.stale()["server"] == "global `SETTINGS` changed"


async def test_a_file_counts_when_the_user_changes_it_but_not_when_a_run_does(tmp_path):
    flow = Flow("""
        def source(folder: Path) -> Path: return folder / "in.txt"
        def text(source: Path) -> str: return source.read_text()
        def saved(text: str, target: str) -> int: return Path(target).write_text(text)
        """)
    (tmp_path / "in.txt").write_text("one")
    async with flow.workspace({"folder": tmp_path, "target": str(tmp_path / "out.txt")}) as ws:
        await ws.execute(["saved"])
        assert ws.stale() == {}
        (tmp_path / "in.txt").write_text("three")
        assert await ws.execute(["saved"]) == {"saved": 5}
        (tmp_path / "out.txt").unlink()
        assert "saved" in ws.stale()


async def test_objects_of_a_class_that_was_defined_again_are_kept_and_fit_the_new_code():
    flow = Flow("""
        @dataclass(frozen=True)
        class Point:
            x: int
        class Store:
            def get(self): return 1
        @contextmanager
        def store() -> Iterator[Store]:
            note("store")
            yield Store()
        def points() -> list[Point]:
            note("points")
            return [Point(1)]
        def found(points: list[Point], store: Store) -> bool: return False
        """)
    async with flow.workspace() as ws:
        await ws.execute(["found"])
        flow.noted()
        flow.edit("return False", "return Point(1) in points and isinstance(store, Store)")
        assert await ws.execute(["found"]) == {"found": True}
        assert flow.noted() == []
        flow.edit("return 1", "return 2")
        assert ws.stale()["store"] == "method `Store.get` changed"


async def test_members_of_an_enum_that_was_defined_again_fit_the_new_code():
    flow = Flow("""
        import enum
        class Colour(enum.Enum):
            RED = 1
        def colours() -> list[Colour]:
            note("colours")
            return [Colour.RED]
        def is_red(colours: list[Colour]) -> bool: return False
        """)
    async with flow.workspace() as ws:
        await ws.execute(["is_red"])
        flow.edit("return False", "return colours[0] is Colour.RED")
        assert await ws.execute(["is_red"]) == {"is_red": True}
        assert flow.noted() == ["colours"]


@pytest.mark.parametrize(("kinds", "acquired"), [("Kind.SHOP", 1), ("(Kind.SHOP,)", 2)])
async def test_what_a_resource_holds_fits_the_new_code_too(kinds, acquired):
    flow = Flow(f"""
        import enum
        class Kind(enum.Enum):
            SHOP = 1
        @dataclass
        class Settings:
            kinds: object
        @contextmanager
        def store() -> Iterator[dict]:
            note("store")
            yield {{"settings": Settings({kinds})}}
        def fits(store: dict) -> bool: return False
        """)
    async with flow.workspace() as ws:
        await ws.execute(["fits"])
        flow.edit("return False", f"return store['settings'] == Settings({kinds})")
        assert await ws.execute(["fits"]) == {"fits": True}
        assert flow.noted() == ["store"] * acquired


async def test_a_function_is_followed_by_its_name_unless_it_had_been_set_aside():
    cell = {"__name__": "cell"}
    exec("def answer() -> int: return 1", cell)
    first = cell["answer"]
    async with Driver(first).workspace() as ws:
        exec("def answer() -> int: return 2", cell)
        assert await ws.execute(["answer"]) == {"answer": 2}
        cell["answer"] = 2
        assert await ws.execute(["answer"]) == {"answer": 2}
        exec("def answer() -> int: return 3", cell)
        ws.use(Driver(first))
        assert await ws.execute(["answer"]) == {"answer": 1}


async def test_a_reloaded_module_is_read_as_it_now_stands(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "reloaded_flow.py").write_text("def answer() -> int: return 1")
    module = importlib.import_module("reloaded_flow")
    async with Driver(module).workspace() as ws:
        await ws.execute(["answer"])
        (tmp_path / "reloaded_flow.py").write_text("def answer() -> int: return 22")
        assert ws.stale() == {}
        importlib.reload(module)
        assert await ws.execute(["answer"]) == {"answer": 22}


async def test_hamiltons_decorators_make_nothing_stale_by_themselves():
    flow = Flow("""
        from hamilton.function_modifiers import *
        @extract_fields({"low": int, "high": int})
        def bounds() -> dict[str, int]:
            note("bounds")
            return {"low": 1, "high": 5}
        @parameterize(a={"n": source("low"), "by": value(2)},
                      b={"n": source("high"), "by": value(3)})
        def scaled(n: int, by: int) -> int:
            note(by)
            return n * by
        def _plus(n: int, more: int) -> int: return n + more
        @check_output(data_type=int, importance="fail")
        @pipe_input(step(_plus, more=source("b")))
        def both(a: int) -> int:
            note("both")
            return a
        """)
    async with flow.workspace() as ws:
        assert await ws.execute(["both"]) == {"both": 17}
        flow.noted()
        flow.run(flow.source)
        assert ws.stale() == {}
        flow.edit("value(3)", "value(4)")
        assert await ws.execute(["both"]) == {"both": 22}
        assert flow.noted() == [4, "both"]
        await ws.refresh("both")
        await ws.execute(["both"])
        assert flow.noted() == ["both"]
