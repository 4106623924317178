import asyncio
import collections
import itertools
import textwrap

import httpx
import numpy as np
import pandas as pd
import pytest

from sdax_hamilton import Driver
from sdax_hamilton._fingerprint import Reader, bytecode
from sdax_hamilton._fingerprint.parts import joined
from sdax_hamilton._fingerprint.recipes import Recipes
from sdax_hamilton._graph.model import Node
from sdax_hamilton._runtime.run import baseline
from tests.fingerprint.edits import SEEN, versions
from tests.flows import build

FLOW = """
    import dataclasses, datetime, enum
    from hamilton.function_modifiers import pipe_output, step, value
    Env = enum.Enum("Env", "prod test")
    @dataclasses.dataclass
    class Settings:
        env: Env
    SETTING = {setting}
    def _scaled(n: int, by: int) -> int: return n * by
    @pipe_output(step(_scaled, by=value({by})))
    def base(setting: object, year: int = 1) -> int: return year
    def report(base: int) -> int: return base
"""


def driver_of(setting="Env.prod", by=2):
    module = build(FLOW.format(setting=setting, by=by))
    return Driver(module, config={"setting": module.SETTING})


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"setting": "Env.prod"}, {"setting": "Env.test"}),
        ({"setting": "Settings(Env.prod)"}, {"setting": "Settings(Env.test)"}),
        ({"setting": "datetime.date(2026, 1, 1)"}, {"setting": "datetime.date(2026, 1, 2)"}),
        ({"by": 2}, {"by": 3}),
    ],
)
async def test_a_changed_setting_or_step_is_refused_but_a_cell_run_again_is_not(before, after):
    async with driver_of(**before).prepare(["base"]).open() as scope:
        assert await driver_of(**before).prepare(["report"], within=scope).execute()
        with pytest.raises(ValueError, match="'base' cannot be borrowed"):
            driver_of(**after).prepare(["report"], within=scope)


async def test_a_value_that_only_borrowed_nodes_need_is_refused():
    driver = driver_of()
    async with driver.prepare(["base"]).open() as scope:
        with pytest.raises(ValueError, match="'year' would change nothing"):
            driver.prepare(["report"], within=scope, optional_inputs=["year"])


REPORT = "\ndef report(base: object) -> int: return 1\n"


def refusal(module, scope, **config):
    """Why `report` cannot be prepared within the scope, or `None` if it can."""
    try:
        Driver(module, config=config).prepare(["report"], within=scope)
    except ValueError as error:
        return str(error)
    return None


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("K = «1|2»\ndef base() -> int: return K", "global `K` changed"),
        ("K = «1|0»\ndef base() -> int:\n  n = K\n  n += 1\n  return n", "global `K` changed"),
        ("def _g(): return «1|2»\ndef base() -> int: return _g()", "helper `_g` changed"),
        ("class C:\n  def m(s): return «1|2»\ndef base() -> C: return C()", "method `C.m` changed"),
        (
            "class C:\n  k = «1|0»\n  def set(self): self.k = 5\ndef base() -> C: return C()",
            "attribute `C.k` changed",
        ),
        (
            "T = {'a': «1|2»}\ndef base() -> int:\n  T['b'] = 1\n  return T['a']",
            "global `T` changed",
        ),
        (
            "class Log:\n  lines = []\n  def add(s): s.lines.append(«1|2»)\nL = Log()\n"
            "def base() -> int: return L.add() or 1",
            "method `Log.add` changed",
        ),
        (
            "import pandas\nT = {'a': pandas.Series([«1|2»])}\n"
            "def base() -> object: return T['a'].add(1)",
            "global `T` changed",
        ),
        (
            "def _m(k):\n  def _g(): return k\n  return _g\n_g = _m(«1|0»)\n"
            "def base() -> object:\n  k = 5\n  return _g(), lambda: k",
            "variable `k` changed",
        ),
        (
            "K = «1|2»\ndef seed() -> int: return K\ndef base(seed: int) -> int: return seed",
            "'seed', which it was made from, has become stale",
        ),
    ],
)
async def test_an_edit_is_refused_by_name_but_the_same_text_is_not(source, said):
    before, after = (text + REPORT for text in versions(source))
    async with Driver(build(before)).prepare(["base"]).open() as scope:
        assert refusal(build("# A comment.\n" + before), scope) is None
        message = refusal(build(after), scope)
        assert message.startswith("Node 'base' cannot be borrowed")
        assert said in message


