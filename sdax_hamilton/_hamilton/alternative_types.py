"""Where a plugin lets a node give another type than it declares, its consumers take that too."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Union

from sdax_hamilton._graph.model import Node
from sdax_hamilton._types import follows


def admit_alternative_types(nodes: Mapping[str, Node]) -> None:
    """Widen the type of each such node, of its edges, and of the nodes that pass its value on."""
    pending = [node for node in nodes.values() if node.alternative_type is not None]
    if not pending:
        return
    consumers: dict[str, list[Node]] = defaultdict(list)
    for node in nodes.values():
        for need in node.needs:
            consumers[need.source].append(node)
    while pending:
        producer = pending.pop()
        for consumer in consumers[producer.name]:
            consumer.needs = tuple(
                replace(need, types=tuple(_widened(hint, producer) for hint in need.types))
                if need.source == producer.name
                else need
                for need in consumer.needs
            )
            passes_on = consumer.projects == producer.name and follows(producer.type, consumer.type)
            if passes_on and consumer.alternative_type is None:
                consumer.alternative_type = producer.alternative_type
                pending.append(consumer)
        producer.type = _widened(producer.type, producer)


def _widened(hint: Any, producer: Node) -> Any:
    if follows(producer.type, hint) and not follows(producer.alternative_type, hint):
        return Union[hint, producer.alternative_type]  # noqa: UP007 (not every hint supports `|`)
    return hint
