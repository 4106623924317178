"""Decorators that hold functions of their own: `subdag`, its parameterized form, `with_columns`."""

import copy
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from types import TracebackType
from typing import Any

from hamilton import function_modifiers as modifiers
from hamilton.function_modifiers.recursive import with_columns_base
from hamilton.node import Node as HamiltonNode

from sdax_hamilton._hamilton.bindings import BoundInput, check_literal, parameters_behind
from sdax_hamilton._hamilton.discovery import Sources
from sdax_hamilton._hamilton.drafts import Draft
from sdax_hamilton._hamilton.hamilton_internals import SUBDAG_LITERAL
from sdax_hamilton._hamilton.pipes import PIPES
from sdax_hamilton._hamilton.signatures import Parameter, parameter
from sdax_hamilton.declarations import HAMILTON_STAGES

Expand = Callable[[Collection[object], dict[str, Any]], Iterable[Draft]]

_TAG = "sdax_hamilton.draft"


class _Carried(BaseException):
    """Takes an error out through `resolve_nodes`, which logs every `Exception`."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class InnerFunctions:
    """Goes into a decorator in place of all its functions, and gives it their nodes.

    To Hamilton it is a function that is its own `NodeCreator`. Enter it while the decorator works.
    """

    name = __name__ = "inner_functions"

    def __init__(self, sources: Collection[object], expand: Expand) -> None:
        self._sources = sources
        self._expand = expand
        self._drafts: list[Draft] = []

    def __call__(self) -> None:
        raise TypeError("The functions of a subdag are called through their nodes.")

    def __enter__(self) -> None:
        self.generate = [self]

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        del self.generate
        if isinstance(error, _Carried):
            raise error.error from error.error.__cause__

    def get_lifecycle_name(self) -> str:
        return "generate"

    def required_config(self) -> None:
        return None

    def optional_config(self) -> None:
        return None

    def generate_nodes(self, fn: object, config: dict[str, Any]) -> list[HamiltonNode]:
        try:
            drafts = list(self._expand(self._sources, config))
        except Exception as error:
            raise _Carried(error) from None
        nodes = []
        for draft in drafts:
            nodes.append(draft.node.copy_with(tags={**draft.node.tags, _TAG: len(self._drafts)}))
            self._drafts.append(draft)
        return nodes

    def holds(self, node: HamiltonNode) -> bool:
        return _TAG in node.tags

    def draft(self, node: HamiltonNode) -> Draft | None:
        """The draft of an inner function's node, now that the decorator has mounted it."""
        if not self.holds(node):
            return None
        tags = dict(node.tags)
        draft: Draft = self._drafts[tags.pop(_TAG)]
        return draft.continued_as(node.copy_with(tags=tags, originating_functions=None))


def _functions_attribute(decorator: object) -> str | None:
    if isinstance(decorator, modifiers.parameterized_subdag):
        return "load_from"
    if isinstance(decorator, modifiers.subdag | with_columns_base):
        return "subdag_functions"
    return None


def intercept(decorator: Any, expand: Expand) -> tuple[Any, InnerFunctions]:
    """The decorator, or a copy of it whose functions go through `expand`."""
    attribute = _functions_attribute(decorator)
    inner = InnerFunctions(getattr(decorator, attribute) if attribute else (), expand)
    if attribute:
        decorator = copy.copy(decorator)
        setattr(decorator, attribute, [inner])
    return decorator, inner


def claim_inner_functions(decorator: Any, given: Sources) -> None:
    """Claim these functions' shutdowns now, or they would be refused if config turns them off."""
    functions = [step.fn for step in decorator.transforms] if isinstance(decorator, PIPES) else []
    if (attribute := _functions_attribute(decorator)) and (held := getattr(decorator, attribute)):
        functions = modifiers.subdag.collect_functions(held)
    for function in functions:
        given.claim(function)
        for stage in HAMILTON_STAGES:
            for inner in getattr(function, stage, ()):
                claim_inner_functions(inner, given)


def check_mounted_inputs(creator: object, drafts: list[Draft]) -> list[Draft]:
    """Hold each of a subdag's `inputs` to every parameter that it feeds, not just to the last."""
    if _functions_attribute(creator) is None:
        return drafts
    fed: dict[str, list[tuple[str, Parameter]]] = defaultdict(list)
    for draft in drafts:
        for key in draft.node.input_types:
            fed[key] += ((draft.node.name, each) for each in parameters_behind(draft.node, key))
    return [draft if draft.names else _mounted(draft, fed[draft.node.name]) for draft in drafts]


def _mounted(draft: Draft, fed: list[tuple[str, Parameter]]) -> Draft:
    node = draft.node
    if draft.call is not None or not fed:
        return draft
    if draft.projects:
        taken = [parameter(each.name, each.need.types[0]) for _, each in fed]
        (source,) = node.input_types
        alias = node.copy_with(typ=taken[0].hint, input_types={source: BoundInput.of(*taken)})
        return replace(draft, node=alias)
    if getattr(node.callable, "__name__", None) == SUBDAG_LITERAL:
        for consumer, each in fed:
            check_literal(consumer, each, node.callable())
    return draft