@pytest.mark.parametrize(
    "make",
    [
        lambda n: pd.DataFrame({"a": [1, n]}),
        lambda n: pd.Timestamp(2026, 1, n),
        lambda n: np.arange(5000) * np.where(np.arange(5000) == 2500, n, 1),
        lambda n: [{"deep": {n}}],
    ],
)
async def test_config_counts_by_its_whole_content(make):
    module = build("def base(setting: object) -> int: return 1" + REPORT)
    async with Driver(module, config={"setting": make(1)}).prepare(["base"]).open() as scope:
        assert refusal(module, scope, setting=make(1)) is None
        assert "'setting', which it" in refusal(module, scope, setting=make(2))


async def test_config_that_cannot_be_read_counts_by_identity():
    module = build("def base(setting: object) -> int: return 1" + REPORT)
    with httpx.Client() as one, httpx.Client() as other:
        async with Driver(module, config={"setting": one}).prepare(["base"]).open() as scope:
            one.cookies.set("session", "1")
            assert refusal(module, scope, setting=one) is None
            assert "'setting'" in refusal(module, scope, setting=other)


async def test_config_that_replaces_a_default_or_a_node_is_refused():
    module = build(
        "def n() -> int: return 1\ndef base(n: int, k: int = 1) -> int: return k" + REPORT
    )
    async with Driver(module).prepare(["base"]).open() as scope:
        assert "'k', which it" in refusal(module, scope, k=2)
        assert "'n', which it" in refusal(module, scope, n=2)


@pytest.mark.parametrize("edit", ["K['a'] = 2", "K = {'a': 2}", "T.loc[0, 'a'] = 2", "C.k = 2"])
@pytest.mark.parametrize("is_resource", [False, True])
async def test_what_the_user_changes_after_runs_that_only_read_it_is_refused(edit, is_resource):
    source = f"""
        import json, pandas
        K, T = {{'a': 1}}, pandas.DataFrame({{'a': [1]}})
        class C: k = 1
        def _price(rates): return rates['a'] + rates.get('b', 0)
        def _all():
            part = T[T.a > 0]
            part['b'] = 1
            LOG.append(len(K))
            return _price(K), json.dumps(K), dict(**K), [k for k in K], T.add(1), C.k
        {"@contextlib.contextmanager" * is_resource}
        def base() -> {"Iterator[object]: yield" if is_resource else "object: return"} _all()
        def report(base: object) -> int: return len(_all())
    """
    module = build(source)
    async with Driver(module).prepare(["base"]).open() as scope:
        await Driver(module).prepare(["report"], within=scope).execute()
        assert refusal(module, scope) is None
        exec(edit, vars(module))
        assert f"`{edit[0]}" in refusal(module, scope)


STATE = {
    "log": ("S = []", "S.append(len(S) + 1)"),
    "counter": ("S = 0", "global S; S += 1; str(S)"),
    "counts": ("S = {'n': 0}", "S[str('n')] += 1"),
    "nested": ("S = {'a': {'n': 0}}", "entry = S['a']; entry['n'] += 1"),
    "lazy client": ("S = None", "global S; S = S or (n for n in [1])"),
    "memo": ("S = {}", "S.setdefault(len(S), 1)"),
    "ids": ("import itertools; S = itertools.count()", "next(S)"),
    "helper": ("S = []\ndef _note(line, to): to.append(line)", "_note(1, to=S)"),
    "method": ("class C:\n  n = 0\n  def hit(self): self.n += 1\nS = C()", "S.hit()"),
    "class": ("class C:\n  n = 0\n  def __init__(self): C.n += 1", "C()"),
    "default": ("def _g(memo=[]): memo.append(1)", "_g()"),
    "closure": (
        "def _m(n=0):\n  def _g():\n    nonlocal n\n    n += 1\n  return _g\n_g = _m()",
        "_g()",
    ),
    "callbacks": ("S = []\ndef _later(n): return lambda: n", "S.append(_later(len(S)))"),
    "random": ("import numpy; S = numpy.random.default_rng(0)", "S.normal()"),
    "queue": ("import queue; S = queue.Queue()", "S.put(1)"),
    "cached property": (
        "import functools\nclass C:\n  @functools.cached_property\n  def p(s): return 1\nS = C()",
        "LOG.append(1); len(LOG) > 1 and S.p",
    ),
}


