"""No ordinary change is missed, and each miss names its cause."""

import asyncio
import os
import sys
from pathlib import Path

import pandas as pd
import pytest

from sdax_hamilton import Cache, Driver
from sdax_hamilton._fingerprint import Reader, installed
from sdax_hamilton.testing import check_cleanup, faked
from tests.cache.helpers import finished, flow, reasons, result, script
from tests.flows import until

CODE = """
import enum, functools, re
FACTOR = 2
SETTINGS = {"tone": ["dry"]}
PATTERN = re.compile("a+")

class Unit(enum.Enum):
    GRAM = 1

class Base:
    def shout(self):
        return "base"

@dataclass
class Report(Base):
    title: str = "draft"

def _deep():
    return "deep"

@functools.lru_cache
def _clean(text):
    return text.strip() + _deep()

def _adder(amount):
    def _add(n):
        return n + amount

    return _add

_add = _adder(10)

@cached
def answer(x: int, suffix: str = "!") -> str:
    parts = _clean(" a "), x * FACTOR, SETTINGS["tone"], Report().shout(), Report().title
    return f"{parts} {Unit.GRAM.value} {_add(1)} {PATTERN.pattern}{suffix} body"
"""


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("body", "edited", "function `answer` changed"),
        ("strip()", "lstrip()", "helper `_clean` changed"),
        ('"deep"', '"deeper"', "helper `_deep` changed"),
        ("FACTOR = 2", "FACTOR = 2.0", "global `FACTOR` changed"),
        ("dry", "warm", "global `SETTINGS` changed"),
        ("a+", "a*", "global `PATTERN` changed"),
        ('"base"', '"BASE"', "method `Base.shout` changed"),
        ("draft", "final", "Report"),
        ("GRAM = 1", "GRAM = 1000", "Unit.GRAM"),
        ("_adder(10)", "_adder(20)", "`amount` changed"),
        ('"!"', '"?"', "`suffix`"),
    ],
)
async def test_an_edit_to_the_code_is_a_miss_that_names_it(old, new, reason):
    assert await reasons(CODE, "answer", x=1) == ["nothing was stored for it"]
    edited = CODE.replace(old, new)
    (given,) = await reasons(edited, "answer", x=1)
    assert reason in given
    for source in (CODE, edited):
        assert await reasons(source, "answer", x=1) == []
        assert await result(source, "answer", x=1) == flow(source).answer(1)


@pytest.mark.parametrize(
    "change",
    [
        "FACTOR = 3",
        "SETTINGS['tone'].append('warm')",
        "Base.shout = lambda self: 'patched'",
        "Report.shout = lambda self: 'overridden'",
        "Report.__bases__ = (type('Other', (), {'shout': lambda self: 'other'}),)",
        "def _clean(text): return 'redefined'",
        "_add.__closure__[0].cell_contents = 5",
        "_add.__code__ = (lambda amount: lambda n: n - amount)(0).__code__",
        "answer.__defaults__ = ('?',)",
    ],
)
async def test_a_change_under_a_plan_that_has_run_is_seen(change):
    module = flow(CODE)
    plan = Driver(module).prepare(["answer"])
    for _ in range(3):
        before = await plan.execute(inputs={"x": 1})
    exec(change, vars(module))
    assert before != await plan.execute(inputs={"x": 1}) == {"answer": module.answer(1)}


SHOW = """
@cached
def shown(value: object) -> str:
    return repr(value) + str(getattr(value, "dtypes", ""))
"""
FRAME = pd.DataFrame({"a": [1, 2], "b": [3, 4]})


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (1, "1"),
        (1, True),
        (0.0, -0.0),
        ([1], (1,)),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
        (FRAME, FRAME.rename(columns={"a": "c"})),
        (FRAME, FRAME.astype("int32")),
        (FRAME, FRAME.set_axis([5, 6])),
        (FRAME.to_numpy(), FRAME.to_numpy().reshape(1, 4)),
    ],
)
async def test_values_that_are_nearly_equal_are_told_apart(one, other):
    await result(SHOW, "shown", value=one)
    assert await reasons(SHOW, "shown", value=other) == ["argument `value` changed"]
    assert await reasons(SHOW, "shown", value=one) == []


