"""Values in groups. Those of one group are equal, though made differently; no two groups are."""

import argparse
import collections
import dataclasses
import datetime as dt
import decimal
import enum
import fractions
import functools
import io
import pathlib
import pickle
import re
import types
import typing
import uuid
import zoneinfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pydantic


class Colour(enum.Enum):
    RED = 1
    GREEN = 2


class Right(enum.IntFlag):
    READ = 1
    WRITE = 2


@dataclasses.dataclass(frozen=True)
class Point:
    x: object
    hidden: int = dataclasses.field(default=0, compare=False, repr=False)


@dataclasses.dataclass(slots=True)
class Slotted:
    x: int


class Pair(typing.NamedTuple):
    a: int
    b: int


class Model(pydantic.BaseModel, extra="allow"):
    name: str = pydantic.Field("a", description="What it is called")
    key: pydantic.SecretStr | None = None
    _note: int = 0


class Tags(set):
    pass


class Text(str):
    pass


def noted(model, note):
    model._note = note
    return model


def ring(*labels):
    links = [{"label": label} for label in labels]
    for link, following in zip(links, [*links[1:], links[0]], strict=True):
        link["next"] = following
    return links[0]


def with_attrs(frame, **attrs):
    frame.attrs.update(attrs)
    return frame


def column_by_column(**columns):
    frame = pd.DataFrame(index=pd.RangeIndex(2))
    for name, values in columns.items():
        frame[name] = values
    return frame


def used(value):
    """After the calls that fill pandas' caches."""
    repr(value), value.index.is_unique, value.index.is_monotonic_increasing, value.dtypes
    return value


def plain():
    shared, word = [1], "".join(["wo", "rd"])
    noon = dt.datetime(2026, 1, 1, 12)
    alone = [
        *(None, True, False, 0, 1, 1.0, 0.0, -0.0, 1j, "1", b"1", "", b"", 2**80, "\ud800"),
        *([], (), {}, set(), frozenset(), [1], (1,), {1}, [[1]], [1, 2], [2, 1], [[1], 2]),
        *(["ab", "c"], ["a", "bc"], {"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": 2, "b": 1}),
        *(bytearray(b"1"), range(3), range(4), slice(3), Text("1"), ..., {"a": 1}.keys()),
        *(collections.OrderedDict(a=1), collections.Counter(a=1), collections.deque([1])),
        *(collections.defaultdict(list), collections.defaultdict(set), collections.deque([1], 5)),
        *(noon, noon.date(), noon.replace(fold=1), noon.replace(tzinfo=dt.UTC), dt.timedelta(1)),
        *(noon.replace(tzinfo=zoneinfo.ZoneInfo(z)) for z in ("Europe/Paris", "Europe/Rome")),
        *(decimal.Decimal("1.0"), decimal.Decimal("1.00"), fractions.Fraction(1, 3)),
        *(uuid.UUID(int=1), uuid.UUID(int=2), re.compile("a"), re.compile("a", re.I)),
        *(pathlib.Path("nowhere"), pathlib.PurePosixPath("nowhere"), pathlib.Path("elsewhere")),
        *(Colour.RED, Colour.GREEN, Right.READ, Right.READ | Right.WRITE, Colour, Point),
        *(Point(1), Point(2), Point(1, hidden=1), Slotted(1), Slotted(2), Pair(1, 2), (1, 2)),
        *(types.SimpleNamespace(a=1), types.SimpleNamespace(b=1), argparse.Namespace(a=1)),
        *(Model(), Model(name="a"), Model(name="b"), Model(more=1), noted(Model(), 1)),
        *(Model(key="x"), Model(key="y"), io.StringIO("a"), io.StringIO("b"), ValueError("a")),
        *(len, max, str.upper, str.lower, "a".join, "b".join, int, float, np.sum, np.sin, np.cos),
        *(functools.partial(max, 1), functools.partial(max, 2), lambda: 1, lambda: 2),
        *(list[int], list[str], int | None, typing.Literal["a"], typing.Literal["b"]),
        *(ring(1), ring(1, 2), ring(2, 1), ring(1, 2, 3)),
    ]
    return [
        *([value] for value in alone),
        [[shared, shared], [[1], [1]]],
        [[word, word], ["word", "".join(["w", "ord"])]],
        [set("abcdefgh"), set("hgfedcba")],
        [Tags("abcdefgh"), Tags("hgfedcba")],
        [{Point(c) for c in "abcdef"}, {Point(c) for c in "fedcba"}],
        [{Colour.RED, Colour.GREEN, Point, Pair, None}, {None, Pair, Point, *Colour}],
        [{frozenset("abc"), frozenset("de")}, {frozenset("ed"), frozenset("cba")}],
    ]


