"""What is known of an error that a collector takes in place of a value."""

import asyncio
import pickle

import pytest

from sdax_hamilton import Driver, failure_tree
from tests.flows import build

PAGES = """
    from hamilton.htypes import Collect, Parallelizable
    def site() -> Parallelizable[str]: yield from "ab"
    def page(site: str) -> Parallelizable[int]:
        if FAULT == ("page", site): raise KeyError("secret")
        yield from range(3)
    @contextlib.contextmanager
    def session(page: int, site: str) -> Iterator[int]:
        if FAULT == ("session", site) and page == 1: raise KeyError("secret")
        yield page
        if FAULT == ("release", site) and page == 1: raise KeyError("secret")
    @execution(retries=1, initial_delay=0, retryable_exceptions=(KeyError,))
    def text(session: int, site: str) -> int:
        if FAULT in (("text", site), "all") and session == 1: raise KeyError("secret")
        return session
    def length(text: int) -> int: return text
    def lengths(length: Collect[INNER], text: Collect[INNER]) -> list: return length
    def found(lengths: Collect[list | KeyError]) -> list: return lengths
"""


async def collected(fault, inner):
    return (await Driver(build(PAGES, FAULT=fault, INNER=inner)).execute(["found"]))["found"]


@pytest.mark.parametrize("inner", [int | KeyError, int], ids=["inner takes it", "outer takes it"])
@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("text", ("text", "run", (1, 1), {"session", "site"}, 1)),
        ("session", ("session", "run", (1, 1), {"page", "site"}, 0)),
        ("release", ("session", "cleanup", (1, 1), {"acquired"}, 0)),
        ("page", ("page", "run", (1,), {"site"}, 0)),
    ],
)
async def test_it_knows_its_node_item_and_inputs(fault, expected, inner):
    good, bad = await collected((fault, "b"), inner)
    error = bad[1] if isinstance(bad, list) else bad
    (found,) = failure_tree(error).failures
    assert (good, found.exception) == ([0, 1, 2], error)
    assert (found.node, found.phase, found.item, set(found.inputs), len(found.earlier)) == expected
    assert found.inputs.get("site", "b") == "b"
    assert f"`{found.node}` item 1" in str(failure_tree(error))
    assert pickle.loads(pickle.dumps(error)).args == ("secret",)


@pytest.mark.parametrize("inner", [int | KeyError, int])
@pytest.mark.parametrize(
    ("fault", "lines"),
    [("all", ["Fan-out 'site' tolerated 2 failures: 2 KeyError in 'text'."]), (None, [])],
)
async def test_they_are_logged_in_one_line(caplog, fault, lines, inner):
    await collected(fault, inner)
    assert [r.message for r in caplog.records if r.name == "sdax_hamilton.tolerated"] == lines


async def test_an_item_that_fails_the_run_is_not_logged_as_tolerated(caplog):
    module = build("""
        from hamilton.htypes import Collect, Parallelizable
        def site() -> Parallelizable[int]: yield 1
        @contextlib.contextmanager
        def session(site: int) -> Iterator[int]:
            try: yield site
            finally: raise OSError
        def text(session: int) -> int: raise KeyError
        def found(text: Collect[int | KeyError]) -> list: return text
    """)
    with pytest.RaisesGroup(OSError):
        await Driver(module).execute(["found"])
    assert "tolerated" not in caplog.text


async def test_a_retryable_error_in_an_item_that_was_just_stopped_does_not_fail_the_run():
    source = """
        from hamilton.htypes import Collect, Parallelizable
        def site() -> Parallelizable[int]: yield 0
        def page(site: int) -> Parallelizable[int]: yield from range(2)
        @execution(retries=3, initial_delay=0)
        async def text(page: int) -> int:
            if page == 0:
                await OTHER_HAS_BEGUN.wait()
                raise KeyError
            OTHER_HAS_BEGUN.set()
            try: await asyncio.Event().wait()
            finally: raise ConnectionError
        def texts(text: Collect[int]) -> int: return 1
        def found(texts: Collect[int | KeyError]) -> list: return texts
    """
    outputs = await Driver(build(source, OTHER_HAS_BEGUN=asyncio.Event())).execute(["found"])
    assert [type(each) for each in outputs["found"]] == [KeyError]
