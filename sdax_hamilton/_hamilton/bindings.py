"""Keeps track of every parameter behind each of a node's inputs.

Hamilton keeps one type for each input, forgets defaults, and checks no literal.
"""

import functools
import inspect
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from hamilton.function_modifiers import dependencies, does, source
from hamilton.node import DependencyType
from hamilton.node import Node as HamiltonNode

from sdax_hamilton._graph.model import Need
from sdax_hamilton._hamilton.signatures import (
    REQUIRED,
    Parameter,
    annotations_of,
    parameter,
    resolve_hint,
    split_marker,
)
from sdax_hamilton._types import compile_check, origin_of, type_name

_UNKNOWN_DEFAULT = object()


class BoundInput(tuple[Any, DependencyType]):
    """An entry of Hamilton's `input_types`, which its decorators pass on through any renaming."""

    parameters: tuple[Parameter, ...]

    @classmethod
    def of(cls, *parameters: Parameter) -> "BoundInput":
        optional = all(each.need.optional for each in parameters)
        kind = DependencyType.OPTIONAL if optional else DependencyType.REQUIRED
        entry = cls((parameters[0].hint, kind))
        entry.parameters = parameters
        return entry

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as a plain tuple, so that a Spark or Ray worker need not have this package."""
        return tuple, (list(self),)


def parameters_behind(node: HamiltonNode, name: str) -> tuple[Parameter, ...]:
    """What one of a node's inputs is bound to."""
    entry = node.input_types[name]
    if isinstance(entry, BoundInput):
        return entry.parameters
    hint, kind = entry
    optional = kind is DependencyType.OPTIONAL
    default = node.default_parameter_values.get(name, _UNKNOWN_DEFAULT) if optional else REQUIRED
    return (parameter(name, split_marker(hint, "Parallelizable")[1], default),)


def need_of(node: HamiltonNode, name: str) -> Need:
    """One of a node's inputs, as an edge."""
    needs = [each.need for each in parameters_behind(node, name)]
    if len(needs) == 1 and needs[0].source == name:
        return needs[0]
    types: list[Any] = []
    for hint in (hint for need in needs for hint in need.types):
        if hint not in types:
            types.append(hint)
    optional, collects = all(n.optional for n in needs), any(n.collects for n in needs)
    return Need(name, tuple(types), optional, collects, tuple(n.source for n in needs))


def rebind(
    name: str, inputs: Mapping[str, Iterable[Parameter]], bindings: Mapping[str, Any]
) -> dict[str, BoundInput]:
    """The inputs of node `name` once `source`, `value` and `group` have bound some of them."""
    fed: dict[str, list[Parameter]] = {}
    for key, parameters in inputs.items():
        for each in parameters:
            for binding, bound in _single_bindings(bindings.get(key, source(key)), each):
                if isinstance(binding, dependencies.UpstreamDependency):
                    fed.setdefault(binding.source, []).append(bound)
                elif isinstance(binding, dependencies.LiteralDependency):
                    check_literal(name, bound, binding.value)
    for key, sharing in fed.items():
        _refuse_conflicting_defaults(name, key, sharing)
    return {key: BoundInput.of(*sharing) for key, sharing in fed.items()}


def parameterized(before: HamiltonNode, after: HamiltonNode, bindings: Mapping[str, Any]) -> Any:
    """Repair a node that `parameterize` made, which raises `KeyError` for an absent source."""
    behind = {key: parameters_behind(before, key) for key in before.input_types}
    inputs = rebind(after.name, _with_lent_defaults(behind, bindings), bindings)
    sources = {getattr(binding, "source", None) for binding in bindings.values()}
    defaults = {
        key: entry.parameters[0].default
        for key, entry in inputs.items()
        if key in sources
        and entry[1] is DependencyType.OPTIONAL
        and entry.parameters[0].default is not _UNKNOWN_DEFAULT
    }
    call = functools.partial(after.callable, **defaults) if defaults else after.callable
    return after.copy_with(input_types=inputs, callabl=call)


def _with_lent_defaults(
    behind: Mapping[str, tuple[Parameter, ...]], bindings: Mapping[str, Any]
) -> dict[str, tuple[Parameter, ...]]:
    """With `left=source("shared")`, the default of the function's own `shared` serves both."""

    def with_default(bound: Parameter, fed_by: str) -> Parameter:
        for own in () if fed_by in bindings else behind.get(fed_by, ()):
            can_lend = own.need.optional and own.default is not _UNKNOWN_DEFAULT
            if can_lend and not bound.need.optional and compile_check(bound.hint).fits(own.default):
                return parameter(bound.name, bound.hint, own.default)
        return bound

    return {
        key: tuple(with_default(p, getattr(bindings.get(key), "source", "")) for p in parameters)
        for key, parameters in behind.items()
    }


def check_literal(node: str, bound: Parameter, literal: object) -> None:
    """Raise `TypeError` if a literal does not fit the parameter that it is bound to."""
    hint = bound.hint if bound.need.collects else bound.need.types[0]
    check = compile_check(hint)
    if not check.fits(literal):
        raise TypeError(
            f"The value bound to {bound.name!r} of node {node!r} does not fit {type_name(hint)}: "
            f"{check.explain(literal)}. Correct the value or the annotation."
        )


def behind_does(decorator: does, declared: Parameter, node: str) -> Iterator[Parameter]:
    """The annotated parameters of a `does` replacement that a declared parameter feeds."""
    replacement = decorator.replacing_function
    parameters = inspect.signature(replacement).parameters
    rest = next((p for p in parameters.values() if p.kind is p.VAR_KEYWORD), None)
    mapping = decorator.argument_mapping
    names = [name for name, fed_by in mapping.items() if fed_by == declared.name]
    for name in names or {declared.name} - mapping.keys():
        taker = parameters.get(name, rest)
        if taker is None or declared.need.collects:
            continue
        try:
            hint = resolve_hint(replacement, name, annotations_of(replacement)[taker.name])
        except (KeyError, TypeError):  # Hamilton asks for no annotations here.
            continue
        if taker is rest and origin_of(hint) in (dict, Mapping):
            continue  # `**kwargs: dict` is commonly meant for all of them together.
        bound = parameter(name, hint, declared.default)
        if declared.default is not REQUIRED:
            check_literal(node, bound, declared.default)
        yield bound


def _single_bindings(binding: Any, bound: Parameter) -> Iterator[tuple[Any, Parameter]]:
    if not isinstance(binding, dependencies.GroupedDependency):
        yield binding, bound
        return
    item = parameter(bound.name, binding.resolve_dependency_type(bound.hint, bound.name))
    members = binding.sources
    for key, member in members.items() if isinstance(members, Mapping) else enumerate(members):
        yield member, replace(item, member=key)


def _refuse_conflicting_defaults(node: str, key: str, sharing: list[Parameter]) -> None:
    first, *others = sharing
    if not all(each.need.optional for each in sharing):
        return
    for other in others:
        if not _same(first.default, other.default):
            raise ValueError(
                f"Parameters {first.name!r} and {other.name!r} of node {node!r} both come from "
                f"{key!r}, but have different defaults. Give them the same default, or none."
            )


def _same(one: object, other: object) -> bool:
    return one is other or (type(one) is type(other) and (one == other) is True)