@pytest.mark.parametrize("name", STATE)
@pytest.mark.parametrize("who", ["a borrower", "the resource"])
async def test_state_that_the_dataflow_changes_itself_is_never_refused(name, who):
    setup, change = STATE[name]
    source = f"{setup}\ndef _touch():\n  {change}\n" + (
        "@contextlib.contextmanager\ndef base() -> Iterator[object]:\n  _touch()\n  yield _touch\n"
        "def report(base: object) -> int: return base() or 1"
        if who == "the resource"
        else "def base() -> int: return _touch() or 1\n"
        "def report(base: int) -> int: return _touch() or 1"
    )
    module = build(source)
    async with Driver(module).prepare(["base"]).open() as scope:
        for _ in range(3):
            if who == "the resource":
                scope["base"]()
            assert await Driver(module).prepare(["report"], within=scope).execute()
        if name != "queue":  # It cannot be read, so another queue is a change.
            assert refusal(build(source), scope) is None


@pytest.mark.parametrize("name", ["log", "counter", "counts", "lazy client", "memo", "helper"])
async def test_state_from_before_the_scope_may_be_reset_by_running_its_cell_again(name):
    setup, change = STATE[name]
    source = f"{setup}\ndef base() -> int:\n  {change}\n  return 1" + REPORT
    driver = Driver(build(source))
    await driver.execute(["base"])
    async with driver.prepare(["base"]).open() as scope:
        await driver.execute(["base"])
        driver.prepare(["report"], within=scope)
        assert refusal(build(source), scope) is None


async def test_a_log_in_config_or_behind_a_lent_value_may_grow():
    source = """
        class Service:
            def __init__(self, lines): self.lines = lines
        def base(seen: list) -> Service: return seen.append(1) or Service(LOG)
        def report(base: Service, seen: list) -> int:
            return base.lines.append(1) or seen.append(1) or 1
    """
    driver = Driver(build(source), config={"seen": []})
    async with driver.prepare(["base"]).open() as scope:
        for _ in range(3):
            assert await driver.prepare(["report"], within=scope).execute()


FILES = """
    def base(path: str) -> str: return open(path).close() or ""
    def report(base: object) -> int: return 1
    def note(base: object, path: str) -> None:
        with open(path, "a") as file: file.write("more")
    @contextlib.contextmanager
    def handle(path: str) -> Iterator[object]: yield path
"""


async def test_a_file_counts_unless_a_run_or_a_held_resource_may_have_written_it(tmp_path):
    module, path = build(FILES), tmp_path / "a.csv"
    driver, inputs = Driver(module), {"path": str(path)}
    path.write_text("1")
    async with driver.prepare(["base", "note"]).open(inputs=inputs) as scope:
        assert refusal(module, scope) is None
    async with driver.prepare(["base", "handle"]).open(inputs=inputs) as scope:
        path.write_text("22")
        assert refusal(module, scope) is None
    async with driver.prepare(["base"]).open(inputs=inputs) as scope:
        await driver.prepare(["note"], within=scope).execute()
        assert refusal(module, scope) is None
        await asyncio.sleep(0.05)  # A file's time is that of the clock's last tick.
        path.write_text("333")
        assert f"file {str(path)!r} changed" in refusal(module, scope)


async def test_an_input_that_is_changed_in_place_makes_stale_what_was_made_from_it():
    module, rows = build("def base(rows: list) -> int: return sum(rows)" + REPORT), [1]
    async with Driver(module).prepare(["base"]).open(inputs={"rows": rows}) as scope:
        rows.append(2)
        assert "'rows', which it was made from" in refusal(module, scope)


