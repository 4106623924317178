"""What an annotation asks of a value, and whether an edge between two annotations can fit.

`hints` reads annotations and `parser` turns them into shapes: the `leaves`, `containers` and
`unions`. A shape checks a whole column of values at once; one value is a column of one. `walk`
keeps that linear on nested values, `misfit` finds what went wrong, and `edges` compares shapes.
"""

from sdax_hamilton._types.check import Check, compile_check
from sdax_hamilton._types.edges import can_fit, explain_edge, follows
from sdax_hamilton._types.hints import (
    anchored,
    declared_classes,
    exception_classes,
    origin_of,
    unwrap,
)
from sdax_hamilton._types.names import type_name

__all__ = [
    "Check",
    "anchored",
    "can_fit",
    "compile_check",
    "declared_classes",
    "exception_classes",
    "explain_edge",
    "follows",
    "origin_of",
    "type_name",
    "unwrap",
]
