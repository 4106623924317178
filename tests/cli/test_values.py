import dataclasses
import datetime
import enum
import itertools
import json
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pytest

from sdax_hamilton._cli import BadUsage
from sdax_hamilton._cli.json_output import as_json
from sdax_hamilton._cli.parsing import parse


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Point:
    x: int


@pytest.mark.parametrize(
    ("text", "hints", "expected"),
    [
        ("007", [str], "007"),
        ("[1]", [str], "[1]"),
        ("", [str], ""),
        ("7", [float], 7.0),
        ("7", [float, int], 7),
        ("false", [bool], False),
        ("null", [int | None], None),
        ("1.10", [Decimal], Decimal("1.10")),
        ("a/b", [Path], Path("a/b")),
        ("2024-02-29", [datetime.date], datetime.date(2024, 2, 29)),
        ("red", [Colour], Colour.RED),
        ("2", [Literal[1, 2]], 2),
        ("[1, 2]", [tuple[int, ...]], (1, 2)),
        ('["a"]', [Iterable[str]], ["a"]),
        ('{"x": 1}', [Point], Point(1)),
        ("a.csv", [str | pd.DataFrame], "a.csv"),
        ("3", [Any], 3),
        ("three", [], "three"),
    ],
)
def test_a_value_is_read_by_its_annotations(text, hints, expected):
    value = parse("--input x", text, hints)
    assert (value, type(value)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("text", "hint", "expected"),
    [
        ("1.5", int, "valid integer"),
        ("maybe", bool, "valid boolean"),
        ("blue", Colour, "'red'"),
        ("1,2", list[int], "written as JSON"),
        ('[1, "a"]', list[int], "at 1"),
        ("abc", Iterable[str], "cannot read"),
        ("a.csv", pd.DataFrame, "no form as text"),
    ],
)
def test_a_bad_value_is_refused(text, hint, expected):
    with pytest.raises(BadUsage, match=expected):
        parse("--input x", text, [hint])


def test_what_json_cannot_hold_is_described():
    loop = []
    loop.append(loop)
    pairs = [
        ({"n": np.int64(3), "at": Point(1)}, {"n": 3, "at": {"x": 1}}),
        (datetime.date(2024, 2, 29), "2024-02-29"),
        ([pd.DataFrame({"a": [1, 2]})], ["<DataFrame of shape (2, 1)>"]),
        (float("nan"), "NaN"),
        (b"\xff", "<bytes of 1 item>"),
        ("\ud800", "<str of 1 item>"),
        (loop, "<list of 1 item>"),
        (itertools.count(), "<count>"),
        (object(), "<object>"),
    ]
    for value, expected in pairs:
        assert json.loads(as_json({"out": value})) == {"out": expected}
