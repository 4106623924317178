"""Which functions become nodes, and which shutdowns go with them."""

import subprocess
import sys
import textwrap

import pytest
from hamilton import ad_hoc_utils

from sdax_hamilton import Driver
from tests.hamilton_.stock import assert_same, flow, run, stock, stock_results

CONN = "def conn() -> int: return 1\ndef used(conn: int) -> str: return str(conn)\n"
CLOSE = """
@shutdown(of=conn)
def close(acquired: Acquisition[int]) -> None: LOG.append(acquired.value)
"""


def run_cell(module, source, filename="cell"):
    exec(compile(textwrap.dedent(source), filename, "exec"), vars(module))


def test_helpers_and_imports_are_no_nodes():
    source = """
        from textwrap import dedent
        from unittest import mock
        proxy = mock.MagicMock()
        def _helper(untyped): ...
        @hamilton_exclude
        def excluded(untyped): ...
        @config.when(mode="off")
        def disabled(*untyped): ...
        @functools.cache
        def cached_helper(untyped): ...
        class Thing: ...
        def f() -> int: return 1
    """
    assert assert_same(source) == {"f": 1}


def test_a_source_given_twice_counts_once():
    m = flow(CONN + CLOSE + "alias = conn")
    assert run([m, m, m.conn, m.close], ["used"]) == {"used": "1"}
    assert m.LOG == [1]


def test_drivers_with_different_configs_leave_the_functions_alone():
    inner = flow("""
        @config.when(mode="a")
        def f__a() -> str: return "a"
        @config.when(mode="b")
        def f__b() -> str: return "b"
    """)
    m = flow("@subdag(inner)\ndef mount(f: str) -> str: return f", inner=inner)
    before = dict(vars(inner.f__a))
    for mode in "aba":
        assert run([m, inner], ["f", "mount"], {"mode": mode}) == {"f": mode, "mount": mode}
    assert (inner.f__a.__name__, vars(inner.f__a)) == ("f__a", before)


def test_a_config_key_stands_in_for_an_ordinary_node():
    assert assert_same(CONN, {"conn": 7}) == {"used": "7"}


def test_a_module_that_is_not_in_sys_modules():
    m = flow("@tag(a='b')\n" + CONN + CLOSE, postponed=True)
    del sys.modules[m.__name__]
    assert run(m, ["used"]) == {"used": "1"}
    assert m.LOG == [1]


def test_cached_functions_and_bound_methods():
    m = flow("""
        @functools.cache
        def model(size: int) -> list:
            LOG.append("loaded")
            return [size]
        class Service:
            def scored(self, model: list, *, weight: int = 2) -> int: return model[0] * weight
    """)
    for _ in range(2):
        assert run([m, m.Service().scored], ["scored"], size=3) == {"scored": 6}
    assert m.LOG == ["loaded"]


def test_a_function_that_returns_a_coroutine():
    m = flow("""
        def f(x: int) -> typing.Coroutine[Any, Any, int]: return asyncio.sleep(0, x)
        def g(f: int) -> int: return f
    """)
    assert run(m, ["g"], x=1) == {"g": 1}


@pytest.mark.parametrize("name", ["close", "_close"])
@pytest.mark.parametrize(
    "sources",
    [
        lambda m: [m],
        lambda m: [m.conn, m.used],
        lambda m: [ad_hoc_utils.create_temporary_module(m.conn, m.used)],
        lambda m: [flow("@subdag(m)\ndef used(used: str) -> str: return used", m=m)],
        lambda m: [flow("@subdag(m.conn, m.used)\ndef used(used: str) -> str: return used", m=m)],
    ],
)
def test_a_shutdown_goes_wherever_its_function_does(name, sources):
    m = flow(CONN + CLOSE.replace("close", name))
    assert run(sources(m), ["used"]) == {"used": "1"}
    assert m.LOG == [1]


def test_a_shutdown_that_is_given_wins_over_one_that_is_not():
    m = flow(CONN + CLOSE)
    other = flow(CLOSE, conn=m.conn)
    run([m.conn, m.used, other], ["used"])
    assert (m.LOG, other.LOG) == ([], [1])


