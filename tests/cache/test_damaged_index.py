"""Damage anywhere in the index costs only the entries that it touches."""

import os
import random
import shutil

import pytest

from sdax_hamilton._store.records import Entry
from sdax_hamilton._store.store import Store

ENTRIES = 300


def key(number):
    return random.Random(number).randbytes(16)


def value(number):
    return f"<value {number}>".encode() * (1 if number % 50 else 1000)


def put(store, number, content=None, stored_at=1.0):
    entry = Entry(key(number), bytes(16), stored_at, 0.5, 0, False, f"n{number % 3}", b"", b"", b"")
    store.put(entry, [[content or value(number)]])


def readable(store):
    """The numbers of the entries that are found. Each must have its own value."""
    found = {n: entry for n in range(ENTRIES) if (entry := store.find(key(n)))}
    assert all(bytes(store.read(entry)[0]) == value(n) for n, entry in found.items())
    return set(found)


def database_of(folder):
    return folder / "sdax-format-1" / "index" / "entries.sqlite"


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    store = Store(folder)
    for number in range(ENTRIES):
        put(store, number)
    return folder


@pytest.fixture
def folder(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "cache")


@pytest.mark.parametrize("seed", range(int(os.environ.get("DAMAGE_TRIALS", 40))))
def test_one_flipped_byte_costs_at_most_one_entry(folder, seed):
    chance = random.Random(seed)
    data = bytearray(database_of(folder).read_bytes())
    # Half of the flips are in the header of the file or of a page, where they do most harm.
    page = chance.randrange(len(data) // 4096) if seed % 4 else 0
    data[page * 4096 + chance.randrange(4096 if seed % 2 else 110)] ^= chance.randrange(1, 256)
    database_of(folder).write_bytes(data)

    store = Store(folder)
    readable(store)
    assert len(readable(store)) >= ENTRIES - 1
    for number in range(ENTRIES):
        put(store, number)
    assert len(readable(store)) == ENTRIES


@pytest.mark.parametrize("share", [0, 0.01, 0.3, 0.5, 0.99])
def test_a_truncated_index_keeps_every_record_that_is_left(folder, share, caplog):
    data = database_of(folder).read_bytes()
    left = data[: int(len(data) * share)]
    database_of(folder).write_bytes(left)

    store = Store(folder)
    readable(store)
    assert readable(store) >= {n for n in range(ENTRIES) if value(n) in left}
    assert "is damaged" in caplog.text
    assert sorted(os.listdir(folder / "sdax-format-1")) == [
        *(".gitignore", "CACHEDIR.TAG", "index", "values")
    ]


def test_a_repair_brings_back_nothing_that_was_cleared_or_replaced(folder):
    store = Store(folder)
    assert store.remove(["n0"], float("inf")) == ENTRIES // 3
    put(store, 1, b"an older value", stored_at=2.0)
    put(store, 1, stored_at=3.0)
    copy = shutil.copytree(folder, folder.with_name("copy"))  # With its log, as after a crash.
    database_of(copy).parent.rename(copy / "sdax-format-1" / "damaged-by-hand")

    assert readable(Store(copy)) == {n for n in range(ENTRIES) if n % 3}
