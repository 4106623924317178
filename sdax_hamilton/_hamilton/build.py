"""Builds the graph of a Driver's sources."""

from collections.abc import Mapping, Sequence
from typing import Any

from sdax_hamilton._graph.caching import CacheMode, settle_caching
from sdax_hamilton._graph.checks import check_edges, check_size
from sdax_hamilton._graph.model import Function, Graph, Node
from sdax_hamilton._hamilton.alternative_types import admit_alternative_types
from sdax_hamilton._hamilton.discovery import Sources, is_decorated
from sdax_hamilton._hamilton.function_uses import Build, Member, apply_declarations
from sdax_hamilton._hamilton.memoized_helpers import without_helpers
from sdax_hamilton._hamilton.shutdowns import check_unused_shutdowns
from sdax_hamilton._hamilton.signatures import CONTEXTS, Kind, split_marker
from sdax_hamilton._hamilton.unmanaged_resources import refuse_unmanaged_resources
from sdax_hamilton._wording import how_to_fake
from sdax_hamilton.declarations import is_declared


def build_graph(
    sources: Sequence[object],
    config: Mapping[str, Any],
    *,
    materializers: Sequence[object] = (),
    allow_module_overrides: bool = False,
    cache_mode: CacheMode = "off",
) -> Graph:
    """The typed graph of modules and functions. Runs no node, and changes no function.

    Raises:
        TypeError, ValueError: A source or a declaration is bad. Cycles are not looked for.
    """
    config = dict(config)
    given = Sources(sources)
    check_size(sum(not is_decorated(function) for function in given.functions))
    made = _make_nodes(Build(given, config))
    check_unused_shutdowns(given.shutdowns, made)
    given.refuse_unclaimed_shutdowns()
    nodes = _by_name(without_helpers(made, sources), config, allow_module_overrides)
    if materializers:
        from sdax_hamilton._hamilton.materializers import add_materializers

        add_materializers(nodes, config, materializers)
    admit_alternative_types(nodes)
    refuse_unmanaged_resources(nodes)
    check_edges(nodes)
    settle_caching(nodes, cache_mode)
    # A key that is no name can only be meant for a decorator.
    return Graph(nodes, {key: value for key, value in config.items() if isinstance(key, str)})


def _make_nodes(build: Build) -> list[Node]:
    nodes: list[Node] = []
    for function in build.sources.functions:
        if is_decorated(function):
            from sdax_hamilton._hamilton.expansion import expand

            nodes += expand(function, build)
        else:
            nodes.append(_plain_node(function, build))
        check_size(len(nodes))
    apply_declarations(build.uses)
    return nodes


def _plain_node(function: Function, build: Build) -> Node:
    parameters, returns, kind, positional = build.reader.read(function)
    fans_out, item = split_marker(returns, "Parallelizable")
    node = Node(
        name=function.__name__,
        type=item,
        needs=tuple([parameter.need for parameter in parameters]),
        function=function,
        label=function.__name__,
        module=function.__module__ or "",
        is_async=kind is Kind.COROUTINE,
        positional=positional,
        fans_out=fans_out,
        origin=function,
    )
    if kind in CONTEXTS or is_declared(function) or build.sources.claim(function):
        build.add_use(function, kind).members.append(Member(node, is_call=True))
    return node


def _by_name(made: list[Node], config: dict[str, Any], overriding: bool) -> dict[str, Node]:
    nodes: dict[str, Node] = {}
    for node in made:
        if node.name in config:
            continue
        earlier = nodes.get(node.name)
        if earlier and not overriding:
            raise _duplicate(earlier, node)
        # A later module wins. Within one module, Hamilton lets the last name in the alphabet win.
        if not earlier or earlier.module != node.module or _place(earlier) <= _place(node):
            nodes[node.name] = node
    for node in made:
        if node.cleanup and (key := config.keys() & {node.name, node.label}):
            raise ValueError(
                f"The config key {min(key)!r} would replace the resource {node.label!r}, whose "
                "cleanup would then not run. Rename the key, or switch the function off with "
                f"@config.when. {how_to_fake(node.label)}"
            )
    return nodes


def _place(node: Node) -> str:
    return f"{node.module}.{getattr(node.origin, '__qualname__', node.name)}"


def _duplicate(first: Node, second: Node) -> ValueError:
    return ValueError(
        f"Node {first.name!r} is defined twice, by {_place(first)} and by {_place(second)}. "
        "Rename one, choose between them with @config.when, or pass allow_module_overrides=True "
        "to let the later one win."
    )
