"""Dataframe and validation plugins, adapters, materializers, and the rarer decorators."""

import json
import pickle

import pytest
from hamilton import base
from hamilton.function_modifiers import source
from hamilton.io.materialization import from_, to

from sdax_hamilton import Driver
from tests.hamilton_.stock import (
    POWER_USER,
    assert_same,
    flow,
    our_results,
    run,
    stock,
    stock_results,
)

WITH_COLUMNS = """
    import polars as pl
    from hamilton.plugins.{plugin} import with_columns
    def frame() -> {frame}: return {frame}({{"a": [1, 2], "b": [3, 4]}})
    {define} _both(a: {column}, b: {column}, k: int = 2) -> {column}: return a * k + b
    @config.when(mode="on")
    def _twice__on(_both: {column}) -> {column}: return _both * 2
    @with_columns(_both, _twice__on, columns_to_pass=["a", "b"], select={select})
    {define} wider(frame: {frame}) -> {frame}: return frame
    def total(wider: {frame}) -> int: return int(wider{collect}["_twice"].sum())
"""


@pytest.mark.filterwarnings("ignore:checking membership")
@pytest.mark.parametrize("select", [None, ["_twice"]])
@pytest.mark.parametrize(
    "plugin, frame, column, collect",
    [
        ("h_pandas", "pd.DataFrame", "pd.Series", ""),
        ("h_polars", "pl.DataFrame", "pl.Series", ""),
        ("h_polars_lazyframe", "pl.LazyFrame", "pl.Expr", ".collect()"),
    ],
)
def test_with_columns(plugin, frame, column, collect, select):
    parts = {"plugin": plugin, "frame": frame, "column": column, "collect": collect}
    expected = assert_same(
        WITH_COLUMNS.format(define="def", select=select, **parts), {"mode": "on"}
    )
    assert expected["total"] == 26
    m = flow(WITH_COLUMNS.format(define="async def", select=select, **parts), postponed=True)
    assert our_results(Driver(m, config={"mode": "on"}), {}) == expected
    assert m.wider.inject[0].select == select


