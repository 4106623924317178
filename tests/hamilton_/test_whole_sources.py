"""The override of a `Parallelizable` node is all its items."""

import pytest
from hamilton import driver as stock_driver
from hamilton.execution.executors import SynchronousLocalTaskExecutor

from sdax_hamilton import Driver
from tests.hamilton_.stock import flow

PAGES = """
    def page(last: int) -> Parallelizable[int]: yield from range(last)
    @inject(each=source("page"))
    def words(each: int, size: int = 10) -> int: return each * size
    def line(words: int, page: int) -> str: return f"{page}:{words}"
    def book(line: Collect[str]) -> list: return list(line)
"""


def overriding(module, outputs, **options):
    return Driver(module).prepare(outputs, override_nodes=["page"], **options)


@pytest.mark.parametrize("outputs", [["book"], ["page"], ["page", "book"]])
@pytest.mark.parametrize("pages", [[7, 3], []])
def test_the_results_are_hamiltons(outputs, pages):
    m, overrides = flow(PAGES), {"page": pages}
    builder = stock_driver.Builder().with_modules(m)
    builder = builder.enable_dynamic_execution(allow_experimental_mode=True)
    stock = builder.with_remote_executor(SynchronousLocalTaskExecutor()).build()
    expected = stock.execute(outputs, overrides=overrides)
    assert overriding(m, outputs).execute_sync(overrides=overrides) == expected


@pytest.mark.parametrize("given, message", [(7, "got int"), ([7, "x"], r"got str at \[1\]")])
def test_a_misfit_is_refused_before_the_run(given, message):
    with pytest.raises(TypeError, match=f"Override 'page'.*{message}"):
        overriding(flow(PAGES), ["book"]).execute_sync(overrides={"page": given})


def test_the_items_of_an_iterator_are_checked_as_they_come():
    plan = overriding(flow(PAGES), ["book"])
    assert plan.execute_sync(overrides={"page": iter([4])}) == {"book": ["4:40"]}
    with pytest.RaisesGroup(pytest.RaisesExc(TypeError, match="'words'.*got str")):
        plan.execute_sync(overrides={"page": iter(["x"])})


def test_given_items_keep_the_limit_of_their_source_and_their_resources():
    m = flow("""
        @execution(concurrency=1)
        def page() -> Parallelizable[int]: raise AssertionError
        @contextlib.asynccontextmanager
        async def file(page: int) -> AsyncIterator[int]:
            LOG.append(("open", page))
            await asyncio.sleep(0)
            yield page
            LOG.append(("close", page))
        @execution(executor="thread")
        def size(file: int, page: int) -> int: return file + page
        def sizes(size: Collect[int], page: Collect[int]) -> list: return [size, page]
    """)
    results = overriding(m, ["sizes"]).execute_sync(overrides={"page": (1, 2)})
    assert results == {"sizes": [[2, 4], [1, 2]]}
    assert m.LOG == [("open", 1), ("close", 1), ("open", 2), ("close", 2)]


async def test_a_scope_lends_the_items():
    driver = Driver(flow(PAGES))
    outer = driver.prepare(["page"], override_nodes=["page"])
    async with outer.open(overrides={"page": [0, 1]}) as scope:
        inner = driver.prepare(["book"], within=scope)
        assert not inner.required_inputs
        assert await inner.execute() == {"book": ["0:0", "1:10"]}


def test_a_source_that_is_not_overridden_is_no_output():
    with pytest.raises(ValueError, match=r"'page'.*never collected"):
        Driver(flow(PAGES)).prepare(["page"])


def test_the_drawing_shows_the_items_apart_from_the_whole():
    drawing = overriding(flow(PAGES), ["book"]).visualize().source
    assert "page[*]" in drawing
    assert "Iterable[int]" in drawing
