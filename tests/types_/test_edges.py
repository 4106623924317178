import itertools
import typing as t
from collections import abc

import numpy as np
import pytest
from hamilton.htypes import types_match

from sdax_hamilton._types import can_fit, compile_check, follows, type_name
from tests.types_.cases import CASES, Animal, Box, Closes, Dog, Json, Movie, Named, Point, Tree


class Pet: ...


class Puppy(Dog, Pet): ...


SURELY = [
    (int, float),
    (bool, int | None),
    (np.int64, int),
    (Dog, Animal),
    (int, t.Any),
    (t.Never, int),
    (t.Literal["a"], str),
    (t.Literal["a"], t.Literal["a", "b"]),
    (t.Annotated[list[int], "ids"], list[int]),
    (list[int], abc.Sequence[float] | None),
    (dict[str, Dog], abc.Mapping[str, Animal]),
    (dict[str, int], abc.Iterable[str]),
    (tuple[int, bool], tuple[int, ...]),
    (Point, tuple[float, float]),
    (Movie, dict),
    (Movie, Movie | None),
    (type[Dog], type[Animal]),
]
PERHAPS = [
    (t.Any, int),
    (object, int),
    (object, t.Hashable),
    (Animal, Dog),
    (Animal, Pet),
    (Animal, Closes),
    (Exception, Named),
    (Closes, Named),
    (float, int),
    (np.number, int),
    (int | None, int),
    (int | str, str | bytes),
    (str, t.Literal["a"]),
    (list, list[int]),
    (abc.Sequence[int], list[int]),
    (abc.Iterator[int], abc.Iterable[str]),
    (tuple[int, ...], tuple[int, int]),
    (dict[str, t.Any], Movie),
    (Json, Tree[int]),
    (type[Animal], abc.Callable[[], Animal]),
]
NEVER = [
    (int, str),
    (int, None),
    (int, Closes),
    (int, abc.Iterable[int]),
    (Animal, Box[int]),
    (int | None, str),
    (t.Literal["a"], t.Literal["b"]),
    (t.Literal["a"], int),
    (list[int], list[str]),
    (list[int], set[int]),
    (list[int], abc.Sequence[str]),
    (dict[str, int], dict[str, str]),
    (tuple[int, int], tuple[int]),
    (tuple[int, str], tuple[int, ...]),
    (Movie, t.TypedDict("Film", {"title": int})),
    (type[int], type[str]),
    (type[int], int),
]


@pytest.mark.parametrize(
    "producer, consumer, verdict",
    [
        *((*edge, (True, True)) for edge in SURELY),
        *((*edge, (True, False)) for edge in PERHAPS),
        *((*edge, (False, False)) for edge in NEVER),
    ],
    ids=type_name,
)
def test_an_edge_fits_surely_perhaps_or_never(producer, consumer, verdict):
    assert (can_fit(producer, consumer), follows(producer, consumer)) == verdict


def test_no_value_slips_through_an_edge_that_needs_no_second_check():
    values = [value for _, _, fitting, misfitting in CASES for value in fitting + misfitting]
    passing = {
        text: {index for index, value in enumerate(values) if compile_check(hint).fits(value)}
        for text, hint, *_ in CASES
    }
    pairs = itertools.product(CASES, repeat=2)
    sure = [(a[0], b[0]) for a, b in pairs if follows(a[1], b[1])]
    assert len(sure) > 1_000
    assert [(a, b) for a, b in sure if not passing[a] <= passing[b]] == []


def test_every_edge_that_hamilton_accepts_can_fit():
    def hamilton_accepts(producer, consumer):
        try:
            ends = (type(None) if hint is None else hint for hint in (consumer, producer))
            return bool(types_match(*ends))
        except (TypeError, ValueError):
            return False

    pairs = itertools.product(CASES, repeat=2)
    accepted = [(a, b) for a, b in pairs if hamilton_accepts(a[1], b[1])]
    assert len(accepted) > 500
    refused = {a[0] for a, b in accepted if not can_fit(a[1], b[1])}
    assert refused <= {"t.Literal[1]", "t.Literal[True]"}  # Hamilton takes one for the other.
