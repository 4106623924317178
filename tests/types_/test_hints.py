import sqlite3
import typing as t
from collections import abc

import numpy as np
import numpy.typing as npt
import pandas as pd
import pytest
import typing_extensions as te

from sdax_hamilton._types import anchored, compile_check, exception_classes, type_name, unwrap
from tests.flows import build
from tests.types_.cases import Colour, Json, T, Tree, UserId


@pytest.mark.parametrize(
    "hint, name",
    [
        (t.List[int], "list[int]"),  # noqa: UP006
        (t.Tuple, "tuple"),  # noqa: UP006
        (t.Optional[sqlite3.Connection], "Connection | None"),  # noqa: UP045
        (t.Annotated[pd.DataFrame, "wide"], "DataFrame"),
        (abc.Callable[[int], None], "Callable[[int], None]"),
        (tuple[()], "tuple[()]"),
        (tuple[int, *tuple[str, ...]], "tuple[int, *tuple[str, ...]]"),
        (t.Literal["a", Colour.RED], "Literal['a', Colour.RED]"),
        (npt.NDArray[np.float64], "NDArray[float64]"),
        (dict[UserId, Json], "dict[UserId, Json]"),
        (Tree[T], "Tree[T]"),
        (t.ForwardRef("Later"), "Later"),
        (t.Any, "Any"),
        (42, "42"),
    ],
)
def test_a_name_is_short(hint, name):
    assert type_name(hint) == name


def test_unwrap_strips_the_top_only():
    item = t.Annotated[int, "id"]
    rows = te.TypeAliasType("Rows", t.Annotated[list[T], "rows"], type_params=(T,))
    assert unwrap(t.Final[rows[item]]) == list[item]


def test_exception_classes_are_found_through_wrappers_and_aliases():
    tolerated = te.TypeAliasType("Tolerated", KeyError | t.Annotated[OSError, "network"])
    assert exception_classes(int | list[ValueError] | tolerated) == (KeyError, OSError)
    assert exception_classes(t.Any) == ()


@pytest.mark.parametrize("postponed", [False, True])
@pytest.mark.parametrize("nested", ['list["Nested"]', 't.List["Nested"]', 'list["Nested | None"]'])
def test_an_anchored_alias_that_names_itself_is_checked_to_the_bottom(nested, postponed):
    source = f"Nested = t.Union[int, {nested}]\ndef f() -> Nested: ..."
    module = build(source, postponed=postponed, t=t)
    check = compile_check(anchored(t.get_type_hints(module.f)["return"], module.__name__))
    assert check.fits([[[[[[1]]]]]])
    assert not check.fits([[[[[["a"]]]]]])