@pytest.mark.parametrize(
    "decorator, hint, result",
    [
        ("h_pydantic.check_output(importance='fail')", "Row", "Row(n=n)"),
        ("h_pydantic.check_output(importance='fail')", "Row", "{'n': n}"),
        ("check_output(model=Row, importance='fail')", "dict", "{'n': n}"),
        (
            "h_pandera.check_output(importance='fail')",
            "DataFrame[Table]",
            "pd.DataFrame({'n': [n]})",
        ),
        (
            "check_output(schema=Table.to_schema(), importance='fail')",
            "pd.DataFrame",
            "pd.DataFrame({'n': [n]})",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_validation_plugins(decorator, hint, result):
    source = f"""
        import pandera as pa, pydantic
        from pandera.typing import DataFrame
        from hamilton.plugins import h_pandera, h_pydantic
        class Row(pydantic.BaseModel):
            n: pydantic.PositiveInt
        class Table(pa.DataFrameModel):
            n: int = pa.Field(gt=0)
        @{decorator}
        def f(n: int) -> {hint}: return {result}
    """
    ours = our_results(Driver(flow(source)), {"n": 1})
    assert repr(sorted(ours.items())) == repr(
        sorted(stock_results(stock(flow(source)), {"n": 1}).items())
    )
    with pytest.raises(ExceptionGroup):
        run(flow(source), ["f"], n=-1)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_rarer_decorators():
    results = assert_same(
        """
        from hamilton import models
        from hamilton.experimental.decorators.parameterize_frame import parameterize_frame
        class Scaled(models.BaseModel):
            def get_dependents(self): return ["column"]
            def predict(self, column): return column * self.config_parameters
        def column() -> pd.Series: return pd.Series([1, 2])
        _model = model(Scaled, "factor")
        _model.required_config = _model.require_config
        @_model
        def modelled() -> pd.Series: pass
        _table = pd.DataFrame([["out", "column"]], columns=[["o", "s"], ["out", "source"]])
        @parameterize_frame(_table)
        def framed(s: pd.Series) -> pd.DataFrame: return s.to_frame()
        @parametrized("n", {("old", "doc"): 1})
        def oldest(n: int) -> int: return n
        @parametrized_input("n", {"old": ("older", "doc")})
        def oldest_input(n: int) -> int: return n
        def _add(n: int, k: int = 1) -> int: return n + k
        @pipe(step(_add).named("plus", namespace="steps"), on_input="older")
        def piped(old: int, older: int) -> int: return old + older
        class Pair(typing.TypedDict):
            left: int
            right: int
        @pipe_output(step(_add, 5).on_output("left"), step(_add).on_output(["left", "right"]))
        @extract_fields()
        def pair() -> Pair: return {"left": 1, "right": 2}
        def _leaf(n: int) -> int: return n
        @subdag(_leaf, inputs={"n": source("old")})
        def _middle(_leaf: int) -> int: return _leaf
        @subdag(_middle, config={"size": configuration("factor")}, external_inputs=["piped"],
                namespace="space", final_node_name="nested")
        def outer(_middle: int, piped: int) -> int: return _middle + piped
        """,
        {"factor": 3},
    )
    assert (results["left"], results["nested"]) == (7, 4)


def test_fan_out_under_decorators():
    m = flow("""
        def _double(n: int) -> int: return n * 2
        @inject(count=value(3))
        async def _item(count: int) -> Parallelizable[int]:
            for n in range(count): yield n
        @check_output(range=(0, 9), importance="fail")
        @pipe_output(step(_double))
        def _worked(_item: int) -> int: return _item
        @inject(results=source("_worked"))
        def _all(results: Collect[int]) -> list: return results
        @subdag(_item, _worked, _all)
        def mount(_all: list) -> list: return _all
        @check_output(data_type=int)
        def bare(mount: list) -> int: return len(mount)
        def each(mount: list) -> Parallelizable: return mount
        def every(each: Collect) -> int: return sum(each)
    """)
    assert run(m, ["mount", "every"]) == {"mount": [0, 2, 4], "every": 6}


def test_stock_loaders_and_savers(tmp_path):
    (tmp_path / "in.json").write_text('{"a": [1, 2]}')
    results = assert_same(
        f"""
        import pathlib
        @save_to.csv(path=source("out"), index=False, output_name_="written")
        @load_from.json(path=pathlib.Path({str(tmp_path)!r}) / "in.json")
        def frame(data: dict) -> pd.DataFrame: return pd.DataFrame(data)
        @load_from.literal(value=value(3), inject_="a")
        @load_from.literal(value=source("out"), inject_="b")
        def literals(a: int, b: str) -> int: return a
        """,
        out=str(tmp_path / "out.csv"),
    )
    assert results["frame.select_data.data"] == {"a": [1, 2]}
    assert (tmp_path / "out.csv").read_text().split() == ["a", "1", "2"]


FLOW = """
    def settings() -> dict: return {"n": 0}
    def doubled(settings: dict, extra: dict) -> dict: return {"n": settings["n"] * 2 + extra["n"]}
"""


def test_materializers(tmp_path):
    (tmp_path / "in.json").write_text('{"n": 2}')
    m = flow(FLOW)
    materializers = [
        from_.json(target="settings", path=str(tmp_path / "in.json")),
        from_.json(target="extra", path=source("path")),
        to.json(id="one", dependencies=[m.doubled], path=str(tmp_path / "one.json")),
        to.json(
            id="both",
            dependencies=["doubled", "extra"],
            combine=base.DictResult(),
            path=str(tmp_path / "both.json"),
        ),
    ]
    inputs = {"path": str(tmp_path / "in.json")}
    ours = our_results(Driver(m, materializers=materializers), inputs)
    written = json.loads((tmp_path / "both.json").read_text())
    assert written == {"doubled": {"n": 6}, "extra": {"n": 2}}
    assert ours == stock_results(stock(m, materializers=materializers), inputs)


@pytest.mark.parametrize(
    "kind, materializer, message",
    [
        (TypeError, "json", "but got str"),
        (ValueError, to.json(id="s", dependencies=["nowhere"], path="p"), "nowhere"),
        (ValueError, to.json(id="doubled", dependencies=["settings"], path="p"), "is taken"),
        (ValueError, from_.json(target="nowhere", path="p"), "nowhere"),
        (ValueError, from_.json(target="conn", path="p"), "replace the resource 'conn'"),
    ],
)
def test_a_bad_materializer(kind, materializer, message):
    m = flow(FLOW + "    @contextlib.contextmanager\n    def conn() -> Iterator[dict]: yield {}")
    with pytest.raises(kind, match=message):
        Driver(m, materializers=[materializer])


def test_a_saver_with_postponed_annotations_can_be_applied_through_resolve():
    source = """
        @resolve_from_config(decorate_with=lambda: datasaver())
        def receipt(letters: int) -> dict: return {"count": letters}
    """
    assert run(flow(source, postponed=True), ["receipt"], POWER_USER, letters=5) == {
        "receipt": {"count": 5}
    }


@pytest.mark.filterwarnings("ignore:checking membership of a LazyFrame")
def test_over_a_lazy_frame_an_expression_may_stand_for_a_scalar():
    source = """
        import polars as pl
        from hamilton.plugins.h_polars_lazyframe import with_columns
        def _columns():
            def tallest(height: pl.Expr) -> int: return TALLEST
            def gap(height: pl.Expr, tallest: int) -> pl.Expr: return tallest - height
            return tallest, gap
        def trees() -> pl.LazyFrame: return pl.LazyFrame({"height": [3, 8]})
        @with_columns(*_columns(), columns_to_pass=["height"], select=["gap"])
        def ranked(trees: pl.LazyFrame) -> pl.LazyFrame: return trees
        def gaps(ranked: pl.LazyFrame) -> list: return ranked.collect()["gap"].to_list()
    """
    module = flow(source.replace("TALLEST", "height.max()"))
    assert run(module, ["gaps"]) == stock(module).execute(["gaps"]) == {"gaps": [5, 0]}
    with pytest.RaisesGroup(pytest.RaisesExc(TypeError, match="tallest.*got str")):
        run(flow(source.replace("TALLEST", "'8'")), ["gaps"])


MODEL = """
    import pydantic
    from hamilton.plugins import h_pydantic
    class Row(pydantic.BaseModel):
        n: int
    def _same(r: Row) -> Row: return r
    def _read(r: Row) -> int: return r["n"]
    {above}
    @h_pydantic.check_output(importance="fail")
    {below}
    def row() -> Row: return {{"n": 1}}
    def direct(row: Row) -> int: return row["n"]
    def by_base(row: pydantic.BaseModel | None = None) -> int: return row["n"]
    @subdag(_read, inputs={{"r": source("row")}})
    def mounted(_read: int) -> int: return _read
    @inject(rows=group(source("row")))
    def grouped(rows: list[Row]) -> int: return len(rows)
"""


@pytest.mark.parametrize("place", ["above", "below"])
@pytest.mark.parametrize("other", ["", "@pipe_output(step(_same))"])
def test_a_consumer_of_a_model_takes_the_dict_that_stands_for_it(place, other):
    results = assert_same(MODEL.format(**{"above": "", "below": "", place: other}))
    assert results["direct"] == results["mounted"] == 1


def test_such_a_dict_can_be_saved(tmp_path):
    saver = to.pickle(id="saved", dependencies=["row"], path=str(tmp_path / "row"))
    driver = Driver(flow(MODEL.format(above="", below="")), materializers=[saver])
    driver.prepare(["saved"]).execute_sync()
    assert pickle.loads((tmp_path / "row").read_bytes()) == {"n": 1}


def test_a_dict_stands_for_no_model_that_the_plugin_has_not_checked():
    m = flow(MODEL.format(above="", below="") + "    def other(row: Row) -> Row: return row")
    with pytest.RaisesGroup(pytest.RaisesExc(TypeError, match="'other'.*Row, but got dict")):
        run(m, ["other"])


@pytest.mark.parametrize(
    "first, second", [("dict = None", "Any"), ("Any", "dict"), ("dict", "Any")]
)
def test_an_adapter_is_chosen_by_the_narrowest_type_of_an_input(first, second, tmp_path):
    m = flow(f"def a(x: {first}) -> int: return len(x)\ndef b(x: {second}) -> int: return len(x)")
    path = tmp_path / "x.json"
    saving = Driver(m, materializers=[to.json(id="saved", dependencies=["x"], path=str(path))])
    saving.prepare(["saved"]).execute_sync(inputs={"x": {"k": 1}})
    loading = Driver(m, materializers=[from_.json(target="x", path=str(path))])
    assert loading.prepare(["a", "x"]).execute_sync() == {"a": 1, "x": {"k": 1}}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("decorator", ["model", "dynamic_transform"])
def test_a_model_takes_its_settings_from_config_and_is_built_once(decorator):
    module = flow(f"""
        from hamilton import models
        BUILT = []
        class Scaled(models.BaseModel):
            def __init__(self, settings, name):
                super().__init__(settings, name)
                BUILT.append(settings)
            def get_dependents(self): return ["column"]
            def predict(self, column): return column * self.config_parameters
        def column() -> pd.Series: return pd.Series([1, 2])
        @tag(kind="model")
        @{decorator}(Scaled, "factor")
        def scaled() -> pd.Series: pass
    """)
    driver = Driver(module, config={"factor": 3})

    for _ in range(2):
        assert list(driver.prepare(["scaled"]).execute_sync()["scaled"]) == [3, 6]
    assert module.BUILT == [3]
    with pytest.raises(ValueError, match="factor"):
        Driver(module)
