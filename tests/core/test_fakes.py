import sqlite3
from contextlib import closing
from unittest.mock import Mock

import pytest
from hamilton.io.materialization import from_

from sdax_hamilton import Driver
from sdax_hamilton.testing import faked
from tests.flows import build

SHOP = """
    import sqlite3
    from hamilton.function_modifiers import check_output
    def path(folder: str) -> str: return f"{folder}/shop.db"
    {decorator}
    def db(path: str) -> sqlite3.Connection:
        LOG.append("acquired")
        return sqlite3.connect(path)
    @shutdown(of=db)
    def close_db(acquired: Acquisition[sqlite3.Connection]) -> None: acquired.value.close()
    def answer(db: sqlite3.Connection) -> int: return db.execute("SELECT 42").fetchone()[0]
"""
PLAIN_SHOP = SHOP.replace("{decorator}", "")
PAGES = """
    from hamilton.htypes import Collect, Parallelizable
    def site() -> Parallelizable[str]: yield from "ab"
    def page(site: str) -> Parallelizable[int]: yield from range(2)
    @contextlib.contextmanager
    def session(page: int, token: str) -> Iterator[dict]: yield {}
    def text(session: dict) -> str: return session["text"]
    def texts(text: Collect[str]) -> list: return text
    def everything(texts: Collect[list]) -> list: return texts
"""


@pytest.mark.parametrize("decorator", ["", "@check_output(allow_none=False)"])
async def test_a_faked_resource_is_unchecked_and_never_released(decorator, tmp_path):
    module = build(SHOP.replace("{decorator}", decorator))
    driver, fake = Driver(module), Mock()
    fake.execute().fetchone.return_value = (7,)
    await driver.execute(["path"], inputs={"folder": "real"})
    assert await faked(driver, path="fake").execute(["path"]) == {"path": "fake"}
    assert await faked(driver, db=fake).execute(["answer", "db"]) == {"answer": 7, "db": fake}
    assert (module.LOG, fake.close.called) == ([], False)
    assert await driver.execute(["answer"], inputs={"folder": str(tmp_path)}) == {"answer": 42}


async def test_a_real_connection_as_a_fake_stays_open():
    with closing(sqlite3.connect(":memory:")) as connection:
        plan = faked(Driver(build(PLAIN_SHOP)), db=connection).prepare(["answer"])
        assert await plan.execute() == await plan.execute() == {"answer": 42}


async def test_what_is_made_from_a_fake_is_still_checked():
    fake = Mock()
    fake.execute().fetchone.return_value = ("seven",)
    with pytest.raises(TypeError, match="'answer' returned the wrong type"):
        await faked(Driver(build(PLAIN_SHOP)), db=fake).execute(["answer"], errors="first")


async def test_the_fields_of_a_fake_are_unchecked():
    module = build("""
        from hamilton.function_modifiers import extract_fields
        @extract_fields({"reader": int})
        def pair() -> dict: return {"reader": 1}
        def shown(reader: int) -> str: return repr(reader)
    """)
    assert await faked(Driver(module), pair={"reader": "x"}).execute(["shown"]) == {"shown": "'x'"}


@pytest.mark.parametrize("config", [{}, {"folder": "real"}])
async def test_inputs_and_config_can_be_faked(config):
    driver = faked(Driver(build(PLAIN_SHOP), config=config), folder=1)
    assert await driver.execute(["path"]) == {"path": "1/shop.db"}


async def test_fakes_in_fan_outs():
    driver = faked(Driver(build(PAGES)), session={"text": "t"})
    for fakes, expected in [
        ({}, [["t", "t"], ["t", "t"]]),
        ({"text": 0}, [[0, 0], [0, 0]]),
        ({"page": [None]}, [["t"], ["t"]]),
        ({"site": [1], "texts": "all"}, ["all"]),
    ]:
        assert await faked(driver, **fakes).execute(["everything"]) == {"everything": expected}


async def test_a_fake_is_not_lent_to_the_real_driver():
    driver = Driver(build(PLAIN_SHOP))
    async with faked(driver, db=Mock()).open(["db"]) as shared:
        with pytest.raises(ValueError, match="'db' cannot be borrowed"):
            driver.prepare(["answer"], within=shared)


def test_mistakes_name_their_fix():
    driver = Driver(build(PLAIN_SHOP))
    with pytest.raises(ValueError, match=r"'dbb'.*Did you mean 'db'"):
        faked(driver, dbb=1)
    with pytest.raises(TypeError, match="takes a Driver, not a PreparedPlan"):
        faked(driver.prepare(["answer"]), db=1)


@pytest.mark.parametrize(
    "attempt",
    [
        lambda shop: Driver(shop, config={"db": 1}),
        lambda shop: Driver(shop, materializers=[from_.json(target="db", path="p")]),
        lambda shop: Driver(shop).prepare(["answer"], override_nodes=["db"]),
        lambda shop: Driver(shop).execute_sync(["answer"], overrides={"db": 1}),
        lambda shop: Driver(shop).execute_sync(["answer"], inputs={"folder": "f", "db": 1}),
        lambda shop: Driver(shop).prepare(["answer"]).execute_sync(inputs={"db": 1}),
    ],
)
def test_every_refusal_to_replace_a_resource_names_faked(attempt):
    with pytest.raises(ValueError, match=r"testing\.faked\(driver, db=\.\.\.\)"):
        attempt(build(PLAIN_SHOP))


@pytest.mark.parametrize("db", ["", "@contextlib.contextmanager\ndef db() -> Iterator[Db]: yield"])
async def test_calls_take_turns_on_the_fake_of_a_connection(db):
    module = build(f"""
from sqlite3 import Connection as Db
{db}
async def _use():
    LOG.append("in")
    await asyncio.sleep(0.001)
    LOG.append("out")
async def a(db: Db) -> None: await _use()
async def b(db: Db) -> None: await _use()
""")
    await faked(Driver(module), db=Mock()).execute(["a", "b"])
    assert module.LOG == ["in", "out"] * 2


async def test_the_fake_of_a_stream_is_not_closed():
    module = build("""
        def rows() -> Iterator[int]: yield 0
        def first(rows: Iterator[int]) -> int: return next(rows)
    """)
    driver = faked(Driver(module), rows=(n for n in (1, 2)))
    assert [(await driver.execute(["first"]))["first"] for _ in range(2)] == [1, 2]
