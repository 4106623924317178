"""Large data is not read again and again, and yet a change to it is never missed."""

import pytest

from sdax_hamilton import Driver
from sdax_hamilton._fingerprint import Reader
from sdax_hamilton._fingerprint.parts import Parts
from tests.cache.helpers import flow, result

FAN_OUT = """
    {source}
    {between}
    @cached
    {kind} seen(item: int, table: list{after}) -> int:
        print("seen")
        return {seen}
    def out(seen: Collect[int]) -> list: return list(seen)
"""


def fan_out(**parts):
    source = "def item() -> Parallelizable[int]: yield from [0, 0, 0]"
    usual = {"source": source, "between": "", "kind": "def", "after": "", "seen": "len(table)"}
    return flow(FAN_OUT.format(**usual | parts))


@pytest.fixture
def looks(monkeypatch):
    """The names of the reader's methods that were given a list."""
    made = []

    def count(name, method):
        def counted(self, value, *arguments, **options):
            made.extend([name] * (type(value) is list))
            return method(self, value, *arguments, **options)

        monkeypatch.setattr(Reader, name, counted)

    count("value", Reader.value)
    count("checksum", Reader.checksum)
    return made


@pytest.mark.parametrize("kind", ["def", "async def"])
async def test_items_read_what_they_share_once_and_then_only_check_it(kind, looks):
    source = "def item(ids: tuple) -> Parallelizable[int]: yield from ids"
    module, inputs = fan_out(source=source, kind=kind), {"ids": tuple(range(20)), "table": [1]}
    assert await result(module, "out", **inputs) == [1] * 20
    assert looks.count("value") == 1
    looks.clear()
    assert await result(module, "out", **inputs) == [1] * 20
    assert sorted(looks) == ["checksum"] * 20 + ["value"]


@pytest.mark.parametrize(
    "parts",
    [
        {"seen": "table.append(1) or len(table)"},
        {
            "source": "def item(table: list) -> Parallelizable[int]:\n"
            "        for _ in range(3): yield table.append(1) or 0"
        },
        {
            "between": "def grown(item: int, table: list) -> None: table.append(1)",
            "after": ", grown: None",
        },
        {
            "between": "def box(table: list) -> dict: return {'it': table}\n"
            "    def grown(item: int, box: dict) -> None: box['it'].append(1)",
            "after": ", grown: None",
        },
    ],
    ids=["the node itself", "the source", "another node", "another node, by another way"],
)
async def test_a_change_to_what_the_items_share_is_seen_whoever_makes_it(parts):
    assert await result(fan_out(**parts), "out", table=[]) == [1, 2, 3]
    if "seen" not in parts:  # A hit leaves undone what the node does to its argument.
        assert await result(fan_out(**parts), "out", table=[]) == [1, 2, 3]


async def test_so_is_one_that_is_made_through_a_global():
    source = """
        def table() -> list: return TABLE
        def item() -> Parallelizable[int]:
            TABLE.clear()
            for _ in range(3): yield TABLE.append(1) or 0
    """
    module = fan_out(source=source.strip().replace("\n    ", "\n"))
    module.TABLE = []
    assert [await result(module, "out") for _ in range(2)] == [[1, 2, 3]] * 2


async def test_a_miss_after_a_hit_is_stored_under_what_the_call_was_given():
    source = """
        def item(ids: tuple) -> Parallelizable[int]:
            for each in ids:
                yield each
                TABLE.append(1)
    """
    module = fan_out(source=source.strip().replace("\n    ", "\n"))
    for ids, expected in [((0,), [0]), ((0, 1), [0, 1]), ((1,), [0])]:
        module.TABLE = []
        assert await result(module, "out", ids=ids, table=module.TABLE) == expected


async def test_a_file_that_the_shared_value_names_is_looked_at_for_each_item():
    source = """
        def item() -> Parallelizable[int]:
            for size in (1, 2, 3): yield Path("a.txt").write_text("x" * size) * 0
    """
    module = fan_out(
        source=source.strip().replace("\n    ", "\n"), seen="os.path.getsize(table[0])"
    )
    assert await result(module, "out", table=["a.txt"]) == [1, 2, 3]


REACHED = """
    import enum, numpy, pydantic
    class Model(pydantic.BaseModel):
        n: int = 1
    class Kind(enum.Enum):
        A = 1
    @dataclass
    class Box:
        n: int = 1
        table = {"n": 1}
    class Outside:
        def __getstate__(self): return os.environ.get(str("OUTSIDE"))
    D, A, B, M, O = {"k": [1]}, numpy.ones(2), Box(), Model(), Outside()
    def _all(): return D["k"][0] + A[0] + B.n + M.n + Box.n + Box.table["n"] + Kind.A.value
    @cached
    def first() -> float: return _all() + int(O.__getstate__() or 0)
    def edited(first: float, edit: object) -> None: edit()
    @cached
    def second(edited: None) -> float: return _all()
"""
PLACES = ["D['k'][0]", "A[0]", "B.n", "M.n", "Box.n", "Box.table['n']"]


async def test_later_runs_do_not_read_again_the_classes_and_globals_that_are_unchanged(monkeypatch):
    plan = Driver(flow(REACHED)).prepare(["first"])
    for _ in range(2):
        await plan.execute()
    monkeypatch.setattr(Parts, "read", None)
    assert await plan.execute() == {"first": 7}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("earlier", [0, 3])
async def test_a_change_in_place_is_seen_between_runs_and_between_nodes(place, earlier):
    module = flow(REACHED)
    plan = Driver(module).prepare(["first", "second"])

    async def run(edit="pass"):
        return list(
            (await plan.execute(inputs={"edit": lambda: exec(edit, vars(module))})).values()
        )

    for _ in range(earlier):
        assert await run() == [7, 7]
    assert await run(f"{place} = 2") == [7, 8]
    assert await run(f"{place} = 3") == [8, 9]
    assert await run(f"{place} = 1") == [9, 7]


async def test_an_object_is_asked_for_its_state_in_each_run(monkeypatch):
    plan = Driver(flow(REACHED)).prepare(["first"])
    for number in (0, 0, 0, 5):
        monkeypatch.setenv("OUTSIDE", str(number))
        assert await plan.execute() == {"first": 7 + number}
