"""Checks a nested value level by level: in linear time, without recursion, cycles and all.

A *sweep* opens whole columns of containers until none is left, and fails at the first misfit.
Two things cannot be settled by the column: a value that several members of a union might
describe, and a container that an earlier sweep met. Each becomes a *claim*, which gets sweeps of
its own and is taken as true meanwhile. A claim that runs out of options fails the sweeps that
leaned on it. So no container is opened more than twice for one shape.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from sdax_hamilton._types.containers import BUILT_INS, Container
from sdax_hamilton._types.leaves import Column, Shape

# Up to this many items, to check a container again costs about as much as to remember it.
_FEW_ITEMS = 16


@dataclass(slots=True, eq=False, repr=False)
class _Claim:
    """That a value passes one of some tests."""

    value: object
    tests: list[Callable[[Column, "Walk"], bool]]
    """Those that have not failed. The last is the one on trial."""
    dependents: list["_Sweep"] = field(default_factory=list)


_Sweep = tuple[_Claim, int]
"""A claim, and how many tests it had left."""


class Walk:
    """One check of one nested value."""

    __slots__ = ("_claims", "_kept", "_met", "_sweep", "_unopened", "_untried")
    _sweep: _Sweep

    def __init__(self) -> None:
        self._claims: dict[tuple[tuple[Container, ...], int], _Claim] = {}
        self._untried: list[_Claim] = []
        self._unopened: dict[Container, list[Any]] = {}
        self._met: dict[Container, dict[int, _Sweep]] = defaultdict(dict)
        self._kept: list[Column] = []  # An id means something only while its object lives.

    def holds(self, shape: Shape, value: object) -> bool:
        """Whether the value fits the shape."""
        root = _Claim(value, [shape.all_fit])
        self._untried.append(root)
        while self._untried:
            claim = self._untried.pop()
            if not self._passes(claim):
                self._fail(self._sweep)
        return bool(root.tests)

    def open(self, container: Container, values: Column) -> bool:
        """Have the contents of the values checked, now or later in this sweep."""
        if not values:
            return True
        if container.is_flat and _are_small(values):
            return container.contents_fit(values, None)
        self._unopened.setdefault(container, []).extend(values)
        return True

    def assume(self, options: tuple[Container, ...], value: object) -> bool:
        """Lean on the value fitting one of the options. False if it is known not to."""
        claim = self._claims.get((options, id(value)))
        if claim is None:
            claim = _Claim(value, [option.contents_fit for option in reversed(options)])
            self._claims[options, id(value)] = claim
            self._untried.append(claim)
        claim.dependents.append(self._sweep)
        return bool(claim.tests)

    def _passes(self, claim: _Claim) -> bool:
        self._sweep = (claim, len(claim.tests))
        unopened = self._unopened = {}
        passing = claim.tests[-1]((claim.value,), self)
        while passing and unopened:
            container = next(iter(unopened))
            passing = self._open_once(container, unopened.pop(container))
        return passing

    def _open_once(self, container: Container, values: Column) -> bool:
        met = self._met[container]
        fresh = dict(zip(map(id, values), values, strict=True))
        for key in fresh.keys() & met.keys():
            value = fresh.pop(key)
            if met[key] is not self._sweep and not self.assume((container,), value):
                return False
        met.update(dict.fromkeys(fresh, self._sweep))
        self._kept.append(values)
        return container.contents_fit(fresh.values(), self)

    def _fail(self, sweep: _Sweep) -> None:
        failed = [sweep]
        while failed:
            claim, tests_left = failed.pop()
            if len(claim.tests) != tests_left:
                continue  # It has failed already, for another reason.
            claim.tests.pop()
            if claim.tests:
                self._untried.append(claim)
            else:
                failed += claim.dependents


def _are_small(values: Column) -> bool:
    if not BUILT_INS.issuperset(map(type, values)):
        return False
    return sum(map(len, values)) <= _FEW_ITEMS * len(values)
