"""Annotations, each with values that fit it and values that do not."""

# ruff: noqa: E501

import collections
import datetime
import enum
import io
import numbers
import pathlib
import sys
import tempfile
import types
import typing as t
from collections import abc
from unittest import mock

import numpy as np
import numpy.typing as npt
import pandas as pd
import pandera.pandas as pa
import pandera.typing.polars
import polars as pl
import pydantic
import typing_extensions as te
from hamilton.htypes import column

T = t.TypeVar("T")
Ts = t.TypeVarTuple("Ts")
UserId = t.NewType("UserId", int)
Json = te.TypeAliasType("Json", int | str | list["Json"] | dict[str, "Json"] | None)
Tree = te.TypeAliasType("Tree", t.Union[T, list["Tree[T]"]], type_params=(T,))  # noqa: UP007
Text = te.TypeAliasType("Text", int | abc.Sequence["Text"])


class Animal: ...


class Dog(Animal): ...


class Colour(enum.StrEnum):
    RED = "red"
    BLUE = "blue"


class Box(t.Generic[T]): ...


class Reply(pydantic.BaseModel, t.Generic[T]):
    body: T


class Closes(t.Protocol):
    def close(self) -> None: ...


@t.runtime_checkable
class Named(t.Protocol):
    name: str


class Touchy:
    @property
    def name(self):
        raise AssertionError("a check ran a property")


class Movie(t.TypedDict):
    title: str
    year: t.NotRequired[int]


class Postponed(te.TypedDict):
    title: "te.ReadOnly[str]"
    year: "t.NotRequired[int]"
    studio: "t.NotRequired[OnlyForTypeCheckers]"  # noqa: F821
    sequel: "t.NotRequired[Postponed]"


class Page(t.TypedDict, t.Generic[T]):
    rows: list[T]


class Tagged(Page[int], t.Generic[T]):
    tag: T


class Point(t.NamedTuple):
    x: float
    y: "float"


class Schema(pa.DataFrameModel):
    a: int


def cases(table):
    """One case for each line: an annotation, values that fit, and values that misfit."""
    lines = (line.split(" :: ") for line in table.strip().splitlines() if line)
    return [(columns[0], *(eval(text, _NAMES) for text in columns)) for columns in lines]


_NAMES = {
    **globals(),
    **{module.__name__: module for module in (collections, datetime, io, numbers, pathlib)},
    **{module.__name__: module for module in (tempfile, types, pandera)},
    "mock": mock,
    "np": np,
    "npt": npt,
    "pd": pd,
    "pl": pl,
    "column": column,
}

