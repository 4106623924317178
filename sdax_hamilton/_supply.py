"""Checks the values that come from outside a plan: inputs, overrides, config and loans."""

from collections.abc import Iterable, Mapping
from typing import Any

from sdax_hamilton._graph.checks import resource_names
from sdax_hamilton._graph.iterators import is_read_once, reread_error
from sdax_hamilton._graph.model import Graph
from sdax_hamilton._graph.selection import Selection
from sdax_hamilton._types import Check, compile_check
from sdax_hamilton._wording import did_you_mean, how_to_fake, listing


class Supply:
    """The names of one kind that must be supplied, and what each must fit."""

    def __init__(
        self,
        kind: str,
        names: Iterable[str],
        graph: Graph,
        selection: Selection,
        slots: Mapping[str, int],
    ) -> None:
        self._kind = kind
        self._graph = graph
        self._selection = selection
        self._rereads = selection.rereads
        self.types: dict[str, tuple[Any, ...]] = {}
        """The distinct annotations that the consumers of each name declare."""
        self._places: list[tuple[str, int, list[tuple[str, Check]]]] = []
        self._spare_slots: dict[str, int] = {}
        """Optional inputs that nothing here takes. A scope lends them if they are given."""
        for name in names:
            declared = selection.consumers[name]
            if not declared and name in selection.inputs and name not in selection.outputs:
                self._spare_slots[name] = slots[name]
                continue
            if name in selection.overrides and name in selection.outputs:
                declared = [*declared, (name, selection.overrides[name].type)]
            hints: list[Any] = []
            checks = []
            for consumer, hint in declared:
                if hint not in hints:
                    hints.append(hint)
                    checks.append((consumer, compile_check(hint)))
            self.types[name] = tuple(hints)
            self._places.append((name, slots[name], checks))

    def fill(self, values: list[Any], given: Mapping[str, Any] | None) -> None:
        """Put the given values in their slots, or raise for the first thing wrong with them."""
        if given is None:
            given = {}
        elif type(given) is not dict and not isinstance(given, Mapping):
            raise TypeError(
                f"{self._kind.lower()}s must map names to values, but is a {type(given).__name__}."
            )
        if given.keys() != self.types.keys():
            for name in self._spare_slots.keys() & given.keys():
                values[self._spare_slots[name]] = given[name]
            given = {name: given[name] for name in given if name not in self._spare_slots}
            if given.keys() != self.types.keys():
                raise self._wrong_names(given)
        for name, slot, checks in self._places:
            values[slot] = value = given[name]
            if name in self._rereads and any(is_read_once(value, t) for t in self.types[name]):
                raise reread_error(name, self._rereads[name])
            for consumer, check in checks:
                if not check.fits(value):
                    raise TypeError(
                        f"{self._kind} {name!r} does not fit node {consumer!r}: "
                        f"{check.explain(value)}. "
                        + check.way_out(value, "Change the value or the annotation.")
                    )

    def _wrong_names(self, given: Mapping[str, Any]) -> ValueError:
        kind = self._kind.lower()
        missing = [name for name in self.types if name not in given]
        unexpected = [name for name in given if name not in self.types]
        sentences = []
        if unexpected:
            hint = self._why_unexpected(unexpected[0]) or did_you_mean(unexpected[0], self.types)
            takes = listing(self.types) or "none"
            sentences.append(
                f"Unexpected {kind} {listing(unexpected)}; the plan takes {takes}.{hint}"
            )
        if missing:
            consumers = dict.fromkeys(node for node, _ in self._selection.consumers[missing[0]])
            needed = f" ({missing[0]!r} is needed by {listing(consumers)})" if consumers else ""
            near_node = "" if kind == "override" else did_you_mean(missing[0], self._graph.nodes)
            if near_node and consumers:
                near_node += " Then correct the parameter's name."
            sentences.append(
                f"Missing {kind} {listing(missing)}{needed}. "
                f"Pass {kind}s={{{missing[0]!r}: ...}}.{'' if unexpected else near_node}"
            )
        return ValueError(" ".join(sentences))

    def _why_unexpected(self, name: str) -> str:
        selection = self._selection
        if name in selection.defaulted:
            return f" To supply {name!r}, prepare with optional_inputs=[{name!r}]."
        if name in selection.borrowed:
            return f" {name!r} is borrowed from the enclosing scope."
        if name in selection.inputs:
            return f" Pass {name!r} in inputs=."
        if name in selection.overrides:
            return f" Pass {name!r} in overrides=."
        if name in resource_names(self._graph.nodes):
            return f" {name!r} is a resource. {how_to_fake(name)}"
        if name in self._graph.nodes:
            return f" To supply {name!r}, prepare with override_nodes=[{name!r}]."
        if name in self._graph.config:
            return f" {name!r} is set by the Driver's config."
        return ""