FILES = """
import glob

@cached
def by_input(name: str) -> str:
    return open(name).read()

@cached
def path(name: str) -> Path:
    return Path(name)

@cached
def by_path(path: Path) -> str:
    return path.read_text()

@cached
def computed(stem: str) -> str:
    return f"{stem}.txt"

@cached
def by_computed(computed: str) -> str:
    return open(computed).read()

def listed() -> list[str]:
    return sorted(glob.glob("*.txt"))

@cached
def by_list(listed: list[str]) -> str:
    return open(listed[0]).read()

def each(listed: list[str]) -> Parallelizable[str]:
    yield from listed

@cached
def text(each: str) -> str:
    return open(each).read()

def by_item(text: Collect[str]) -> str:
    return text[0]

def record() -> dict:
    return {"id": 1, "file": "notes.txt"}

@cached
def by_record(record: dict) -> str:
    return open(record["file"]).read()
"""


@pytest.mark.parametrize(
    "output", ["by_input", "by_path", "by_computed", "by_list", "by_item", "by_record"]
)
async def test_a_file_that_an_argument_names_counts(output):
    inputs = {"name": "notes.txt", "stem": "notes"}
    for content in ("one", "one", "three"):
        if not Path("notes.txt").exists() or Path("notes.txt").read_text() != content:
            Path("notes.txt").write_text(content)
        assert await Driver(flow(FILES)).execute([output], inputs=inputs) == {output: content}


async def test_a_cache_inside_a_folder_that_is_an_input_does_not_change_it():
    source = "@cached\ndef count(folder: Path) -> int:\n    return 1"
    options = {"driver": {"cache": "kept"}, "folder": Path()}
    Path("kept").mkdir(0o700)
    await result(source, "count", **options)
    assert await reasons(source, "count", **options) == []


@pytest.mark.parametrize("kind", ["Path", "str"])
async def test_a_result_that_names_a_file_is_used_only_while_the_file_is_its_own(kind):
    source = f"""
    @cached
    def chart(title: str) -> {kind}:
        Path("chart.svg").write_text(title)
        return {kind}("chart.svg")
    """
    for title in ("one", "three"):
        await result(source, "chart", title=title)
    assert await reasons(source, "chart", title="three") == []
    assert await reasons(source, "chart", title="one") == ["a file that it wrote has changed"]
    os.remove("chart.svg")
    assert await reasons(source, "chart", title="one") == ["a file that its result names is gone"]
    assert Path("chart.svg").read_text() == "one"


async def test_a_path_to_nothing_is_a_miss():
    await result(FILES, "path", name="nowhere")
    assert len(await reasons(FILES, "path", name="nowhere")) == 1


RESOURCES = """
import sqlite3
from sdax_hamilton import Acquisition, shutdown
from hamilton.function_modifiers import extract_fields

def location(stem: str) -> Path:
    return Path(os.environ.get("DB_PREFIX", "") + stem + ".db")

@contextlib.contextmanager
def db(location: Path) -> Iterator[sqlite3.Connection]:
    with contextlib.closing(sqlite3.connect(location)) as connection:
        connection.execute("CREATE TABLE IF NOT EXISTS visits (n)")
        connection.execute("INSERT INTO visits VALUES (1)")
        connection.commit()
        yield connection

@extract_fields({"cursor": sqlite3.Cursor})
def tools(db: sqlite3.Connection) -> dict:
    return {"cursor": db.cursor()}

@shutdown(of=tools)
def close_tools(acquired: Acquisition[dict]) -> None:
    acquired.value["cursor"].close()

class Repository:
    def __init__(self, db):
        self.execute, self.db = None, db

def repository(db: sqlite3.Connection) -> Repository:
    return Repository(db)

def _file(db):
    return Path(db.execute("PRAGMA database_list").fetchone()[2]).stem

@cached
def direct(db: sqlite3.Connection) -> str:
    return _file(db)

@cached
def through_part(cursor: sqlite3.Cursor) -> str:
    return _file(cursor)

@cached
def through_wrapper(repository: Repository) -> str:
    return _file(repository.db)

def item() -> Parallelizable[int]:
    yield 1

@cached
def for_item(db: sqlite3.Connection, item: int) -> str:
    return _file(db)

def through_item(for_item: Collect[str]) -> str:
    return for_item[0]
"""


