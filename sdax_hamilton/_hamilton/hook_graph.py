"""Describes our graph in Hamilton's own classes, which is what its hooks expect to be given.

Hamilton cannot build that from the sources, as it refuses edges and functions that work here.
"""

from collections.abc import Collection
from typing import Any

from hamilton.graph import FunctionGraph
from hamilton.node import DependencyType, NodeType
from hamilton.node import Node as HamiltonNode

from sdax_hamilton._graph.model import Graph, Node
from sdax_hamilton._hamilton.signatures import REQUIRED, SignatureReader
from sdax_hamilton._types import follows


def function_graph(graph: Graph) -> Any:
    """Hamilton's `FunctionGraph`, with a node for each input and config key too."""
    reader = SignatureReader()
    described = {name: _described(node, reader) for name, node in graph.nodes.items()}
    for name, node in graph.nodes.items():
        # We let these take anything from their own function, where Hamilton declares its type.
        if node.needs and (node.projects or node.role == "validator"):
            inputs, first = described[name].input_types, node.needs[0].source
            if first in described and inputs[first][0] is Any:
                inputs[first] = (described[first].type, inputs[first][1])
    for consumer in list(described.values()):
        for name, (hint, _) in consumer.input_types.items():
            if name not in described:
                described[name] = _external(name, hint, consumer.originating_functions)
            source = described[name]
            if (
                source.user_defined
                and not follows(source.type, hint)
                and follows(hint, source.type)
            ):
                source.set_type(hint)  # An input has the narrowest type that its consumers declare.
            consumer.dependencies.append(source)
            source.depended_on_by.append(consumer)
    for key in graph.config:
        if key not in described:
            described[key] = _external(key, Any, None)
    return FunctionGraph(described, dict(graph.config))


def with_names_for(node: Any, resources: Collection[str]) -> Any:
    """The node, declaring `str` where a hook gets a resource's name. Some hooks check types."""
    named = {key: (str, kind) for key, (_, kind) in node.input_types.items() if key in resources}
    if not named and node.name not in resources:
        return node
    returns = str if node.name in resources else node.type
    return node.copy_with(typ=returns, input_types=node.input_types | named)


def _described(node: Node, reader: SignatureReader) -> Any:
    origins = (node.origin,) if node.origin else None
    if made := node.hamilton_node:
        return made.copy_with(include_refs=False, originating_functions=origins)
    if node.origin:
        parameters, returns, *_ = reader.read(node.origin)
        hints = {each.name: each.hint for each in parameters}
        defaults = {each.name: each.default for each in parameters if each.default is not REQUIRED}
    else:  # It is a fake.
        returns, hints, defaults = Any, {need.source: Any for need in node.needs}, {}
    role = NodeType.EXPAND if node.fans_out else NodeType.STANDARD
    return HamiltonNode(
        node.name,
        type(None) if returns is None else returns,
        node.function.__doc__ or "",
        node.function,
        NodeType.COLLECT if any(need.collects for need in node.needs) else role,
        {
            name: (hint, DependencyType.OPTIONAL if name in defaults else DependencyType.REQUIRED)
            for name, hint in hints.items()
        },
        tags={"module": node.module},
        originating_functions=origins,
        optional_values=defaults,
    )


def _external(name: str, hint: Any, origins: Any) -> Any:
    return HamiltonNode(name, hint, node_source=NodeType.EXTERNAL, originating_functions=origins)
