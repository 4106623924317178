"""Hamilton's nodes, with what we know of each, from one decorator to the next."""

import functools
import inspect
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from hamilton.function_modifiers import cache
from hamilton.node import Node as HamiltonNode

from sdax_hamilton._graph.model import Function, Node, Role
from sdax_hamilton._hamilton.arguments import arguments_of
from sdax_hamilton._hamilton.bindings import BoundInput, need_of
from sdax_hamilton._hamilton.function_uses import FunctionUse, Member
from sdax_hamilton._hamilton.hamilton_internals import PROJECTIONS, ROLES
from sdax_hamilton._hamilton.replay import made_async
from sdax_hamilton._hamilton.signatures import CONTEXTS, parameter, split_marker
from sdax_hamilton._hamilton.stand_ins import StandIn, UserCall


@dataclass(frozen=True, slots=True)
class Draft:
    """A node on its way through the decorators. If it is async, its callable says so."""

    node: HamiltonNode
    origin: Function | None
    call: UserCall | None = None
    role: Role = "generated"
    projects: bool = False
    """Whether it passes on its first input, or a part of it."""
    suffix: str = ""
    """What decorators have added to the name that the user knows."""
    true_type: Any = None
    """Set where Hamilton declares a type that the value need not have."""
    alternative_type: Any = None
    names: Mapping[FunctionUse, str] = field(default_factory=dict)
    """The uses of functions that it came from, with the name that it had in each."""
    bindings: Mapping[str, Any] = field(default_factory=dict)
    """What `parameterize`, or a step of a pipe, has bound the function's parameters to."""

    def continued_as(self, node: HamiltonNode) -> "Draft":
        """The same work in a node that may have been renamed or wrapped."""
        is_async = inspect.iscoroutinefunction(self.node.callable)
        if is_async and not inspect.iscoroutinefunction(node.callable):
            node = node.copy_with(callabl=made_async(node.callable))
        return replace(self, node=node)

    def renamed_as(self, node: HamiltonNode) -> "Draft":
        """As `continued_as`, but it keeps its label if its name only grew, as `f` to `f_raw`."""
        added = node.name.removeprefix(self.node.name)
        suffix = "" if added == node.name else self.suffix + added
        return replace(self.continued_as(node), suffix=suffix)

    def with_stand_in(self) -> "Draft":
        """As a decorator should see it: an async callable must let a sync wrapper replay it."""
        call = self.node.callable
        if isinstance(call, StandIn) or not inspect.iscoroutinefunction(call):
            return self
        return replace(self, node=self.node.copy_with(callabl=StandIn(call, call, is_async=True)))


def generated(node: HamiltonNode, origin: Function | None, siblings: Collection[str]) -> Draft:
    """The draft of a node that a decorator has just added."""
    is_stock = str(getattr(node.callable, "__module__", "")).startswith("hamilton.")
    maker = getattr(node.callable, "__name__", "") if is_stock else ""
    role, projects = ROLES.get(maker, "generated"), maker in PROJECTIONS
    first = next(iter(node.input_types), None)
    if (projects or role == "validator") and first in siblings:
        # Its input comes from the same function, and is type-checked there, so accept anything.
        inputs = {**node.input_types, first: BoundInput.of(parameter(str(first), Any))}
        node = node.copy_with(input_types=inputs)
    true_type: Any = None
    if role == "loader":  # Hamilton declares `(metadata, data)`, but gives `(data, metadata)`.
        true_type = tuple[node.type.__args__[1], Any]
    elif role == "saver":
        true_type = Any
    return Draft(node, origin, role=role, projects=projects, true_type=true_type)


def finish(draft: Draft) -> Node:
    """The graph's node for a draft, added to the members of each use that it came from."""
    made, call = draft.node, draft.call
    fans_out, item = split_marker(made.type, "Parallelizable")
    node = Node(
        name=made.name,
        type=item if draft.true_type is None else draft.true_type,
        needs=tuple(need_of(made, name) for name in made.input_types),
        function=made.callable,
        label=made.name.removesuffix(draft.suffix),
        module=getattr(draft.origin, "__module__", None) or "",
        is_async=inspect.iscoroutinefunction(made.callable),
        projects=next(iter(made.input_types), None) if draft.projects else None,
        fans_out=fans_out and (call is not None or not draft.projects),
        alternative_type=draft.alternative_type,
        cache_behavior=made.tags.get(cache.BEHAVIOR_KEY),
        role=draft.role,
        origin=draft.origin,
        hamilton_node=made,
    )
    if call is not None:
        node.function = call.function
        node.is_async = node.is_async and call.use.kind not in CONTEXTS
        node.decorate = functools.partial(call.decorate, made.callable)
        if signature := call.signature:
            node.raw_type = None if signature.returns == made.type else signature.returns
            names = [each.name for each in signature.parameters]
            if getattr(made.callable, "target", None) is call and list(made.input_types) == names:
                node.decorate, node.positional = None, signature.positional
            else:
                node.arguments = functools.partial(arguments_of, made, draft.bindings)
    for use, name in draft.names.items():
        mount = made.name[: max(made.name.rfind(name), 0)]
        use.members.append(Member(node, call is not None and call.use is use, mount))
    return node