def test_an_imported_shutdown_of_an_unused_function_is_ignored():
    m = flow(CONN + CLOSE)
    assert Driver(flow("def f() -> int: ...", conn=m.conn, close=m.close)).nodes == ("f",)


def test_a_shutdown_of_what_config_turns_off_is_ignored():
    m = flow(
        "@config.when(mode='on')\n"
        + CONN
        + CLOSE
        + CLOSE.replace("conn", "_inner")
        .replace("close", "close_inner")
        .replace("@shutdown", "def _inner() -> int: ...\n@shutdown")
        + "@config.when(mode='on')\n@subdag(_inner)\ndef mount(_inner: int) -> int: ..."
    )
    assert run(m, ["used"], conn=5) == {"used": "5"}
    assert m.LOG == []


def test_a_shutdown_follows_a_function_that_is_defined_again():
    m = flow(CONN + CLOSE)
    run_cell(m, "def conn() -> int: return 2")
    assert run(m, ["used"]) == run([m.conn, m.used], ["used"]) == {"used": "2"}
    assert m.LOG == [2, 2]


def test_a_shutdown_left_over_from_an_old_definition_gives_way():
    m = flow(CONN + CLOSE)
    run_cell(m, CONN + CLOSE.replace("close", "renamed").replace("acquired.value", "'new'"))
    run(m, ["used"])
    assert m.LOG == ["new"]


def test_functions_from_one_factory_keep_their_own_shutdowns():
    m = flow("""
        def _make(name):
            def conn() -> str: return name
            conn.__name__ = name
            @shutdown(of=conn)
            def close(acquired: Acquisition[str]) -> None: LOG.append((name, acquired.value))
            return conn, close
        def used(a: str, b: str) -> str: return a + b
    """)
    run([m, *m._make("a"), *m._make("b")], ["used"])
    assert sorted(m.LOG) == [("a", "a"), ("b", "b")]


def test_a_mutate_cell_that_is_run_again_applies_once():
    m = flow("def f() -> int: return 1")
    cell = "@mutate(f)\ndef _grow(n: int) -> int: return n + {}"
    for filename, amount in [("first", 10), ("first", 10), ("edited", 100)]:
        run_cell(m, cell.format(amount), filename)
        assert run(m, ["f"]) == {"f": 1 + amount}


def test_mutators_of_the_same_name_in_one_file_all_apply():
    results = assert_same("""
        def f() -> int: return 1
        @mutate(f)
        def _(n: int) -> int: return n + 1
        @mutate(apply_to(f, by=3), apply_to(f, by=5))
        def _(n: int, by: int) -> int: return n * by
    """)
    assert results["f"] == 30


def test_later_modules_override_earlier_ones():
    modules = [flow(CONN), flow("def conn() -> int: return 2")]
    ours = Driver(*modules, allow_module_overrides=True).prepare(["conn", "used"]).execute_sync()
    assert ours == stock_results(stock(*modules, overrides=True), {}) == {"conn": 2, "used": "2"}


def test_stock_hamilton_builds_a_module_with_our_decorators():
    m = flow("@execution(timeout=1)\n" + CONN + CLOSE)
    assert stock_results(stock(m), {}) == {"conn": 1, "used": "1"}


