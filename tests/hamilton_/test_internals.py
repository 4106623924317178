"""Pins the private names of Hamilton that we use."""

import inspect

import pytest
from hamilton.function_modifiers import adapters, expanders, recursive, validation

from sdax_hamilton._hamilton.hamilton_internals import PROJECTIONS, ROLES, SUBDAG_LITERAL


@pytest.mark.parametrize("name", sorted([*PROJECTIONS, *ROLES, SUBDAG_LITERAL]))
def test_hamilton_still_generates_a_callable_of_this_name(name):
    sources = map(inspect.getsource, (adapters, expanders, recursive, validation))

    assert any(f"    def {name}(" in source for source in sources)
