"""A name counts by the file that it leads to."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from sdax_hamilton import Driver
from tests.cache.helpers import flow, reasons, result

READS = """
    NAME, PATH = "a.txt", Path("a.txt")
    @contextlib.contextmanager
    def file(name: object) -> Iterator[object]:
        with open({opened}) as opened:
            yield opened
    @cached
    def text(file: object) -> str: return file.read()
"""


@pytest.fixture(autouse=True)
def two_folders(in_a_folder_of_its_own):
    for name in ("one", "two"):
        os.mkdir(name)
        Path(name, "a.txt").write_text(name)


@pytest.mark.parametrize(
    ("opened", "name"),
    [
        ("name", "a.txt"),
        ("name", Path("a.txt")),
        ("name['path']", {"path": "a.txt"}),
        ("name[10:]", "sqlite:///a.txt"),
        ("'a.txt'", None),
        ("NAME", None),
        ("PATH", None),
    ],
)
async def test_a_resource_with_a_relative_path_counts_by_the_working_directory(
    opened, name, tmp_path
):
    source, options = READS.format(opened=opened), {"driver": {"cache": tmp_path / "cache"}}
    for folder in ("one", "two"):
        os.chdir(tmp_path / folder)
        assert await result(source, "text", name=name, **options) == folder
    assert await reasons(source, "text", name=name, **options) == []


async def test_a_file_that_the_first_run_creates_does_not_make_the_second_miss(tmp_path):
    source = """
        @contextlib.contextmanager
        def ledger() -> Iterator[Path]: yield Path("ledger.txt")
        @cached
        def paid(ledger: Path) -> int: return ledger.write_text("paid")
    """
    os.chdir("one")
    await result(source, "paid", driver={"cache": tmp_path / "cache"})
    assert await reasons(source, "paid", driver={"cache": tmp_path / "cache"}) == []


async def test_the_default_cache_stays_where_the_driver_was_made():
    os.chdir("one")
    plan = Driver(flow(READS.format(opened="name"))).prepare(["text"])
    assert await plan.execute(inputs={"name": "a.txt"}) == {"text": "one"}
    os.chdir("../two")
    assert await plan.execute(inputs={"name": "a.txt"}) == {"text": "two"}


async def test_a_lent_resource_counts_by_where_it_was_acquired(tmp_path):
    driver, inputs = Driver(flow(READS.format(opened="name"))), {"name": "a.txt"}
    os.chdir("one")
    async with driver.open(["file"], inputs=inputs) as scope:
        os.chdir("../two")
        assert await driver.prepare(["text"], within=scope).execute() == {"text": "one"}
    assert await driver.execute(["text"], inputs=inputs) == {"text": "two"}


async def test_any_other_resource_is_the_same_everywhere(tmp_path):
    source, options = READS.format(opened="name"), {"driver": {"cache": tmp_path / "cache"}}
    name = str(tmp_path / "one" / "a.txt")
    await result(source, "text", name=name, **options)
    os.chdir("two")
    assert await reasons(source, "text", name=name, **options) == []


@pytest.mark.parametrize("word", [".", "data"])
async def test_so_is_one_whose_code_has_a_string_that_names_a_folder_by_chance(word, tmp_path):
    source = f"""
        @contextlib.contextmanager
        def client() -> Iterator[str]: yield {word!r}.join(["https://eu", "example"])
        @cached
        def paid(client: str) -> int: return 1
    """
    for folder in ("one", "two"):
        os.chdir(tmp_path / folder)
        os.mkdir("data")
        missed = await reasons(source, "paid", driver={"cache": tmp_path / "cache"})
    assert missed == []


async def test_a_project_can_be_moved_with_its_cache():
    source = READS.format(opened="name")
    os.chdir("one")
    await result(source, "text", name="a.txt", driver={"cache": "build/cache"})
    os.chdir(shutil.copytree(".", "../moved"))
    assert await reasons(source, "text", name="a.txt", driver={"cache": "build/cache"}) == []


@pytest.mark.parametrize("names", [{"one/a.txt": 0.5}, [np.str_("one/a.txt")]])
async def test_an_input_names_a_file_with_a_key_or_with_a_subclass_of_str(names):
    source = "@cached\ndef text(names: object) -> str: return Path(*names).read_text()"
    assert await result(source, "text", names=names) == "one"
    Path("one/a.txt").write_text("edited")
    assert await result(source, "text", names=names) == "edited"


async def test_a_key_that_is_a_folders_name_by_chance_does_not_count_by_that_folder():
    source = "\n@cached\ndef size(weights: dict) -> int: return len(weights)"
    await result(source, "size", weights={"one": 1})
    Path("one/b.txt").touch()
    assert await reasons(source, "size", weights={"one": 1}) == []