def arrays():
    grid = np.arange(6).reshape(2, 3)
    long = np.zeros(100_000)
    nearly = long.copy()
    nearly[54_321] = 1e-300
    record = np.dtype([("a", "i1"), ("b", "f8")], align=True)
    alone = [
        *(grid.T, grid.reshape(3, 2), grid.ravel(), grid.astype("u8"), grid.astype("f8")),
        *(long, nearly, np.array(1), np.int64(1), np.float32(1), np.float64(1), np.array([])),
        *(np.array(["a", "bc"]), np.array(["a", "bc"], object), np.array(["ab", "c"], object)),
        *(np.array([1], "M8[s]"), np.array([1], "M8[ms]"), np.array([1], "m8[s]")),
        *(np.array([(1, 2)], record), np.array([(1, 3)], record)),
        *(np.ma.array([1, 2], mask=mask) for mask in ([0, 1], [1, 0])),
        *(np.random.default_rng(seed) for seed in (1, 2)),
    ]
    wide = np.arange(12).reshape(2, 6)
    wide[:, ::2] = grid
    return [*([value] for value in alone), [grid, np.asfortranarray(grid), wide[:, ::2]]]


def pandas_tables():
    frame = pd.DataFrame({"a": [1, 2], "b": [3, 4]})
    days = pd.date_range("2026-01-01", periods=2)
    kinds = ["Int64", "Float64", "int64[pyarrow]", "category", "object", "Sparse[int]", "int32"]
    texts = ["object", "string[python]", "string[pyarrow]", "category"]
    alone = [
        *(frame[["b", "a"]], frame.rename(columns={"a": "c"}), frame.astype(float), frame + 1),
        *(frame.set_axis([5, 6]), frame.rename_axis("row"), frame.rename_axis(columns="c")),
        *(frame.set_index(["a", "b"]), frame.set_index(["b", "a"]), frame.iloc[::-1], frame[:0]),
        *(with_attrs(frame.copy(), unit="m"), frame["a"], frame["a"].rename("c"), frame.index),
        *(pd.Series(values, dtype=kind) for kind in kinds for values in ([1, 2], [1, 3])),
        *(pd.Series(values, dtype="Int64") for values in ([0, None], [None, 0], [0, 0])),
        *(pd.Series(v, dtype=kind) for kind in texts for v in (["a", "bc"], ["ab", "c"], [None])),
        *(pd.Series(pd.Categorical(["a"], ["a", "b"], ordered=o)) for o in (True, False)),
        *(pd.Series(days), pd.Series(days.tz_localize("UTC")), pd.Series(days.to_period("D"))),
        *(pd.Series(days.tz_localize("UTC").tz_convert("Asia/Tokyo")), days, days + days.freq),
        *(pd.Series(pd.cut([1, 2], bins)) for bins in ([0, 1, 2], [0, 1, 3])),
        *(pd.Timestamp("2026-01-01"), pd.Timestamp("2026-01-02"), pd.Timedelta(1), pd.NaT, pd.NA),
        pd.Timestamp("2026-01-01", tz="UTC"),
    ]
    words = pd.DataFrame({"w": ["x", None, "yz"]}, index=pd.date_range("2026", periods=3))
    return [
        *([value] for value in alone),
        [frame, column_by_column(a=[1, 2], b=[3, 4]), used(frame.copy())],
        [words, used(words.copy()), pickle.loads(pickle.dumps(words))],
    ]


COLUMNS = [
    *([1, 2], [1, 3], [1.0, 2.0], [0, None], [None, 0], [True, False], [False, True]),
    *(["a", "bc"], ["ab", "c"], ["", None], [None, ""], [b"a", b"bc"], [None, None]),
    *([[1], [2, 3]], [[1, 2], [3]], [[], [1]], [[None], [1]], [None, [1]]),
    *([{"x": 1}, None], [{"x": 2}, None], [{"y": 1}, None], [{"x": 1}, {"x": None}]),
    *([dt.date(2026, 1, day)] * 2 for day in (1, 2)),
    *([dt.datetime(2026, 1, 1, microsecond=m)] * 2 for m in (1, 2)),
    *([decimal.Decimal(text)] * 2 for text in ("1.5", "2.5")),
]


def arrow_tables():
    groups = []
    for values in COLUMNS:
        whole = pa.array(values)
        sliced = pa.array([values[1], *values], whole.type)[1:]
        chunked = pa.chunked_array([whole[:1], whole[1:]])
        groups.append([pa.table({"a": column}) for column in (whole, sliced, chunked)])
    table = groups[0][0]
    alone = [table.rename_columns(["b"]), table.replace_schema_metadata({"k": "v"}), table.schema]
    alone += [pa.array(words).dictionary_encode() for words in (["a", "b"], ["b", "a"])]
    return [*groups, *([value] for value in alone)]


def polars_tables():
    groups = []
    for values in COLUMNS:
        whole = pl.DataFrame({"a": values})
        pieces = pl.concat([whole[:1], whole[1:]], rechunk=False)
        groups.append([whole, pieces, pl.concat([whole, whole])[2:]])
    frame = groups[0][0]
    alone = [frame.rename({"a": "b"}), frame.cast(pl.Int32), frame["a"], pl.col("a"), pl.col("b")]
    alone += [pl.Series(words, dtype=pl.Categorical) for words in (["a", "b"], ["b", "a"])]
    alone += [pl.Series([[1, last]], dtype=pl.Array(pl.Int64, 2)) for last in (2, 3)]
    return [*groups, *([value] for value in alone)]


def groups():
    return [*plain(), *arrays(), *pandas_tables(), *arrow_tables(), *polars_tables()]
