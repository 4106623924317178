"""Adds the savers of `to.*` and the loaders of `from_.*`, as Hamilton's Builder does."""

import types
from collections.abc import Sequence
from typing import Any, Union, get_args, get_origin

from hamilton.io.materialization import ExtractorFactory, MaterializerFactory
from hamilton.node import Node as HamiltonNode

from sdax_hamilton._graph.checks import resource_names
from sdax_hamilton._graph.model import Node
from sdax_hamilton._hamilton.drafts import finish, generated
from sdax_hamilton._hamilton.refusals import refusing
from sdax_hamilton._types import follows
from sdax_hamilton._wording import how_to_fake


def add_materializers(
    nodes: dict[str, Node], config: dict[str, Any], factories: Sequence[Any]
) -> None:
    """Add the savers to `nodes`, then let each loader replace the node or input that it targets."""
    for factory in factories:
        if not isinstance(factory, MaterializerFactory | ExtractorFactory):
            raise TypeError(
                "A materializer is made by hamilton.io.materialization's to.* or from_.*, "
                f"but got {type(factory).__name__}."
            )
    modules = {node.module for node in nodes.values()}
    graph = _outline(nodes, config)
    for saver in (f for f in factories if isinstance(f, MaterializerFactory)):
        with refusing(f"Materializer {saver.id!r}"):
            made = saver.sanitize_dependencies(modules).generate_nodes(graph)
        for node in _finished(made):
            if node.name in nodes or node.name in graph.nodes:
                raise ValueError(f"Materializer id {node.name!r} is taken. Choose another.")
            nodes[node.name] = node
    graph = _outline(nodes, config)
    resources = resource_names(nodes)
    for loader in (f for f in factories if isinstance(f, ExtractorFactory)):
        if loader.target in resources:
            raise ValueError(
                f"A materializer would replace the resource {loader.target!r}, whose cleanup "
                "would then not run. Load into an ordinary node or an input. "
                + how_to_fake(loader.target)
            )
        with refusing(f"The materializer of {loader.target!r}"):
            made = loader.generate_nodes(graph)
        nodes.update((node.name, node) for node in _finished(made))
        config.pop(loader.target, None)


def _outline(nodes: dict[str, Node], config: dict[str, Any]) -> types.SimpleNamespace:
    """All that a materializer reads of a graph: the name and type of each node and input."""
    hints: dict[str, Any] = dict.fromkeys(config, Any)
    for need in (need for node in nodes.values() for need in node.needs):
        for hint in map(_without_none, need.types):
            # As in Hamilton, an input has the narrowest type that its consumers declare.
            if follows(hint, hints.get(need.source, Any)):
                hints[need.source] = hint
    hints.update((name, node.type) for name, node in nodes.items())
    outlines = {name: HamiltonNode(name, hint, input_types={}) for name, hint in hints.items()}
    return types.SimpleNamespace(nodes=outlines)


def _without_none(hint: Any) -> Any:
    """A default of `None` has made the hint optional, and no adapter is chosen by such a type."""
    others = [member for member in get_args(hint) if member is not type(None)]
    return others[0] if get_origin(hint) is Union and len(others) == 1 else hint


def _finished(made: list[HamiltonNode]) -> list[Node]:
    names = {node.name for node in made}
    return [finish(generated(node, None, names)) for node in made]
