"""Builds the graph of a Driver's sources."""

from collections.abc import Mapping, Sequence
from typing import Any

from sdax_hamilton._graph.checks import check_edges, check_size
from sdax_hamilton._graph.model import Function, Graph, Node
from sdax_hamilton._hamilton.discovery import Sources, is_decorated
from sdax_hamilton._hamilton.shutdowns import check_idle
from sdax_hamilton._hamilton.signatures import Kind, SignatureReader, split_marker
from sdax_hamilton._hamilton.sites import Member, Site, apply_declarations
from sdax_hamilton.declarations import executions_of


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
    config = _own_copy(config)
    given = Sources(sources)
    check_size(sum(not is_decorated(function) for function in given.functions))
    made = _make_nodes(given, config)
    check_idle(given.shutdowns, made)
    given.refuse_strays()
    if not given.functions:
        raise ValueError(
            "A Driver needs at least one node: pass a module with public functions, or a function. "
            "Functions that a module imports from elsewhere do not count."
        )
    nodes = _by_name(_without_helpers(made, sources), config, allow_module_overrides)
    if materializers:
        from sdax_hamilton._hamilton.materializers import add_materializers

        add_materializers(nodes, config, materializers)
    check_edges(nodes)
    return Graph(nodes, config)


def _own_copy(config: Mapping[str, Any]) -> dict[str, Any]:
    for key in config:
        if not isinstance(key, str):
            raise TypeError(f"The keys of config must be names, not {type(key).__name__}.")
    return dict(config)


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


def _without_helpers(made: list[Node], sources: Sequence[object]) -> list[Node]:
    """Stock Hamilton skips a module's cached functions, so none may displace a default or node."""
    cached = [
        node
        for node in made
        if hasattr(node.function, "cache_info")
        and node.function not in sources
        and not (node.cleanup or executions_of(node.function) or is_decorated(node.function))
    ]
    if not cached:
        return made
    needs = [need for node in made for need in node.needs]
    taken = {n.source for n in needs if n.optional} - {n.source for n in needs if not n.optional}
    taken.update(node.name for node in made if node not in cached)
    return [node for node in made if not (node in cached and node.name in taken)]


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