@pytest.mark.parametrize("output", ["direct", "through_part", "through_wrapper", "through_item"])
async def test_a_resource_counts_by_what_it_was_made_from(output, monkeypatch):
    assert await result(RESOURCES, output, stem="a") == "a"
    assert await reasons(RESOURCES, output, stem="a") == []
    assert await result(RESOURCES, output, stem="b") == "b"
    monkeypatch.setenv("DB_PREFIX", "staging-")
    assert await result(RESOURCES, output, stem="b") == "staging-b"
    edited = RESOURCES.replace("connect(location)", "connect('other.db')")
    assert await result(edited, output, stem="b") == "other"


async def test_a_borrowed_resource_counts_as_it_would_if_it_were_the_plans_own():
    driver = Driver(flow(RESOURCES))
    for stem in "ab":
        async with driver.open(["db"], inputs={"stem": stem}) as scope:
            assert await driver.execute(["direct"], within=scope) == {"direct": stem}
        assert await reasons(RESOURCES, "direct", stem=stem) == []
    assert await reasons(RESOURCES, "direct", stem="c") == ["what `db` is made from changed"]


async def test_a_borrowed_resource_counts_by_what_it_was_made_from_then():
    module = flow("""
    MODEL = "small"

    @contextlib.contextmanager
    def client(settings: dict) -> Iterator[list]:
        yield [MODEL, settings["tone"]]

    @cached
    def answer(client: list) -> str:
        return " ".join(client)
    """)
    driver, settings = Driver(module), {"tone": "dry"}
    async with driver.open(["client"], inputs={"settings": settings}) as scope:
        plan = driver.prepare(["answer"], within=scope)
        module.MODEL, settings["tone"] = "large", "warm"
        assert await plan.execute() == {"answer": "small dry"}
    assert await result(module, "answer", settings=settings) == "large warm"


@pytest.mark.parametrize(
    "rows",
    [
        "-> Iterator[tuple]:\n    yield from db.execute(query)",
        "-> sqlite3.Cursor:\n    return db.execute(query)",
    ],
)
async def test_a_stream_or_a_cursor_does_not_count_as_its_resource(rows):
    source = f"""{RESOURCES}
def rows(db: sqlite3.Connection, query: str) {rows}

@cached
def listed(rows: Iterator) -> list:
    return list(rows)
"""
    with pytest.raises(ExceptionGroup) as caught:
        await result(source, "listed", stem="a", query="VALUES (1)")
    assert caught.group_contains(TypeError, match="argument `rows` cannot be fingerprinted")


async def test_an_unmarked_node_that_writes_through_a_wrapper_always_runs():
    source = f"""{RESOURCES}
def saved(repository: Repository) -> int:
    repository.db.execute("INSERT INTO visits VALUES (2)")
    repository.db.commit()
    return repository.db.execute("SELECT count(*) FROM visits WHERE n = 2").fetchone()[0]
"""
    driver = {"cache": Cache("results", everything=True)}
    assert [await result(source, "saved", driver=driver, stem="a") for _ in range(2)] == [1, 2]


async def test_a_resource_of_an_item_counts_by_its_item():
    source = """
    def item() -> Parallelizable[int]:
        yield from range(3)

    @contextlib.contextmanager
    def own(item: int) -> Iterator[list]:
        yield [item]

    @cached
    def content(own: list) -> int:
        return own[0]

    def contents(content: Collect[int]) -> list:
        return content
    """
    assert await result(source, "contents") == await result(source, "contents") == [0, 1, 2]


UNREADABLE = """
import socket
SOCKET = socket.socket()
SOCKET.close()

@cached
def asks(client: object, question: str) -> str:
    return question

@cached
def peeks() -> int:
    return SOCKET.fileno()
"""


