"""Gives each `@execution` and `@shutdown` to the nodes that it is meant for."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sdax_hamilton._graph.model import Cleanup, Function, Node
from sdax_hamilton._hamilton.discovery import Release
from sdax_hamilton._hamilton.shutdowns import cleanup_for
from sdax_hamilton._hamilton.signatures import CONTEXTS, Kind
from sdax_hamilton._policy import NO_POLICY
from sdax_hamilton._wording import did_you_mean, listing
from sdax_hamilton.declarations import executions_of


class Member(NamedTuple):
    """A node that came from a function."""

    node: Node
    is_call: bool
    """Whether it calls the function itself."""
    mount: str = ""
    """The namespaces that subdags put before its name, as in `outer.inner.`."""

    def answers_to(self, target: str) -> bool:
        return any(
            f".{name}".endswith(f".{target}") and len(name) - len(target) <= len(self.mount)
            for name in (self.node.name, self.node.label)
        )


@dataclass(slots=True, eq=False)
class Site:
    """One use of a function: at the top, in one mount of a subdag, or as one pipe step."""

    function: Function
    kind: Kind
    releases: Sequence[Release]
    members: list[Member] = field(default_factory=list)

    @property
    def acquires(self) -> bool:
        return bool(self.releases) or self.kind in CONTEXTS

    @property
    def declares(self) -> bool:
        return self.acquires or bool(executions_of(self.function))


def apply_declarations(sites: Iterable[Site]) -> None:
    """Set the policy and the cleanup of the nodes of these sites."""
    by_function: dict[int, list[Site]] = defaultdict(list)
    for site in sites:
        if site.members:
            by_function[id(site.function)].append(site)
    for uses in by_function.values():
        _apply_executions(uses)
        _apply_cleanups(uses)
    for uses in by_function.values():
        for site in uses:
            for member in site.members:
                _check_resource(member.node)


def _apply_executions(uses: list[Site]) -> None:
    function = uses[0].function
    for declaration in executions_of(function):
        subject = f"@execution on {function.__name__!r}"
        choices = [[m for m in site.members if _can_govern(m)] for site in uses]
        for node in _select(choices, declaration.targets, subject):
            if node.policy is not NO_POLICY:
                raise ValueError(
                    f"Node {node.label!r} has two @execution policies. Merge them, or give each "
                    "its own target_."
                )
            node.policy = declaration.policy


def _apply_cleanups(uses: list[Site]) -> None:
    function, kind = uses[0].function, uses[0].kind
    if not any(site.acquires for site in uses):
        return
    calls = [member.node for site in uses for member in site.members if member.is_call]
    if not calls:
        raise ValueError(
            f"{function.__name__!r} acquires a resource, but its decorators leave no node that "
            "is seen to call it. Acquire the resource in a function of its own."
        )
    if kind in CONTEXTS:
        for node in calls:
            _own(node, Cleanup(None, is_async=kind is Kind.ASYNC_CONTEXT))
    reach: dict[int, tuple[Release, list[list[Member]]]] = {}
    for site in uses:
        choices = [member for member in site.members if _can_own(member)]
        for release in site.releases:
            reach.setdefault(id(release.declaration), (release, []))[1].append(choices)
    for release, reached in reach.values():
        subject = f"Shutdown {release.function.__name__!r} of {function.__name__!r}"
        owners = _select(reached, release.declaration.targets, subject)
        cleanup = cleanup_for(owners, release)
        for node in owners:
            _own(node, cleanup)
    if any(node.cleanup for node in calls):
        for node in calls:
            node.lacks_shutdown = node.cleanup is None


def _can_govern(member: Member) -> bool:
    return member.node.role != "generated" or member.node.projects is None


def _can_own(member: Member) -> bool:
    return member.is_call or member.node.role in ("function", "loader")


def _select(uses: list[list[Member]], targets: Sequence[str] | None, subject: str) -> list[Node]:
    if targets is None:
        return [_only_choice(members, subject) for members in uses]
    members = [member for use in uses for member in use]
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


def _own(node: Node, cleanup: Cleanup) -> None:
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
