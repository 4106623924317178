"""As an output or an override, a `Parallelizable` node stands for all its items."""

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
@pytest.mark.parametrize(
    "inputs, overrides", [({"last": 2}, {}), ({}, {"page": [7, 3]}), ({}, {"page": []})]
)
def test_the_results_are_hamiltons(outputs, inputs, overrides):
    m = flow(PAGES)
    builder = stock_driver.Builder().with_modules(m)
    builder = builder.enable_dynamic_execution(allow_experimental_mode=True)
    stock = builder.with_remote_executor(SynchronousLocalTaskExecutor()).build()
    plan = Driver(m).prepare(outputs, override_nodes=list(overrides))
    assert plan.execute_sync(inputs=inputs, overrides=overrides) == stock.execute(
        outputs, inputs=inputs, overrides=overrides
    )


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


@pytest.mark.parametrize("inputs, overrides", [({"last": 2}, {}), ({}, {"page": [0, 1]})])
async def test_a_scope_lends_the_items(inputs, overrides):
    driver = Driver(flow(PAGES))
    outer = driver.prepare(["page"], override_nodes=list(overrides))
    async with outer.open(inputs=inputs, overrides=overrides) as scope:
        inner = driver.prepare(["book"], within=scope)
        assert not inner.required_inputs
        assert await inner.execute() == {"book": ["0:0", "1:10"]}


def test_a_source_inside_a_fan_out_is_no_output():
    m = flow(PAGES + "    def letter(line: str) -> Parallelizable[str]: return line")
    with pytest.raises(ValueError, match=r"'letter'.*each item of 'page'.*never collected"):
        Driver(m).prepare(["letter"])


def test_the_drawing_shows_the_items_apart_from_the_whole():
    drawing = overriding(flow(PAGES), ["book"]).visualize().source
    assert "page[*]" in drawing
    assert "Iterable[int]" in drawing
