import asyncio
import io

from sdax_hamilton import Driver
from sdax_hamilton._render import job_log
from sdax_hamilton.progress import Progress
from tests.flows import build


def watched(source):
    stream = io.StringIO()
    driver = Driver(build(source), observers=[Progress(stream)])
    return driver, lambda: [line[20:] for line in stream.getvalue().splitlines()]


async def test_runs_side_by_side_each_get_their_lines_and_no_value():
    driver, lines = watched("async def echo(text: str) -> str: return text")
    await asyncio.gather(*(driver.execute(["echo"], inputs={"text": "secret"}) for _ in range(3)))
    first_words = sorted(line.split()[0] for line in lines())
    assert first_words == ["echo:"] * 3 + ["finished"] * 3 + ["started:"] * 3
    assert "secret" not in str(lines())


async def test_a_scope_says_when_it_is_open_and_how_it_was_released():
    driver, lines = watched("""
        @contextlib.contextmanager
        def held() -> Iterator[int]: yield 1
    """)
    scope = await driver.open(["held"])
    assert lines()[-1].startswith("opened in")
    await scope.aclose()
    assert lines()[-2] == "held: released as a success"


async def test_a_large_plan_does_not_get_a_line_for_each_node():
    chain = "".join(f"def n{i + 1}(n{i}: int) -> int: return 1\n" for i in range(300))
    driver, lines = watched(chain)
    await driver.execute(["n300"], inputs={"n0": 0})
    assert len(lines()) < 50
    assert lines()[-1].endswith("300 of 300 nodes done")


async def test_a_long_fan_out_says_how_far_it_is(monkeypatch):
    monkeypatch.setattr(job_log, "SECONDS_BETWEEN_COUNTS", 0)
    driver, lines = watched("""
        from hamilton.htypes import Collect, Parallelizable
        def n() -> Parallelizable[int]: yield from range(3)
        def total(n: Collect[int]) -> int: return sum(n)
    """)
    await driver.execute(["total"])
    assert any(line.startswith("n: 2 of ") for line in lines())
