import typing as t

import pandas as pd
import polars as pl
import pytest

from sdax_hamilton._types import can_fit, compile_check, explain_edge
from tests.types_.cases import Animal, Json, Movie, Point

SECRET = "hunter2"


class Cat(t.TypedDict):
    kind: t.Literal["cat"]
    lives: int


class Fish(t.TypedDict):
    kind: t.Literal["fish"]
    lives: str


@pytest.mark.parametrize(
    "hint, value, got",
    [
        (int, SECRET, "str"),
        (int, None, "None"),
        (list[dict[str, int]], [{}, {"a": 1, "b": SECRET}], "str at [1]['b']"),
        (dict[int, int], {SECRET: 1}, "str at {key}"),
        (dict[tuple, int], {(SECRET,): SECRET}, "str at [<tuple>]"),
        (list[set[int]], [{SECRET}], "str at [0]{item}"),
        (tuple[int, str], (SECRET,), "tuple of 1 item"),
        (tuple[int, *tuple[int, ...]], (1, 2, SECRET), "str at [2]"),
        (Point, Point(1, SECRET), "str at [1] (should be float)"),
        (list[Movie], [{"year": SECRET}], "dict without 'title' at [0]"),
        (Movie, {"title": "a", "year": SECRET}, "str at ['year'] (should be int)"),
        (Cat | Fish, {"kind": "fish", "lives": 9}, "int at ['lives'] (should be str)"),
        (t.Literal["a"], SECRET, "another str"),
        (Json, {"a": [1, {"b": 1.5}]}, "float at ['a'][1]['b']"),
        (Animal, Animal, "the class Animal"),
        (
            pd.DataFrame,
            pl.DataFrame(),
            f"DataFrame. {pl.DataFrame.__module__}.DataFrame "
            f"is not {pd.DataFrame.__module__}.DataFrame",
        ),
    ],
)
def test_a_misfit_is_described_by_its_type_and_path(hint, value, got):
    assert compile_check(hint).explain(value).partition(", but got ")[2] == got


def test_a_long_key_is_cut_short():
    assert len(compile_check(dict[str, int]).explain({"k" * 10**6: None})) < 100


def test_a_redefined_class_is_called_so():
    def run_cell():
        class Config: ...

        return Config

    old, new = run_cell(), run_cell()
    assert not can_fit(list[old], list[new])
    for message in (compile_check(list[new]).explain([old()]), explain_edge(list[old], list[new])):
        assert message.startswith("expected list[Config], but got ")
        assert "redefined" in message
        assert "Re-run" in message
    assert explain_edge(list[new], new) == "expected Config, but got list[Config]"


@pytest.mark.parametrize(
    ("old", "new", "fits"),
    [
        ("class A:\n def f(self): return 1", "\nclass A:\n def f(self): return 1", True),
        ("class A:\n def f(self): return 1", "class A:\n def f(self): return 2", False),
        ("class A:\n x: int", "class A:\n y: int", False),
        ("class A: ...", "class A(dict): ...", False),
        ("import enum\nclass A(enum.Enum): X = 1", "import enum\nclass A(enum.Enum): X = 1", False),
    ],
)
def test_a_class_that_was_only_made_again_fits_its_twin(old, new, fits):
    def run_cell(source):
        exec(source, namespace := {"__name__": "cell"})
        return namespace["A"]

    old, new = run_cell(old), run_cell(new)

    assert can_fit(old, new) is fits
    assert compile_check(list[new]).fits([getattr(old, "X", None) or old()]) is fits
