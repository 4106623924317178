"""Refuses a `prepare` that cannot work, before and after its nodes are selected."""

import inspect
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from sdax_hamilton._graph.checks import resource_names
from sdax_hamilton._graph.iterators import (
    declares_iterator,
    is_async_stream,
    is_stream,
    reread_error,
)
from sdax_hamilton._graph.model import Graph, Node
from sdax_hamilton._graph.selection import Selection
from sdax_hamilton._policy import NO_POLICY
from sdax_hamilton._wording import did_you_mean, how_to_fake, listing

_NO_NODES = (
    " The Driver has no node at all: pass a module with public functions, or a function. "
    "Functions that a module imports from elsewhere do not count."
)


def distinct_names(argument: str, given: Any) -> tuple[str, ...]:
    """The names in one of `prepare`'s collections."""
    if isinstance(given, (str, bytes)) or not isinstance(given, (list, Iterable)):
        example = f"[{given!r}]" if isinstance(given, str) else '["a", "b"]'
        raise TypeError(
            f"{argument} must be a collection of names, not a {type(given).__name__}. "
            f"Write {example}."
        )
    names = tuple(given)
    for name in names:
        if not isinstance(name, str):
            way_out = f" Write {name.__name__!r}." if hasattr(name, "__name__") else ""
            raise TypeError(f"{argument} must hold names, not a {type(name).__name__}.{way_out}")
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise ValueError(f"{argument} has a duplicate: list {listing(repeated)} only once.")
    return tuple(map(str, names))


def as_dict(argument: str, given: object) -> dict[str, Any]:
    """A copy of an argument that maps names to values, or is `None`."""
    if given is None:
        return {}
    if not isinstance(given, (dict, Mapping)):
        raise TypeError(f"{argument} must map names to values, but is a {type(given).__name__}.")
    return dict(given)


def check_names(
    graph: Graph,
    outputs: Collection[str],
    optional_inputs: Collection[str],
    override_nodes: Collection[str],
    lent: Collection[str],
) -> None:
    """Each name must be of the kind that its argument takes."""
    if not outputs:
        raise ValueError("final_vars is empty. Name at least one node to compute.")
    if others := [name for name in outputs if name not in graph.nodes]:
        needed = (need.source for node in graph.nodes.values() for need in node.needs)
        known = {*graph.nodes, *graph.config, *lent, *needed}
        for name in others:
            if name not in known:
                raise ValueError(
                    f"final_vars names {name!r}, which is unknown: it is no node, input or "
                    f"config key of this Driver.{did_you_mean(name, known)}"
                    + ("" if graph.nodes else _NO_NODES)
                )
    if optional_inputs:
        _check_optional_inputs(graph, optional_inputs)
    if override_nodes:
        _check_override_nodes(graph, override_nodes)


def check_selection(selection: Selection) -> None:
    """Everything that is acquired must have a release, and every fan-out an end."""
    _check_shared_limits(selection)
    for name in selection.outputs:
        if name in selection.nesting:
            raise ValueError(
                f"Output {name!r} has a value for each item of {selection.nesting[name][-1]!r}, "
                f"which is never collected. Add a node that takes `{name}: Collect[...]`, "
                "and ask for that."
            )
    for name, how in selection.rereads.items():
        if node := selection.nodes.get(name):
            if is_stream(node) or declares_iterator(node.type):
                raise reread_error(node.label, how)
        elif any(declares_iterator(hint) for _, hint in selection.consumers[name]):
            raise reread_error(name, how)
    for node in selection.nodes.values():
        if node.policy is not NO_POLICY:
            _check_policy(node)
        if node.lacks_shutdown:
            raise ValueError(
                f"Node {node.label!r} has no shutdown, but other nodes of its function do, so it "
                f"would leak. Add {node.label!r} to a shutdown's target_."
            )
        if node.fans_out and node.policy.retries:
            raise ValueError(
                f"Parallelizable node {node.name!r} cannot have a shutdown or retries, as its "
                "items are handed on one by one. Move those to a node that it takes or feeds."
            )
        for need in node.needs if selection.nesting else ():
            if need.collects:
                _check_collected(node, selection.nodes[need.source])
            if need.collects and _is_owned_by_its_item(need.source, selection):
                raise ValueError(
                    f"Node {node.name!r} collects {need.source!r}, but resource "
                    f"{selection.owners[need.source]!r} is released as each item ends. "
                    "Collect a node that reads what you need from it."
                )


