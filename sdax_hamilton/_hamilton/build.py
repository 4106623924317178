"""Builds the graph of a Driver's sources."""

from collections.abc import Mapping, Sequence
from typing import Any

from sdax_hamilton._graph.checks import check_edges, check_size
from sdax_hamilton._graph.model import Function, Graph, Node
from sdax_hamilton._hamilton.cached import without_helpers
from sdax_hamilton._hamilton.discovery import Sources, is_decorated
from sdax_hamilton._hamilton.shutdowns import check_idle
from sdax_hamilton._hamilton.signatures import Kind, SignatureReader, split_marker
from sdax_hamilton._hamilton.sites import Member, Site, apply_declarations
from sdax_hamilton._hamilton.substitutes import admit_substitutes


def build_graph(
    sources: Sequence[object],
    config: Mapping[str, Any],
    *,
    materializers: Sequence[object] = (),
    allow_module_overrides: bool = False,
) -> Graph:
    """The typed graph of modules and functions. Runs no node, and changes no function.

    Raises:
        TypeError, ValueError: A source or a declaration is bad. Cycles are not looked for.
    """
    config = dict(config)
    given = Sources(sources)
    check_size(sum(not is_decorated(function) for function in given.functions))
    made = _make_nodes(given, config)
    check_idle(given.shutdowns, made)
    given.refuse_strays()
    nodes = _by_name(without_helpers(made, sources), config, allow_module_overrides)
    if materializers:
        from sdax_hamilton._hamilton.materializers import add_materializers

        add_materializers(nodes, config, materializers)
    admit_substitutes(nodes)
    check_edges(nodes)
    # A key that is no name can only be meant for a decorator.
    return Graph(nodes, {key: value for key, value in config.items() if isinstance(key, str)})


def _make_nodes(given: Sources, config: dict[str, Any]) -> list[Node]:
    reader = SignatureReader()
    sites: list[Site] = []
    nodes: list[Node] = []
    for function in given.functions:
        if is_decorated(function):
            from sdax_hamilton._hamilton.expansion import expand

            nodes += expand(function, config, given, reader, sites)
            check_size(len(nodes))
        else:
            nodes.append(_plain_node(function, given, reader, sites))
    check_size(len(nodes))
    apply_declarations(sites)
    return nodes


def _plain_node(
    function: Function, given: Sources, reader: SignatureReader, sites: list[Site]
) -> Node:
    parameters, returns, kind, positional = reader.read(function)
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
    site = Site(function, kind, given.claim(function))
    if site.declares:
        site.members.append(Member(node, is_call=True))
        sites.append(site)
    return node


def _by_name(made: list[Node], config: dict[str, Any], overriding: bool) -> dict[str, Node]:
    nodes: dict[str, Node] = {}
    for node in made:
        if node.name in config:
            continue
        earlier = nodes.get(node.name)
        if earlier and not overriding:
            raise _duplicate(earlier, node)
        # Within one module, Hamilton goes by the alphabet.
        if not earlier or earlier.module != node.module or _place(earlier) <= _place(node):
            nodes[node.name] = node
    for node in made:
        if node.cleanup and (key := config.keys() & {node.name, node.label}):
            raise ValueError(
                f"The config key {min(key)!r} would replace the resource {node.label!r}, whose "
                "cleanup would then not run. Rename the key, or switch the function off with "
                "@config.when."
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