@pytest.mark.parametrize(
    ("output", "name", "path"),
    [("asks", "client", r"argument `client`\['pool'\]"), ("peeks", "SOCKET", "global `SOCKET`")],
)
async def test_what_cannot_be_fingerprinted_is_an_error_until_it_is_ignored(output, name, path):
    module = flow(UNREADABLE)
    inputs = {"client": {"pool": module.SOCKET}, "question": "why"} if output == "asks" else {}
    with pytest.raises(ExceptionGroup) as raised:
        await result(module, output, **inputs)
    assert raised.group_contains(TypeError, match=f"'{output}' is cached, but {path}.*ignore=")
    source = UNREADABLE.replace("@cached", f"@cached(ignore={name!r})")
    await result(source, output, **inputs)
    assert await reasons(source, output, **inputs) == []


async def test_an_unmarked_node_that_cannot_be_fingerprinted_just_runs(caplog):
    source = UNREADABLE.replace("@cached", "")
    assert await result(source, "peeks", driver={"cache": Cache(everything=True)}) == -1
    assert "global `SOCKET` cannot be fingerprinted" in caplog.text


async def test_ignoring_one_parameter_is_not_taken_for_ignoring_another():
    source = "@cached(ignore='a')\ndef pair(a: int, b: int) -> tuple:\n    return a, b"
    assert await result(source, "pair", a=1, b=2) == await result(source, "pair", a=5, b=2)
    assert await result(source.replace("'a'", "'b'"), "pair", a=2, b=7) == (2, 7)


async def test_ignore_names_a_parameter_whatever_is_bound_to_it():
    source = """
    from hamilton.function_modifiers import inject, source

    @cached(ignore="client")
    @inject(client=source("token"), text=source("client"))
    def echo(client: str, text: str) -> str:
        return text
    """
    await result(source, "echo", token="one", client="hello")
    assert await reasons(source, "echo", token="two", client="hello") == []
    assert await result(source, "echo", token="two", client="goodbye") == "goodbye"


async def test_another_version_of_a_library_is_a_miss_unless_ignored_even_afterwards(monkeypatch):
    source = "import numpy as np\n@cached\ndef mean() -> float:\n    return float(np.mean([1]))"
    monkeypatch.setattr(installed, "_version", lambda library: "1.0")
    await result(source, "mean")
    monkeypatch.setattr(installed, "_version", lambda library: "2.0")
    assert await reasons(source.replace("@cached", "@cached(ignore='numpy')"), "mean") == []
    assert await reasons(source, "mean") == ["library `numpy` changed from 1.0 to 2.0"]


async def test_a_result_is_of_the_class_as_it_is_now_wherever_that_lives():
    source = """
@dataclass
class Point:
    x: int

@cached
def point() -> Point:
    print("called")
    return Point(1)
"""
    finished(script(source + "Driver(point).execute_sync(['point'])"))
    module = flow(source)
    assert await reasons(module, "point") == []
    assert await result(module, "point") == module.Point(1)


async def test_a_class_that_only_the_result_reaches_counts_too(monkeypatch):
    source = """
    @cached
    def model() -> object:
        return __import__("sys").modules["plugin"].Model()

    @cached
    def score(model: object) -> int:
        return model.score()
    """
    for number in (1, 2):
        plugin = type(sys)("plugin")
        exec(f"class Model:\n    def score(self): return {number}", vars(plugin))
        monkeypatch.setitem(sys.modules, "plugin", plugin)
        assert await result(source, "score") == number
        assert await reasons(source, "score") == []


async def test_a_node_may_change_its_argument_and_what_follows_may_change_its_result():
    source = """
    @cached
    def grown(items: list) -> list:
        items.append(len(items))
        return items

    def spoiled(grown: list) -> list:
        grown.append("spoiled")
        return grown

    @cached
    def length(grown: list, spoiled: list) -> int:
        return len(grown)
    """
    for _ in range(2):
        assert await result(source, "length", items=[0]) == 3
    assert await result(source, "grown", items=[0]) == [0, 1]
    assert await result(source, "grown", items=[0, 1]) == [0, 1, 2]


async def test_a_result_is_not_stored_if_its_argument_changed_under_the_call(caplog):
    source = """
    @cached
    async def page(request: dict) -> int:
        await asyncio.sleep(0.01)
        return request["page"]
    """
    request = {"page": 1}
    call = asyncio.create_task(result(source, "page", request=request))
    while not any(task.get_name() == "call of page" for task in asyncio.all_tasks()):
        await asyncio.sleep(0)
    request["page"] = 2
    assert await call == 2
    assert "argument `request` changed while the call was under way" in caplog.text
    assert await result(source, "page", request={"page": 1}) == 1