@pytest.mark.parametrize("blocks", [0, 10])
async def test_what_counts_is_how_things_stood_when_the_scope_was_opened(blocks):
    module = build("K = 1\ndef base() -> int: return K" + REPORT)
    plan = Driver(module).prepare(["base"])
    for _ in range(blocks):
        async with plan.open():
            pass
    module.K = 2
    async with plan.open() as scope:
        assert refusal(module, scope) is None
        module.K = 1
        assert "global `K` changed" in refusal(module, scope)


async def test_a_run_reads_nothing_and_later_scopes_do_not_read_again_what_is_unchanged():
    source = """
        class Watched:
            def __getstate__(self): reads.append(1)
        W, N = Watched(), 0
        def base() -> int:
            global N
            N += 1
            return id(W)
    """
    reads = collections.deque()
    plan = Driver(build(source, reads=reads)).prepare(["base"])
    await plan.execute()
    assert not reads
    counts = []
    for _ in range(20):
        async with plan.open():
            counts.append(len(reads))
    assert 0 < counts[5] == counts[-1]


async def test_what_was_collected_from_an_overridden_source_is_lent_until_it_is_edited():
    source = """
        from hamilton.htypes import Collect, Parallelizable
        def number() -> Parallelizable[int]: yield 1
        def scaled(number: int) -> int: return number * «2|3»
        def base(scaled: Collect[int]) -> int: return sum(scaled)
        def report(base: object) -> int: return 1
    """
    before, after = versions(source)
    async with Driver(build(before)).open(["base"], overrides={"number": [1, 2]}) as scope:
        assert refusal(build(before), scope) is None
        assert "function `scaled` changed" in refusal(build(after), scope)


async def test_a_plan_that_has_never_lent_still_sees_an_edit_to_an_input_file(tmp_path):
    module, path = build(FILES), tmp_path / "a.csv"
    plan = Driver(module).prepare(["base"])
    for number in range(10):
        path.write_text(str(number))
        scope = await plan.open(inputs={"path": str(path)})
        if number < 9:
            await scope.aclose()
    async with scope:
        assert refusal(module, scope) is None
        await asyncio.sleep(0.05)  # A file's time is that of the clock's last tick.
        path.write_text("edited")
        assert "a.csv" in refusal(module, scope)


async def test_a_log_that_is_never_read_does_not_count_whatever_is_in_it():
    source = "def base() -> int:\n  LOG.append(1)\n  return 1" + REPORT
    async with Driver(build(source)).open(["base"]) as scope:
        newer = build(source)
        newer.LOG += ["some", "lines"]
        assert refusal(newer, scope) is None


async def opened_before(plan, times, **options):
    for _ in range(times):
        async with plan.open(**options):
            pass


DATA = """
    import dataclasses, numpy, types
    @dataclasses.dataclass
    class Box:
        n: int = 1
    class Slotted:
        __slots__ = ("n",)
    D, A, B, S = {"k": [1]}, numpy.ones(3), Box(), Slotted()
    S.n = 1
    def base(given: object) -> object: return D["k"][0], A[0], B.n, S.n, Box.n
"""


@pytest.mark.parametrize("earlier", [0, 1, 10])
@pytest.mark.parametrize("place", ["D['k'][0]", "A[0]", "B.n", "S.n", "Box.n", "X[0].n", "X[1]"])
async def test_every_scope_goes_by_the_data_as_it_stood_when_that_scope_opened(place, earlier):
    module = build(DATA + "    X = [Box(), 1]\n    def report(base: object) -> int: return 1")
    plan, inputs = Driver(module).prepare(["base"]), {"given": module.X}
    await opened_before(plan, earlier, inputs=inputs)
    exec(f"{place} = 2", vars(module))
    async with plan.open(inputs=inputs) as scope:
        assert refusal(module, scope) is None
        exec(f"{place} = 1", vars(module))
        assert "stale" in refusal(module, scope)


async def test_two_open_scopes_of_one_plan_each_have_their_own_past():
    module = build("K = [1]\ndef base() -> int: return K[0]" + REPORT)
    plan = Driver(module).prepare(["base"])
    async with plan.open() as first:
        module.K[0] = 2
        async with plan.open() as second:
            assert refusal(module, second) is None
            assert "global `K` changed" in refusal(module, first)


