"""Gives each `@execution`, `@shutdown` and `@cached` to the nodes that it is meant for."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sdax_hamilton._graph.caching import why_never_cached
from sdax_hamilton._graph.model import Cleanup, Function, Node
from sdax_hamilton._hamilton.discovery import DeclaredShutdown, Sources
from sdax_hamilton._hamilton.shutdowns import cleanup_for
from sdax_hamilton._hamilton.signatures import CONTEXTS, Kind, SignatureReader
from sdax_hamilton._policy import NO_POLICY
from sdax_hamilton._wording import did_you_mean, listing
from sdax_hamilton.declarations import cached_of, executions_of


class Member(NamedTuple):
    """A node that came from a function."""

    node: Node
    is_call: bool
    """Whether it calls the function itself."""
    mount: str = ""
    """The namespaces that subdags put before its name, as in `outer.inner.`."""

    def answers_to(self, target: str) -> bool:
        """Whether `target_=` names this node, with or without the namespaces of its subdags."""
        return any(
            f".{name}".endswith(f".{target}") and len(name) - len(target) <= len(self.mount)
            for name in (self.node.name, self.node.label)
        )


@dataclass(slots=True, eq=False, repr=False)
class FunctionUse:
    """One use of a function: at the top, in one mount of a subdag, or as one pipe step."""

    function: Function
    kind: Kind
    shutdowns: Sequence[DeclaredShutdown]
    members: list[Member] = field(default_factory=list)

    @property
    def acquires(self) -> bool:
        return bool(self.shutdowns) or self.kind in CONTEXTS


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Build:
    """What the functions of one Driver, or of one subdag in it, are turned into nodes with."""

    sources: Sources
    config: dict[str, Any]
    reader: SignatureReader = field(default_factory=SignatureReader)
    uses: list[FunctionUse] = field(default_factory=list)

    def add_use(self, function: Function, kind: Kind) -> FunctionUse:
        """Note one more use of the function, with the shutdowns that belong to it here."""
        self.uses.append(FunctionUse(function, kind, self.sources.claim(function)))
        return self.uses[-1]


def apply_declarations(uses: Sequence[FunctionUse]) -> None:
    """Set the policy, the cleanup and the caching of the nodes of these uses."""
    by_function: dict[int, list[FunctionUse]] = defaultdict(list)
    for use in uses:
        if use.members:
            by_function[id(use.function)].append(use)
    for of_one_function in by_function.values():
        _apply_executions(of_one_function)
        _apply_cleanups(of_one_function)
        _apply_caching(of_one_function)
    for use in uses:
        for member in use.members:
            _check_resource(member.node)


def _apply_executions(uses: list[FunctionUse]) -> None:
    function = uses[0].function
    for declaration in executions_of(function):
        subject = f"@execution on {function.__name__!r}"
        choices = [[m for m in use.members if _can_have_policy(m)] for use in uses]
        for node in _select(choices, declaration.targets, subject):
            if node.policy is not NO_POLICY:
                raise ValueError(
                    f"Node {node.label!r} has two @execution policies. Merge them, or give each "
                    "its own target_."
                )
            node.policy = declaration.policy


def _apply_cleanups(uses: list[FunctionUse]) -> None:
    function, kind = uses[0].function, uses[0].kind
    if not any(use.acquires for use in uses):
        return
    calls = [member.node for use in uses for member in use.members if member.is_call]
    if not calls:
        raise ValueError(
            f"{function.__name__!r} acquires a resource, but its decorators leave no node that "
            "is seen to call it. Acquire the resource in a function of its own."
        )
    if kind in CONTEXTS:
        for node in calls:
            _set_cleanup(node, Cleanup(None, is_async=kind is Kind.ASYNC_CONTEXT))
    reach: dict[int, tuple[DeclaredShutdown, list[list[Member]]]] = {}
    for use in uses:
        choices = [member for member in use.members if _can_have_shutdown(member)]
        for declared in use.shutdowns:
            reach.setdefault(id(declared.declaration), (declared, []))[1].append(choices)
    for declared, reached in reach.values():
        subject = f"Shutdown {declared.function.__name__!r} of {function.__name__!r}"
        owners = _select(reached, declared.declaration.targets, subject)
        cleanup = cleanup_for(owners, declared)
        for node in owners:
            _set_cleanup(node, cleanup)
    if any(node.cleanup for node in calls):
        for node in calls:
            node.lacks_shutdown = node.cleanup is None


def _apply_caching(uses: list[FunctionUse]) -> None:
    function = uses[0].function
    for declaration in cached_of(function):
        choices = [[m for m in use.members if _can_have_policy(m)] for use in uses]
        calls = [member.node for members in choices for member in members if member.is_call]
        if declaration.targets or not calls:
            calls = _select(choices, declaration.targets, f"@cached on {function.__name__!r}")
        for node in calls:
            if what := why_never_cached(node):
                raise ValueError(
                    f"Node {node.label!r} is {what}, which cannot be kept on disk. Move @cached to "
                    "a node that takes it, or to one before it that does the costly work."
                )
            if node.caching:
                raise ValueError(
                    f"Node {node.label!r} has @cached twice. Remove one, or give each its own "
                    "target_."
                )
            node.caching = declaration.caching


def _can_have_policy(member: Member) -> bool:
    return member.node.role != "generated" or member.node.projects is None


def _can_have_shutdown(member: Member) -> bool:
    return member.is_call or member.node.role in ("function", "loader")


def _select(choices: list[list[Member]], targets: Sequence[str] | None, subject: str) -> list[Node]:
    """The nodes that a declaration means. `choices` has a list for each use of its function."""
    if targets is None:
        return [_only_choice(members, subject) for members in choices]
    members = [member for each in choices for member in each]
    by_last_part = defaultdict(list)
    for member in members:
        for part in {member.node.name.rpartition(".")[2], member.node.label.rpartition(".")[2]}:
            by_last_part[part].append(member)
    selected: dict[Node, None] = {}
    for target in targets:
        found = [m for m in by_last_part[target.rpartition(".")[2]] if m.answers_to(target)]
        if not found:
            labels = dict.fromkeys(member.node.label for member in members)
            raise ValueError(
                f"{subject} has target_={target!r}, but can only apply to {listing(labels)}."
                + did_you_mean(target, labels)
            )
        selected.update(dict.fromkeys(member.node for member in found))
    return list(selected)


def _only_choice(members: list[Member], subject: str) -> Node:
    choices = [member for member in members if member.is_call] or members
    if len(choices) != 1:
        labels = listing(member.node.label for member in choices)
        raise ValueError(f"{subject} could apply to {labels}. Say which with target_=.")
    return choices[0].node


def _set_cleanup(node: Node, cleanup: Cleanup) -> None:
    if node.cleanup is not None:
        names = [c.shutdown.__name__ for c in (node.cleanup, cleanup) if c.shutdown]
        raise ValueError(
            f"Node {node.label!r} has two shutdowns, {listing(names)}. Remove one."
            if len(names) == 2
            else f"Node {node.label!r} is a context manager, so it releases itself and cannot "
            f"have the shutdown {listing(names)} as well. Move that code after its `yield`."
        )
    node.cleanup = cleanup


def _check_resource(node: Node) -> None:
    cleanup = node.cleanup
    if cleanup is None:
        return
    if node.fans_out:
        raise ValueError(
            f"Node {node.label!r} is Parallelizable, so it cannot be a resource. Acquire in a "
            "node before it to share one resource, or in a node after it for one in each item."
        )
    if node.policy.retries and cleanup.shutdown and not cleanup.between_attempts:
        raise ValueError(
            f"Node {node.label!r} has retries and a shutdown, so a failed attempt could leak. "
            f"Give {cleanup.shutdown.__name__!r} between_attempts=True, make the function a "
            "context manager, or remove the retries."
        )
