"""A workspace keeps each node's result for each item of a fan-out."""

import pytest

from tests.workspace.editing import Flow

WORDS = """
@execution(concurrency=1)
def word(text: str) -> Parallelizable[str]:
    note("source")
    yield from text.split()
def loud(word: str) -> str:
    note(f"loud {word}")
    return word.upper()
def marked(loud: str) -> str:
    note(f"marked {loud}")
    assert loud != getattr(outside(), "broken", None)
    return loud + "!"
def joined(marked: Collect[str]) -> str:
    note("joined")
    return " ".join(marked)
"""


@pytest.fixture
async def words():
    flow = Flow(WORDS)
    ws = flow.workspace({"text": "a b c"})
    yield flow, ws
    await ws.abort()


async def test_an_edit_in_the_body_redoes_only_that_node(words):
    flow, ws = words
    await ws.execute(["joined"])
    flow.noted()
    assert await ws.execute(["joined"]) == {"joined": "A! B! C!"}
    assert flow.noted() == []
    flow.edit('"!"', '"?"')
    assert await ws.execute(["joined"]) == {"joined": "A? B? C?"}
    assert flow.noted() == ["source", "marked A", "marked B", "marked C", "joined"]
    assert ws["marked"] == ["A?", "B?", "C?"]


async def test_an_edit_of_the_collector_reads_no_source(words):
    flow, ws = words
    await ws.execute(["joined"])
    flow.noted()
    flow.edit('" ".join(marked)', '"".join(marked.pop() for _ in range(3))')
    assert await ws.execute(["joined"]) == {"joined": "C!B!A!"}
    flow.edit("range(3)", "range(2)")
    assert await ws.execute(["joined"]) == {"joined": "C!B!"}
    assert flow.noted() == ["joined", "joined"]


async def test_items_are_matched_by_position_and_content(words):
    flow, ws = words
    await ws.execute(["joined"])
    flow.noted()
    assert await ws.execute(["joined"], inputs={"text": "a x c d"}) == {"joined": "A! X! C! D!"}
    assert flow.noted() == ["source", "loud x", "marked X", "loud d", "marked D", "joined"]
    assert await ws.execute(["joined"], inputs={"text": ""}) == {"joined": ""}


async def test_after_a_failure_only_the_failed_and_the_rest_are_redone(words):
    flow, ws = words
    flow.outside.broken = "B"
    with pytest.raises(ExceptionGroup):
        await ws.execute(["joined"])
    flow.noted()
    flow.outside.broken = None
    assert await ws.execute(["joined"]) == {"joined": "A! B! C!"}
    assert flow.noted() == ["source", "marked B", "loud c", "marked C", "joined"]


async def test_refresh_forgets_every_item(words):
    flow, ws = words
    await ws.execute(["joined"])
    flow.noted()
    await ws.refresh("marked")
    await ws.execute(["joined"])
    assert flow.noted() == ["source", "marked A", "marked B", "marked C", "joined"]


async def test_an_item_that_the_collector_changed_is_made_again():
    flow = Flow("""
        def n() -> Parallelizable[int]: yield from (1, 2)
        def box(n: int) -> list[int]:
            note(n)
            return [n]
        def total(box: Collect[list[int]]) -> int: return box[0].pop()
        """)
    async with flow.workspace() as ws:
        await ws.execute(["total"])
        flow.edit("pop()", "pop() + 10")
        assert await ws.execute(["total"]) == {"total": 11}
        assert flow.noted() == [1, 2, 1]


async def test_an_items_resource_is_acquired_only_for_work_and_a_rollback_undoes_that_work():
    flow = Flow("""
        @execution(concurrency=1)
        def n() -> Parallelizable[int]: yield from (1, 2)
        @contextmanager
        def txn(n: int) -> Iterator[list]:
            note(f"begin {n}")
            yield (pending := [])
            outside().rows += pending
        def written(txn: list, n: int) -> int:
            txn.append(n)
            return n
        def label(written: int) -> str:
            assert written != outside().broken
            return f"row {written}"
        def labels(label: Collect[str]) -> list[str]: return label
        """)
    flow.outside.rows, flow.outside.broken = [], 2
    async with flow.workspace() as ws:
        with pytest.raises(ExceptionGroup):
            await ws.execute(["labels"])
        flow.outside.broken = None
        await ws.execute(["labels"])
        flow.edit("row {", "line {")
        assert await ws.execute(["labels"]) == {"labels": ["line 1", "line 2"]}
    assert flow.noted() == ["begin 1", "begin 2", "begin 2"]
    assert flow.outside.rows == [1, 2]


async def test_a_path_into_an_items_folder_is_not_handed_on_once_that_is_gone():
    flow = Flow("""
        import tempfile
        def n() -> Parallelizable[int]: yield 7
        @contextmanager
        def folder(n: int) -> Iterator[Path]:
            with tempfile.TemporaryDirectory() as name: yield Path(name)
        def file(folder: Path, n: int) -> Path:
            (folder / "n").write_text(str(n))
            return folder / "n"
        def text(file: Path) -> str: return file.read_text()
        def texts(text: Collect[str]) -> list[str]: return text
        """)
    async with flow.workspace() as ws:
        await ws.execute(["texts"])
        flow.edit("read_text()", "read_text() * 2")
        assert await ws.execute(["texts"]) == {"texts": ["77"]}


async def test_nested_fan_outs():
    flow = Flow("""
        def line(text: str) -> Parallelizable[str]: yield from text.split(",")
        def word(line: str) -> Parallelizable[str]: yield from line.split()
        def size(word: str) -> int:
            note(word)
            return len(word)
        def width(size: Collect[int]) -> int: return sum(size)
        def widths(width: Collect[int]) -> list[int]: return width
        """)
    async with flow.workspace({"text": "a bb,ccc"}) as ws:
        assert await ws.execute(["widths"]) == {"widths": [3, 3]}
        flow.noted()
        assert await ws.execute(["widths"], inputs={"text": "a dddd,ccc"}) == {"widths": [5, 3]}
        flow.edit("sum(size)", "max(size)")
        assert await ws.execute(["widths"]) == {"widths": [4, 3]}
        assert flow.noted() == ["dddd"]


async def test_an_item_that_names_a_file_counts_by_that_file(tmp_path):
    flow = Flow("""
    def file(folder: str) -> Parallelizable[str]:
        yield from sorted(map(str, Path(folder).iterdir()))
    def text(file: str) -> str:
        note(Path(file).name)
        return Path(file).read_text()
    def texts(text: Collect[str]) -> list:
        return text
    """)
    for name in "ab":
        (tmp_path / name).write_text(name)
    async with flow.workspace({"folder": str(tmp_path)}) as ws:
        assert await ws.execute(["texts"]) == {"texts": ["a", "b"]}
        flow.noted()
        (tmp_path / "b").write_text("edited")
        assert await ws.execute(["texts"]) == {"texts": ["a", "edited"]}
        assert flow.noted() == ["b"]