CASES = cases("""
int :: [1, True, np.int8(1), np.uint64(1)] :: [1.0, "1", None, np.float64(1), np.timedelta64(1, "s")]
float :: [1.5, 0, np.float32(1), np.int64(1)] :: ["1", 1j]
complex :: [1j, 1.0, 1, np.complex64(1)] :: ["1"]
bool :: [True, np.bool_(True)] :: [1, np.int8(1)]
str :: ["a", np.str_("a"), Colour.RED] :: [b"a"]
datetime.date :: [datetime.date.min, pd.Timestamp(0), np.datetime64("2020")] :: ["2020"]
numbers.Real :: [1, 1.5] :: [1j]
np.floating[t.Any] :: [np.float32(1)] :: [1.0]
None :: [None] :: [0]
Animal :: [Animal(), Dog(), mock.Mock(spec=Dog)] :: [Animal, object()]
Dog :: [Dog()] :: [Animal()]
Colour :: [Colour.RED] :: ["red"]
t.Any :: [1, None] :: []
object :: [1, None] :: []
t.Never :: [] :: [None]
t.LiteralString :: ["a"] :: [1]
t.TypeGuard[int] :: [True] :: [1]
te.TypeIs[int] :: [True] :: [1]
t.Self :: [1] :: []
UserId :: [4] :: ["4"]
t.Annotated[int, "metres"] :: [1] :: ["1"]
t.Annotated[list[int], [np.zeros(2)]] :: [[1]] :: [["1"]]
t.Final[int] :: [1] :: ["1"]
T :: [1, None] :: []
t.TypeVar("Bound", bound=Animal) :: [Dog()] :: [1]
t.AnyStr :: ["a", b"a"] :: [1]

int | None :: [1, None] :: ["1"]
t.Union[int, str] :: [1, "a"] :: [None]
t.Optional[list[int]] :: [None, [1]] :: [["a"], (1,)]
list[int] | list[str] :: [[], [1], ["a"]] :: [[1, "a"], 1]
list[list[int] | list[str] | None] :: [[[1], ["a"], None]] :: [[[1], [1, "a"]], [1]]
t.Literal[1] :: [1, np.int64(1)] :: [True, 1.0, 2, [1], np.ones(2)]
t.Literal[True] :: [True, np.bool_(True)] :: [1, False]
t.Literal["red", None] :: ["red", None, Colour.RED] :: ["blue"]
t.Literal[Colour.RED] :: [Colour.RED] :: [Colour.BLUE, "red"]
list[t.Literal["a", 0] | float] :: [["a", 0, 1.5]] :: [["a", "b"]]
list[t.Literal["a", 0]] :: [["a"], ["a", 0], []] :: [["b"], ["a", False]]

list :: [[], [1, "a"]] :: [()]
t.List :: [[1]] :: [()]
list[int] :: [[], [1, True, np.int8(1)]] :: [[1, "a"], (1,), [[1]]]
t.List[str] :: [["a"]] :: [[1]]
list[float] :: [[1, 1.5]] :: [[1, None]]
list[Animal] :: [[Dog(), mock.Mock(spec=Dog)]] :: [[Dog(), 1]]
set[int] :: [{1}] :: [{"a"}, frozenset({1})]
frozenset[int] :: [frozenset({1})] :: [frozenset("a")]
collections.deque[int] :: [collections.deque([1])] :: [collections.deque("a"), [1]]
abc.Sequence[int] :: [(1,), [1], range(10**30), b"a", ""] :: ["a", {1}, ("a",), np.ones(1)]
abc.Sequence[str] :: ["ab", collections.UserList("ab")] :: [range(1), collections.UserList([1])]
abc.Set[int] :: [{1}, {1: 2}.keys()] :: [{"a": 1}.keys()]
abc.Iterable[int] :: [[1], {1: "a"}, iter("a"), np.ones(1)] :: [["a"], {1: "a"}.values(), 1]
abc.Collection[int] :: [{1}] :: [iter([1]), {"a"}]
abc.ItemsView[str, int] :: [{"a": 1}.items()] :: [{"a": "b"}.items()]
dict[str, int] :: [{}, {"a": 1}, collections.Counter("a")] :: [{1: 1}, {"a": "b"}, [("a", 1)]]
dict[str, t.Any] :: [{"a": None}] :: [{1: None}]
abc.Mapping[str, int] :: [types.MappingProxyType({"a": 1})] :: [collections.UserDict(a="b")]
collections.Counter[str] :: [collections.Counter("a")] :: [collections.Counter([1]), {"a": 1}]
t.DefaultDict[str, int] :: [collections.defaultdict(int, a=1)] :: [{"a": 1}]
list[dict[str, list[int]]] :: [[{"a": [1]}, {}]] :: [[{"a": [1]}, {"b": [None]}]]

t.Tuple :: [(), (1, "a")] :: [[]]
tuple[()] :: [()] :: [(1,)]
tuple[int, str] :: [(1, "a")] :: [(1,), ("a", 1), (1, "a", 1), [1, "a"]]
tuple[int, ...] :: [(), (1, 2)] :: [(1, "a")]
tuple[t.Any, t.Any] :: [(1, "a")] :: [(1,)]
tuple[int, *tuple[str, ...], None] :: [(1, None), (1, "a", "b", None)] :: [(1,), (1, 2, None), (1, "a")]
tuple[int, t.Unpack[tuple[str, str]]] :: [(1, "a", "b")] :: [(1, "a"), (1, "a", 2)]
tuple[int, *Ts] :: [(1,), (1, "a", None)] :: [(), ("a",)]
Point :: [Point(1, 2.5)] :: [Point(1, "a"), (1, 2)]
collections.namedtuple("Plain", "a") :: [] :: [(1,)]
Movie :: [{"title": "a"}, {"title": "a", "year": 1, "more": 1}] :: [{}, {"title": "a", "year": "b"}, []]
list[Movie] :: [[{"title": "a"}]] :: [[{"title": "a"}, collections.defaultdict(str)]]
Postponed :: [{"title": "a"}, {"title": "a", "studio": 1}] :: [{}, {"title": "a", "sequel": {"title": 1}}]
Page[int] :: [{"rows": [1]}] :: [{"rows": ["a"]}]
Tagged[str] :: [{"rows": [1], "tag": "a"}] :: [{"rows": ["a"], "tag": "a"}, {"rows": [], "tag": 1}]

abc.Iterator[int] :: [iter("a")] :: [[1]]
t.Generator[int, None, None] :: [(c for c in "a")] :: [iter("a")]
t.Callable[[int], int] :: [abs, Dog] :: [1]
t.Callable[t.Concatenate[int, t.ParamSpec("P")], int] :: [abs] :: [1]
t.Hashable :: [1] :: [[]]
type :: [int] :: [1]
type[Animal] :: [Animal, Dog] :: [Dog(), int]
t.Type[int | str] :: [bool, str] :: [float]
type[t.Any] :: [int, list[int]] :: [1]
type[Closes] :: [io.StringIO] :: [io.StringIO()]
Box[int] :: [Box()] :: [1]
Reply[int] :: [Reply(body=1), Reply[int](body=1)] :: [{"body": 1}]
Closes :: [io.StringIO(), mock.Mock()] :: [1]
Named :: [types.SimpleNamespace(name="a"), Touchy(), pathlib.Path()] :: [Dog()]
t.SupportsIndex :: [1] :: [1.5]
t.TextIO :: [io.StringIO()] :: ["a.txt"]
t.IO[bytes] :: [io.BytesIO()] :: [b"a"]
t.Pattern[str] :: [__import__("re").compile("a")] :: ["a"]

Json :: [1, {"a": [1, {"b": None}]}] :: [1.5, {"a": [1, {"b": 1.5}]}, [{1: 1}]]
Tree[int] :: [1, [1, [[2]]]] :: ["a", [1, [["a"]]]]
Text :: ["añ€", [1, ["€"]], collections.UserString("€")] :: [[None]]
42 :: [1] :: []
[int, str] :: [1] :: []
len :: [1] :: []
np.zeros(2) :: [1] :: []

npt.NDArray[np.float64] :: [np.zeros(2)] :: [[0.0]]
npt.ArrayLike :: [1, [1.5], np.zeros(2), pd.Series([1])] :: [None]
column[pd.Series, int] :: [pd.Series([1])] :: [[1]]
pandera.typing.DataFrame[Schema] :: [pd.DataFrame({"a": [1]})] :: [pd.Series([1]), pl.DataFrame()]
pandera.typing.Series[int] :: [pd.Series([1])] :: [pd.DataFrame()]
pandera.typing.polars.LazyFrame[Schema] :: [pl.LazyFrame()] :: [pl.DataFrame()]
pl.DataFrame :: [pl.DataFrame()] :: [pd.DataFrame()]
""")

if sys.version_info >= (3, 12):
    exec(
        """
type Rows = list[dict[str, int]]
type Swapped[K, V] = dict[V, K]
type Nested[T] = T | list[Nested[T]]
type Growing[T] = T | list[Growing[tuple[T, T]]] | set[Growing[list[T]]]
type Itself = Itself | int
type Unimported = list[OnlyForTypeCheckers]
type Call[**P, R] = abc.Callable[P, R]
def bounded[B: Animal, U: OnlyForTypeCheckers](): ...
""",
        _NAMES,
    )
    CASES += cases("""
Rows :: [[{"a": 1}]] :: [[{"a": "b"}]]
Swapped[int, str] :: [{"a": 1}] :: [{1: "a"}]
Nested[int | None] :: [[1, [[None]]]] :: [[1, [["a"]]]]
Growing[int] :: [1, [(1, 1)]] :: [[1]]
Itself :: [1] :: []
Unimported :: [[1]] :: []
Call[[int], str] :: [str] :: [1]
bounded.__type_params__[0] :: [Dog()] :: [1]
bounded.__type_params__[1] :: [1] :: []
""")