async def test_the_items_of_a_fan_out_blame_what_they_share_first():
    source = """
    def item(count: int) -> Parallelizable[int]:
        yield from range(count)

    @cached
    def label(item: int, model: str) -> str:
        return f"{model} {item}"

    def labels(label: Collect[str]) -> list:
        return label
    """
    await result(source, "labels", count=2, model="small")
    assert await reasons(source, "labels", count=3, model="small") == [
        "argument `item` changed or is new"
    ]
    assert await reasons(source, "labels", count=2, model="big") == ["argument `model` changed"] * 2


async def test_what_is_made_from_a_fake_is_neither_stored_nor_looked_up():
    import sqlite3
    from contextlib import closing

    assert await result(RESOURCES, "through_wrapper", stem="real") == "real"
    with closing(sqlite3.connect("fake.db")) as fake:
        driver = faked(Driver(flow(RESOURCES)), db=fake)
        assert await driver.execute(["through_wrapper"]) == {"through_wrapper": "fake"}
    assert Cache().summary()["through_wrapper"].entries == 1


async def test_a_drill_breaks_a_cached_node_and_pays_for_it_only_once(calls):
    source = """
    @contextlib.contextmanager
    def held() -> Iterator[int]:
        try:
            yield 1
        except BaseException as error:
            LOG.append(str(error))
            raise

    @cached(ignore="LOG")
    def paid(held: int) -> int:
        print("paid")
        return held

    def after(paid: int) -> int:
        return paid
    """
    module = flow(source)
    await result(module, "after")
    assert (await check_cleanup(Driver(module).prepare(["after"]))).ok
    assert "A drill's failure, in node 'paid'." in module.LOG
    assert calls() == ["paid"]


async def test_a_drill_finds_what_a_cached_node_leaves_behind():
    source = """
    import tempfile
    @cached
    def fetched() -> int: return len(tempfile.mkdtemp()) * 0
    def shown(fetched: int) -> str: return str(fetched)
    """
    plan = Driver(flow(source)).prepare(["shown"])
    report = await check_cleanup(plan)
    assert {(each.problem, each.node) for each in report.findings} == {("left behind", "fetched")}
    assert "fetched" in (await check_cleanup(plan)).never_ran


@pytest.mark.parametrize(
    ("name", "hint"),
    [("tokn", "token"), ("modl", "model"), ("token", None), ("models", None), ("numpy", None)],
)
def test_a_misspelt_name_in_ignore_is_warned_of(name, hint, recwarn):
    source = f"""
    models = []
    @contextlib.contextmanager
    def client(token: str) -> Iterator[int]: yield 1
    @cached(ignore={name!r})
    def paid(client: int, model: str) -> int: return 1
    """
    Driver(flow(source)).prepare(["paid"])
    expected = [f"'paid' ignores {name!r}, which is no parameter. Did you mean {hint!r}?"]
    assert [str(each.message) for each in recwarn] == (expected if hint else [])


CONSTANTS = """
import math, re
from math import sqrt
LIMIT = (1, "a")
WORD = re.compile("a+")

def _inner(n, step=1):
    return n + step

def _scaled(by):
    def _scale(n):
        return n * by

    return _scale

_scale = _scaled(2)

@cached
def answer(x: int, name: str = "notes.txt") -> list[object]:
    text = open(name).read() if os.path.exists(name) else None
    size = len(WORD.pattern), getattr(_inner, "note", None), os.environ.get("SOME_SETTING")
    return [_inner(x), _scale(x), LIMIT, sqrt(x), math.floor(x), text, size]
"""


