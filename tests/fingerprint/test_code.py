"""What counts as a change to a function, and how the change is named."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from sdax_hamilton._fingerprint import Reader, Unreadable, differences
from tests.fingerprint.edits import SEEN, SEEN_WITH_LIBRARIES, UNSEEN, versions
from tests.flows import build

EDITS = SEEN | SEEN_WITH_LIBRARIES


def read(source, postponed=False, **options):
    return Reader(**options).function(build(source, postponed=postponed).f)


@pytest.mark.parametrize("name", EDITS)
@pytest.mark.parametrize("postponed", [False, True])
def test_an_edit_is_seen_and_the_same_text_agrees(name, postponed):
    before, after = versions(EDITS[name])
    first, again, edited = (read(source, postponed) for source in (before, before, after))
    assert differences(first.parts, again.parts) == []
    assert first.digest == again.digest != edited.digest
    assert differences(first.parts, edited.parts)


@pytest.mark.parametrize("name", UNSEEN)
def test_what_cannot_change_a_result_does_not_count(name):
    before, after = map(read, versions(UNSEEN[name]))
    assert differences(before.parts, after.parts) == []
    assert before.digest == after.digest


def test_another_process_agrees():
    script = """if True:
        from tests.fingerprint.test_code import EDITS, read, versions
        for source in EDITS.values(): print(read(versions(source)[0]).digest.hex())
    """
    environment, root = {**os.environ, "PYTHONHASHSEED": "7"}, Path(__file__).parents[2]
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, cwd=root)
    ours = {name: read(versions(source)[0]).digest.hex() for name, source in EDITS.items()}
    assert dict(zip(EDITS, printed.decode().split(), strict=True)) == ours


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("constant", "function `f` changed"),
        ("helper's helper", "helper `h` changed"),
        ("global", "global `K` changed"),
        ("method", "method `C.m` changed"),
        ("class attribute", "attribute `C.k` changed"),
        ("closure", "variable `k` changed"),
        ("default", "the default of `a` in `f` changed"),
    ],
)
def test_a_change_is_named(name, said):
    before, after = map(read, versions(SEEN[name]))
    assert differences(before.parts, after.parts) == [said]


@pytest.mark.parametrize(
    ("source", "is_whole"),
    [
        ("import kit.text\ndef f(): return kit.text.clean()", False),
        ("from kit.text import clean\ndef f(): return clean()", False),
        ("def f():\n  from kit.text import clean\n  return clean()", False),
        ("def f():\n  from kit import text\n  return text.clean()", True),
        ("def f():\n  import kit.text\n  return kit.text.clean()", True),
        ("from kit import text\ndef f(name): return getattr(text, name)()", True),
    ],
)
def test_the_users_modules_are_followed(source, is_whole, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "kit").mkdir()
    (tmp_path / "kit" / "__init__.py").touch()

    def digest(used, unused):
        text = f"K, OTHER = {used}, {unused}\ndef clean(): return K"
        (tmp_path / "kit" / "text.py").write_text(text)
        try:
            found = read(source).digest
            assert read(source).digest == found
            return found
        finally:
            del sys.modules["kit"], sys.modules["kit.text"]

    assert digest(1, 1) == digest(1, 1) != digest(2, 1)
    assert (digest(1, 1) != digest(1, 2)) == is_whole


def test_a_dataflow_that_is_installed_is_still_read(tmp_path):
    def digest(number):
        place = str(tmp_path / "site-packages" / "flow.py")
        module = build(f"def g(): return {number}\ndef f(): return g()", __file__=place)
        return Reader().function(module.f).digest

    assert digest(1) == digest(1) != digest(2)


def test_ignore_leaves_out_globals_and_the_functions_own_parameters():
    source = "K = {}\ndef g(loud={}): return loud\ndef f(loud={}): return K, g()"
    first, *others = (
        read(source.format(*numbers), ignore=["K", "loud"]).digest
        for numbers in [(1, 1, 1), (2, 1, 1), (1, 1, 2), (1, 2, 1)]
    )
    assert [other == first for other in others] == [True, True, False]


def test_an_unreadable_global_is_named_unless_it_is_ignored():
    source = "POOL = {'a': (n for n in [])}\ndef g(): return POOL\ndef f(): return g()"
    with pytest.raises(Unreadable, match=r"global `POOL`\['a'\] .* generator"):
        read(source)
    assert "helper `g`" in read(source, ignore=["POOL"]).parts


def test_the_libraries_that_code_names_are_listed_but_not_imported():
    source = """
        import json, numpy, hamilton
        from httpx import get
        def g():
            import mypy.api
        def f(): return json, numpy.sum, get, hamilton, execution, g()
    """
    loaded = set(sys.modules)
    assert read(source).libraries == {"numpy", "httpx", "mypy"}
    assert "mypy" not in set(sys.modules) - loaded
    ignoring = read(source, ignore=["httpx", "numpy"])
    assert (ignoring.libraries, ignoring.digest) == ({"mypy"}, read(source).digest)


def test_a_reader_reads_a_global_once():
    module = build("K = [1]\ndef f(): return K")
    reader = Reader()
    before = reader.function(module.f).digest
    module.K.append(2)
    assert reader.function(module.f).digest == before != Reader().function(module.f).digest


@pytest.mark.parametrize("reading", ["os.environ['M']", "os.getenv('M')", "environ.get('M', '')"])
def test_an_environment_variable_that_is_read_by_name_counts(reading, monkeypatch):
    source = f"import os\nfrom os import environ\ndef f(): return {reading}"
    monkeypatch.setenv("M", "small")
    before, ignoring = read(source), read(source, ignore=["M"])
    monkeypatch.setenv("OTHER", "1")
    assert read(source).digest == before.digest
    monkeypatch.setenv("M", "large")
    assert differences(before.parts, read(source).parts) == ["environment variable `M` changed"]
    assert read(source, ignore=["M"]).digest == ignoring.digest