@pytest.mark.parametrize(
    "edit", ["C.added = 1", "helpers = other", "base.__code__ = (lambda: 5).__code__"]
)
async def test_code_that_was_changed_between_two_scopes_is_not_held_against_the_second(edit):
    helpers, other = build("K = 1"), build("K = 2")
    source = "class C: pass\ndef base() -> object: return C, helpers.K" + REPORT
    module = build(source, helpers=helpers, other=other)
    plan = Driver(module).prepare(["base"])
    await opened_before(plan, 3)
    exec(edit, vars(module))
    async with plan.open() as scope:
        assert refusal(module, scope) is None


async def test_the_class_of_an_input_counts_in_every_scope():
    module = build("class C: k = 1\ndef base(given: object) -> int: return given.k" + REPORT)
    plan = Driver(module).prepare(["base"])
    await opened_before(plan, 3, inputs={"given": module.C()})
    module.C.k = 2
    async with plan.open(inputs={"given": module.C()}) as scope:
        assert refusal(module, scope) is None
        module.C.k = 1
        assert "attribute `C.k` changed" in refusal(module, scope)


async def test_a_nodes_own_code_is_not_disassembled_until_it_must_be_compared():
    module = build("import math\nK = 1\ndef base() -> int: return math.floor(K)" + REPORT)
    driver = Driver(module)
    async with driver.prepare(["base"]).open() as scope:
        driver.prepare(["report"], within=scope)
        assert id(module.base.__code__) not in bytecode._known
        assert refusal(module, scope) is None
        assert id(module.base.__code__) in bytecode._known


@pytest.mark.parametrize("name", SEEN)
def test_a_function_that_was_set_aside_is_read_as_it_was(name):
    """The edit is made in the same module, as by a cell, before the function has been read."""
    before, after = versions(SEEN[name])
    module = build(before)
    node = Node("f", object, (), module.f, "f", module.__name__)
    then = joined(Reader(by_identity=True).node_parts(node), with_files=False)
    recipes = Recipes([node], {}, ())
    exec(compile(textwrap.dedent(after), "cell", "exec"), vars(module))
    root = recipes.root("f")
    assert joined(root.source.reached_from(root), with_files=False) == then


async def test_a_plan_stops_noting_scopes_that_never_lend_and_then_refuses_once(monkeypatch):
    monkeypatch.setattr(baseline.time, "thread_time", itertools.count(0, 60).__next__)
    module = build("def base() -> int: return 1" + REPORT)
    plan, other = (Driver(module).prepare(["base"]) for _ in range(2))
    await opened_before(other, 5)
    async with other.open() as scope:
        assert refusal(module, scope) is None
    await opened_before(plan, 20)
    async with plan.open() as scope:
        assert "Close the scope and open it again" in refusal(module, scope)
    await opened_before(plan, 20)
    async with plan.open() as scope:
        assert refusal(module, scope) is None


@pytest.mark.parametrize(
    "edit",
    [
        "K = 2",
        "D['k'].append(1)",
        "C.k = 2",
        "C.added = 1",
        "C.__bases__ = (B,)",
        "_helper = lambda: 2",
        "_helper.__code__ = (lambda: 2).__code__",
        "_helper.added = 1",
        "base.__code__ = (lambda n=1: 2).__code__",
        "base.__defaults__ = (2,)",
        "base.__annotations__['return'] = C",
        "len = max",
        "FILE.write_text('edited')",
    ],
)
async def test_the_driver_that_opened_the_scope_sees_every_edit_too(edit, tmp_path):
    source = """
        class A: pass
        class B: pass
        class C(A): k = 1
        K, D = 1, {'k': []}
        def _helper(): return 1
        def base(n: int = 1) -> object: return K, len(D), C, _helper(), FILE
        def report(base: object) -> int: return 1
    """
    module = build(source, FILE=tmp_path / "a")
    driver = Driver(module)
    async with driver.prepare(["base"]).open() as scope:
        driver.prepare(["report"], within=scope)
        exec(edit, vars(module))
        with pytest.raises(ValueError, match="'base' cannot be borrowed"):
            driver.prepare(["report"], within=scope)
