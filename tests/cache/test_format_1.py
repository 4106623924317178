"""Every version must read the folder beside this file, which was written in format 1.

Never write it again: a new format gets a folder and a test of its own.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from sdax_hamilton import Cache
from sdax_hamilton._fingerprint import installed
from sdax_hamilton._store.pickling import unpickle
from tests.cache.helpers import flow, reasons, result

WRITTEN_BY = """
import numpy as np

@dataclass
class Point:
    x: int

@cached
def text(word: str) -> str:
    return word * 2

@cached
def point(text: str) -> Point:
    return Point(len(text))

@cached
def array(point: Point) -> np.ndarray:
    return np.arange(point.x * 1100)
"""
SIZES = {"array": (1, 35392), "point": (1, 78), "text": (1, 19)}


@pytest.fixture
def cache():
    folder = shutil.copytree(Path(__file__).with_name("format_1"), Path("cache"))
    for each in (folder, *folder.rglob("*")):
        each.chmod(0o700)
    return Cache(folder)


def test_its_entries_are_listed_and_read(cache, caplog):
    assert {node: usage[:2] for node, usage in cache.summary().items()} == SIZES
    store, point = cache._store, flow(WRITTEN_BY).Point
    entries = {node: store.find(store.latest(node).key) for node in SIZES}
    values = {node: unpickle(store.read(entry), [point]) for node, entry in entries.items()}
    assert (values["text"], values["point"]) == ("abab", point(4))
    assert np.array_equal(values["array"], np.arange(4400))
    assert entries["array"].in_file and entries["array"].conditions.startswith(b'{"libraries":')
    assert entries["point"].conditions.startswith(b'{"definitions":[["","Point",')
    assert store.find(entries["text"].origin[:16]).content.startswith(b'{"arguments": ["word"]')
    assert not caplog.records


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="keys hold Python 3.11's bytecode")
async def test_its_keys_are_still_the_ones_that_are_made(cache, monkeypatch):
    """If this fails, an upgrade makes everyone pay again for every call. Is that worth it?"""
    monkeypatch.setattr(installed, "_version", lambda library: "2.4.6")
    options = {"driver": {"cache": cache}, "word": "ab"}
    assert await reasons(WRITTEN_BY, "array", **options) == []
    assert np.array_equal(await result(WRITTEN_BY, "array", **options), np.arange(4400))