def test_plain_functions_need_no_import_of_hamilton():
    script = """
        import sys
        from sdax_hamilton import Driver
        def f(x: int) -> int: return x
        assert Driver(f).nodes == ("f",) and "hamilton" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], check=True)


def test_notebook_modules_that_are_reloaded_or_rewritten(tmp_path):
    script = f"""
        import os, pathlib
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell()
        def cell(text): shell.run_cell(text).raise_error()
        def source(number):
            header = "from sdax_hamilton import Acquisition, shutdown\\nLOG = []\\n"
            return header + {CONN + CLOSE!r}.replace("return 1", f"return {{number}}")
        check = "Driver({{0}}).prepare(['used']).execute_sync(); assert {{1}}.LOG[-1:] == [{{2}}]"
        cell("%load_ext autoreload\\n%autoreload 2\\nfrom sdax_hamilton import Driver")
        for number in (1, 2):
            pathlib.Path("reloaded.py").write_text(source(number))
            os.utime("reloaded.py", (2e9 + number * 10,) * 2)
            if number == 1:
                cell("import reloaded; from reloaded import conn, used")
            cell(check.format("reloaded", "reloaded", number))
            cell("reloaded.LOG.clear();" + check.format("conn, used", "reloaded", number))
        cell("%load_ext hamilton.plugins.jupyter_magic")
        for number in (1, 2):
            cell("%%cell_to_module written\\n" + source(number))
            cell(check.format("written", "written", number))
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_cached_helper_does_not_displace_a_default():
    m = flow("""
        @functools.cache
        def scale() -> float: return 9.0
        def out(x: float, scale: float = 1.0) -> float: return x * scale
    """)
    assert run(m, ["out"], x=2.0) == {"out": 2.0}


def test_a_method_given_twice_counts_once():
    m = flow("""
        class Service:
            def one(self) -> int: return 1
    """)
    service = m.Service()
    assert run([service.one, service.one], ["one"]) == {"one": 1}


def test_an_awaitable_result_is_awaited_only_if_it_is_a_coroutine():
    m = flow("""
        def called() -> typing.Awaitable[int]: return asyncio.sleep(0, 1)
        def kept() -> typing.Awaitable[int]: return asyncio.Future()
        def both(called: int, kept: asyncio.Future) -> tuple: return called, kept.done()
    """)
    assert run(m, ["both"]) == {"both": (1, False)}


def test_a_parameter_may_repeat_the_parallelizable_annotation():
    m = flow("""
        from hamilton.htypes import Collect, Parallelizable
        def n() -> Parallelizable[int]: yield from (1, 2)
        def twice(n: Parallelizable[int]) -> int: return n * 2
        def total(twice: Collect[int]) -> int: return sum(twice)
    """)
    assert run(m, ["total"]) == {"total": 6}


def test_a_module_of_constants_may_stand_beside_others():
    modules = flow("LIMIT = 3"), flow("def doubled(x: int) -> int: return 2 * x")
    assert run(list(modules), ["doubled"], x=2) == stock_results(stock(*modules), {"x": 2})


@pytest.mark.parametrize(
    "helper", ["lookup(orders: str) -> int", "region() -> int", "region(region: str) -> str"]
)
def test_a_cached_function_that_cannot_fit_the_graph_is_a_helper(helper):
    source = f"""
        @functools.cache
        def {helper}: ...
        def orders(region: str) -> list: return [region]
    """
    assert assert_same(source, region="north") == {"orders": ["north"]}


@pytest.mark.parametrize("source", ["x = 1", "def _f() -> int: ..."])
def test_sources_without_a_function_make_an_empty_driver(source):
    driver = Driver(flow(source), config={"k": 1})
    assert driver.nodes == ()
    assert "digraph" in driver.visualize().source
    assert run(flow(source), ["k"], {"k": 1}) == stock(flow(source), config={"k": 1}).execute(["k"])
    with pytest.raises(ValueError, match=r"'f'.*no node at all.*imports from elsewhere"):
        driver.prepare(["f"])


def test_a_config_key_that_is_no_name_reaches_the_decorators():
    source = "@config(lambda given: given.get(2024) == 'leap')\ndef days() -> int: return 366"
    assert assert_same(source, {2024: "leap"}) == {"days": 366}
    with pytest.raises(ValueError, match="Did you mean 'days'"):
        Driver(flow(source), config={2024: "leap"}).prepare(["day"])


def test_a_node_that_runs_a_loop_of_its_own_needs_a_thread():
    source = "def answer() -> int: return asyncio.run(asyncio.sleep(0, 42))"
    assert assert_same(f"@execution(executor='thread')\n{source}") == {"answer": 42}
