"""Equal values agree, in any process, and any one edit is seen."""

import copy
import os
import random
import sqlite3
import subprocess
import sys
import threading
import types
from pathlib import Path

import httpx
import polars as pl
import pytest

from sdax_hamilton._fingerprint import Reader, Unreadable, files, library_versions
from tests.fingerprint import samples

ROOT = Path(__file__).parents[2]


def digest(value, **options):
    return Reader().value(value, **options).digest


def test_the_values_of_a_group_agree_and_no_two_groups_do():
    seen = {}
    for group in samples.groups():
        (found,) = {digest(value) for value in group}
        assert found not in seen, (group, seen[found])
        seen[found] = group


def test_other_processes_with_other_hash_seeds_agree():
    script = """if True:
        from sdax_hamilton._fingerprint import Reader
        from tests.fingerprint.samples import groups
        for group in groups(): print(Reader().value(group[-1]).digest.hex())
    """
    groups = samples.groups()
    for seed in ("1", "2"):
        environment = {**os.environ, "PYTHONHASHSEED": seed}
        printed = subprocess.check_output([sys.executable, "-c", script], env=environment, cwd=ROOT)
        for group, theirs in zip(groups, printed.decode().split(), strict=True):
            assert digest(group[0]).hex() == theirs, group


def test_the_encoding_that_caches_store_has_not_changed():
    value = {"a": [1, 2.5, None, True], "b": ({"x", "y"}, b"\0", 2**70)}
    assert digest(value).hex() == "c2b3eeb0efd4a09ccdaca3e0f62b1957"


def random_graph(rng):
    """Lists and dicts that hold numbers and one another, in cycles too. The first reaches all."""
    nodes = [rng.choice([list, dict])() for _ in range(rng.randint(1, 12))]
    edges = [(rng.choice(nodes[:at]), nodes[at]) for at in range(1, len(nodes))]
    edges += [(rng.choice(nodes), rng.choice(nodes)) for _ in range(rng.randint(0, 8))]
    edges += [(node, number) for number, node in enumerate(nodes)]
    rng.shuffle(edges)
    for node, item in edges:
        node.append(item) if isinstance(node, list) else node.update({len(node): item})
    return nodes


def test_a_copy_of_a_random_graph_agrees_and_any_one_edit_is_seen():
    for seed in range(1500):
        rng = random.Random(seed)
        nodes = random_graph(rng)
        before = digest(nodes[0])
        assert digest(copy.deepcopy(nodes[0])) == before, seed
        node = rng.choice(nodes)
        at = rng.randrange(len(node))
        node[at] = rng.choice([-1, *(other for other in nodes if other is not node[at])])
        assert digest(nodes[0]) != before, seed


def test_depth_sharing_and_dense_cycles_take_no_longer_than_their_size():
    def nested(leaf):
        for _ in range(20_000):
            leaf = [leaf, leaf]
        return leaf

    assert digest(nested(1)) == digest(nested(1)) != digest(nested(2))
    clique = [[number] for number in range(100)]
    for node in clique:
        node.extend(clique)
    before = digest(clique)
    clique[50][0] = -1
    assert digest(clique) != before


def test_what_cannot_be_read_is_named_by_its_path():
    db = sqlite3.connect(":memory:")
    value = {"stores": [1, types.SimpleNamespace(db=db)]}
    with pytest.raises(Unreadable, match=r"sqlite3\.Connection") as caught:
        Reader().value(value, "argument `x`")
    assert caught.value.path == "argument `x`['stores'][1].db"
    db.close()


@pytest.mark.parametrize(
    "make",
    [object, lambda: (n for n in [1]), threading.Event, httpx.Client, lambda: pl.LazyFrame([1])],
)
def test_what_cannot_be_read_is_refused_or_counts_by_identity(make):
    one, other = make(), make()
    with pytest.raises(Unreadable):
        digest([one])
    read = Reader(by_identity=True).value
    assert read([one, 1]).digest == read([one, 1]).digest
    assert read([other, 1]).digest != read([one, 1]).digest != read([one, 2]).digest


def test_reading_an_iterator_does_not_use_it_up():
    numbers = iter([1, 2])
    before = digest(numbers)
    assert next(numbers) == 1
    assert digest(numbers) != before


def test_a_substitute_counts_in_place_of_an_object_at_any_depth():
    def read(made_from):
        secret = object()
        reader = Reader(substitute=lambda value: made_from if value is secret else value)
        return reader.value({"a": [secret]}).digest

    assert read("shop.db") == read("shop.db") != read("test.db")
    assert read("shop.db") != digest({"a": ["shop.db"]})


def test_a_file_counts_by_size_and_time(tmp_path):
    path = tmp_path / "a.csv"

    def read():
        return [digest(path), digest(str(path), files=True), digest({"k": [str(path)]}, files=True)]

    names = digest(str(path)), digest(path, names_only=True)
    seen = read()
    for text, time in [("a", 1), ("ab", 1), ("ab", 2)]:
        path.write_text(text)
        os.utime(path, ns=(time * 10**9, time * 10**9))
        assert read() == read()
        seen += read()
    assert len(set(seen)) == len(seen)
    assert (digest(str(path)), digest(path, names_only=True)) == names


def test_a_folder_counts_by_its_files_but_not_by_hidden_folders(tmp_path, monkeypatch):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep" / "loop").symlink_to(tmp_path)
    seen = [digest(tmp_path)]
    (tmp_path / "deep" / "a").write_text("1")
    seen.append(digest(tmp_path))
    (tmp_path / "deep" / "a").rename(tmp_path / "deep" / "b")
    seen.append(digest(tmp_path))
    assert len(set(seen)) == 3
    (tmp_path / ".git").mkdir()
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept" / "CACHEDIR.TAG").touch()
    assert digest(tmp_path) == seen[-1]
    monkeypatch.setattr(files, "MOST_FILES", 2)
    with pytest.raises(Unreadable, match=r"argument `x` .* more than 2 files"):
        Reader().value(tmp_path, "argument `x`")


def test_a_value_names_its_libraries():
    found = Reader().value([pl.Series([1]), Path("x")]).libraries
    assert library_versions(found)["polars"] == pl.__version__
    assert "pathlib" not in found


def test_the_driver_does_not_import_fingerprints_nor_they_a_data_library():
    script = """if True:
        import sys
        from sdax_hamilton import Driver
        assert not {"sdax_hamilton._fingerprint", "xxhash"} & set(sys.modules)
        from sdax_hamilton._fingerprint import Reader
        Reader().value([Reader])
        assert not {"numpy", "pandas", "polars", "pyarrow", "pydantic"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def test_in_what_a_node_made_only_a_likely_name_of_a_regular_file_counts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = {"words": ["word", "a/b"], "file": "a.csv"}
    before = Reader().value(made, files="likely")
    assert sorted(before.paths) == ["a.csv", "a/b"]
    Path("word").touch()
    Path("a/b").mkdir(parents=True)
    assert digest(made, files="likely") == before.digest
    Path("a.csv").touch()
    assert digest(made, files="likely") != before.digest
