"""Compiles an annotation into a check, once."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from sdax_hamilton._types.hints import identity
from sdax_hamilton._types.leaves import Shape
from sdax_hamilton._types.parser import parse
from sdax_hamilton._types.walk import Walk

MOST_CACHED = 1_024


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Check:
    """Tells whether values fit an annotation."""

    hint: Any
    shape: Shape
    fits: Callable[[object], bool]
    exact: type | None
    """A class such that `type(value) is exact` proves the fit."""

    def explain(self, value: object) -> str:
        """A clause about a misfit, with types and keys but no values, and no full stop."""
        from sdax_hamilton._types import misfit

        return misfit.explain(self.hint, self.shape, value)

    def way_out(self, value: object, otherwise: str) -> str:
        """A sentence. A coroutine or a generator has its own, as a looser check is no fix."""
        from sdax_hamilton._types import misfit

        return misfit.unfinished_work(self.hint, self.shape, value) or otherwise


_checks: dict[Hashable, Check] = {}


def compile_check(hint: Any) -> Check:
    """The check for a hint. No hint is refused: one that is not understood accepts anything."""
    key = identity(hint)
    check = _checks.get(key)
    if check is None:
        if len(_checks) >= MOST_CACHED:
            _checks.clear()
        shape = parse(hint)
        fits = shape.fits if shape.is_flat else lambda value: Walk().holds(shape, value)
        check = _checks[key] = Check(hint, shape, fits, shape.exact)
    return check