def _check_shared_limits(selection: Selection) -> None:
    """A node that keeps its place in a `Limit` while others run could leave none for them."""
    sharers = defaultdict(list)
    for node in selection.nodes.values():
        if node.policy.limit and node.policy.limit.concurrency:
            sharers[node.policy.limit].append(node)
    for nodes in sharers.values():
        for keeper in nodes:
            if keeper.cleanup or keeper.fans_out:
                waiting = [node for node in nodes if node is not keeper]
            elif inspect.isasyncgenfunction(keeper.function):
                waiting = [n for n in nodes if any(keeper.name == need.source for need in n.needs)]
            else:
                continue
            if waiting:
                raise ValueError(
                    f"Node {keeper.label!r} keeps its place in a Limit for as long as it is in "
                    f"use, so {waiting[0].label!r}, which shares that Limit, could wait for ever. "
                    f"Give {keeper.label!r} a concurrency of its own, and not this Limit."
                )


def _check_policy(node: Node) -> None:
    policy = node.policy
    if not (node.cleanup or node.is_fake) and (policy.release or policy.exclusive is not None):
        raise ValueError(
            f"Node {node.label!r} has {'release' if policy.release else 'exclusive'}=, but is no "
            "resource. Make it a context manager, give it a shutdown, or remove that argument."
        )
    governs_call = replace(policy, read_only=False) != NO_POLICY
    if governs_call and is_stream(node) and not is_async_stream(node):
        raise ValueError(
            f"Node {node.label!r} is a sync generator, whose code runs only inside the node that "
            "reads it, so its @execution could not work. Put that on the reader, return a list, "
            "or make it an async generator."
        )


def _check_collected(collector: Node, node: Node) -> None:
    if node.policy.concurrency and is_stream(node):
        raise ValueError(
            f"Node {collector.label!r} collects the stream {node.label!r}, whose concurrency "
            "is held to its end, so reading them side by side could wait for ever. Read each "
            "stream in a node of its item, or remove concurrency=."
        )


def _is_owned_by_its_item(name: str, selection: Selection) -> bool:
    return selection.nesting.get(selection.owners.get(name, "")) == selection.nesting[name]


def defaulted_inputs(graph: Graph) -> frozenset[str]:
    """The inputs for which some node has a default."""
    needs = (need for node in graph.nodes.values() for need in node.needs)
    return frozenset(need.source for need in needs if need.optional) - {*graph.nodes, *graph.config}


def _check_optional_inputs(graph: Graph, names: Iterable[str]) -> None:
    defaulted = defaulted_inputs(graph)
    for name in names:
        if name in graph.nodes:
            cause = "is a computed node. List it in override_nodes."
        elif name in graph.config:
            cause = "is set by the config. Remove it from one or the other."
        elif name not in defaulted:
            cause = (
                "is no input with a default. An input without one needs no listing."
                + did_you_mean(name, defaulted)
            )
        else:
            continue
        raise ValueError(f"optional_inputs names {name!r}, which {cause}")


def _check_override_nodes(graph: Graph, names: Iterable[str]) -> None:
    resources = resource_names(graph.nodes)
    for name in names:
        if name in resources:
            raise ValueError(
                f"Cannot override {name!r}, which is a resource: its shutdown would be "
                "skipped, or release what it does not own. Override the nodes that use it, or "
                f"lend one from an open scope with within=. {how_to_fake(name)}"
            )
        if name not in graph.nodes:
            raise ValueError(
                f"Cannot override {name!r}, which is no computed node of this Driver."
                f"{did_you_mean(name, graph.nodes)} An input goes in inputs=."
            )