@pytest.mark.parametrize(
    "change",
    [
        "LIMIT = (1.0, 'a')",
        "WORD = re.compile('aa+')",
        "sqrt = math.exp",
        "len = repr",
        "_inner.__defaults__ = (2,)",
        "_inner.__code__ = (lambda n, step: n - step).__code__",
        "_inner.note = 'new'",
        "_scale.__closure__[0].cell_contents = 3",
        "def _inner(n): return 0",
        "Path('notes.txt').write_text('new')",
        "PATCH.setenv('SOME_SETTING', 'new')",
    ],
)
async def test_a_plan_that_remembers_immutable_code_still_sees_each_change(change, monkeypatch):
    module = flow(CONSTANTS, PATCH=monkeypatch)
    plan = Driver(module).prepare(["answer"])
    before = await plan.execute(inputs={"x": 4})
    with monkeypatch.context() as patch:
        patch.delattr(Reader, "node_parts")  # So the code cannot be read again.
        assert await plan.execute(inputs={"x": 4}) == before
    exec(change, vars(module))
    after = await plan.execute(inputs={"x": 4})
    assert repr(before) != repr(after) == repr({"answer": module.answer(4)})


@pytest.mark.parametrize(
    ("setting", "getting"),
    [
        ("global CURRENT; CURRENT = item", "CURRENT"),
        ("os.environ['CURRENT_ITEM'] = str(item)", "int(os.environ['CURRENT_ITEM'])"),
        ("VARIABLE.set(item)", "VARIABLE.get()"),
    ],
)
async def test_a_name_that_gets_another_value_during_a_run_is_seen(setting, getting, monkeypatch):
    source = f"""
    import contextvars
    CURRENT, VARIABLE = None, contextvars.ContextVar("variable")

    def item() -> Parallelizable[int]:
        yield from range(3)

    def chosen(item: int) -> None:
        {setting}

    @cached
    def seen(chosen: None) -> int:
        return {getting}

    def all_seen(seen: Collect[int]) -> list:
        return seen
    """
    monkeypatch.setenv("CURRENT_ITEM", "")
    assert await result(source, "all_seen") == [0, 1, 2]
    assert await reasons(source, "all_seen") == []


async def test_a_nodes_own_counter_is_read_once_so_that_a_restart_hits():
    source = """
    CALLS = 0

    def item() -> Parallelizable[int]:
        yield from range(3)

    @cached
    async def counted(item: int) -> int:
        global CALLS
        CALLS += 1
        return item

    def total(counted: Collect[int]) -> int:
        return sum(counted)
    """
    await result(source, "total")
    assert await reasons(source, "total") == []


async def test_a_result_is_not_stored_if_a_cell_edits_its_code_under_the_call(caplog):
    source = """
    PROMPT = "old"

    @cached(ignore="GO")
    async def answer() -> str:
        await GO.wait()
        return PROMPT
    """
    module = flow(source, GO=asyncio.Event())
    call = asyncio.create_task(result(module, "answer"))
    await until(lambda: any(task.get_name() == "call of answer" for task in asyncio.all_tasks()))
    module.PROMPT = "new"
    module.GO.set()
    assert await call == "new"
    assert "global `PROMPT` changed while the call was under way" in caplog.text
    module.PROMPT = "old"
    assert await result(module, "answer") == "old"


async def test_caching_everything_keeps_a_change_that_one_node_makes_for_another():
    source = """
    def marked(rows: list) -> int:
        rows.append("mark")
        return 1

    def shown(rows: list, marked: int) -> str:
        return repr(rows)
    """
    for _ in range(2):
        shown = await result(source, "shown", driver={"cache": Cache(everything=True)}, rows=[])
        assert shown == "['mark']"


async def test_a_sentinel_is_not_replaced_by_a_copy():
    source = """
    NOTHING = object()

    @cached
    def found() -> list:
        return [NOTHING]

    def is_nothing(found: list) -> bool:
        return found[0] is NOTHING
    """
    assert await result(source, "is_nothing") and await result(source, "is_nothing")


async def test_a_global_that_one_node_changes_in_place_is_read_again_for_the_next():
    source = """
    SETTINGS, CALLS = {"tone": "plain"}, []

    @cached
    def before() -> str:
        CALLS.append("before")
        return SETTINGS["tone"]

    def chosen(before: str, tone: str) -> None:
        SETTINGS["tone"] = tone

    @cached
    def after(chosen: None) -> str:
        return SETTINGS["tone"]

    @cached
    def logged(before: str) -> str:
        CALLS.append("logged")
        return before
    """
    assert [await result(source, "after", tone=tone) for tone in ("dry", "warm")] == ["dry", "warm"]
    Cache().clear()
    await result(source, "logged")
    assert await reasons(source, "logged") == []
