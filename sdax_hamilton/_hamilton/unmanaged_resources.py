"""Refuses a generator that was meant as a resource, but lacks `@contextmanager`."""

import inspect
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any

from sdax_hamilton._graph.model import Node
from sdax_hamilton._hamilton.signatures import first_argument
from sdax_hamilton._types import can_fit, compile_check, type_name, unwrap


def refuse_unmanaged_resources(nodes: Mapping[str, Node]) -> None:
    """Raise `TypeError` if a consumer could take what a generator yields, but not the generator."""
    generators = {name: node for name, node in nodes.items() if _gives_a_generator(node)}
    for consumer in nodes.values() if generators else ():
        for need in consumer.needs:
            if producer := generators.get(need.source):
                for wanted in need.types:
                    _check(producer, consumer, wanted)


def _gives_a_generator(node: Node) -> bool:
    if node.fans_out or node.cleanup or node.decorate:
        return False
    return inspect.isgeneratorfunction(node.function) or inspect.isasyncgenfunction(node.function)


def _check(producer: Node, consumer: Node, wanted: Any) -> None:
    is_async = inspect.isasyncgenfunction(producer.function)
    sample = _async_generator() if is_async else _generator()
    if compile_check(wanted).fits(sample):
        return
    is_declared_as_generator = compile_check(producer.type).fits(sample)
    yielded = first_argument(unwrap(producer.type)) if is_declared_as_generator else producer.type
    if can_fit(yielded, wanted):
        raise TypeError(
            f"Node {consumer.label!r} takes {producer.label!r} as {type_name(wanted)}, but would "
            f"get a generator. If {producer.label!r} yields a resource, put "
            f"@{'async' * is_async}contextmanager on it. If it yields a series, take it as "
            f"{'Async' * is_async}Iterator[...], or fan out over it by returning "
            "Parallelizable[...]."
        )


def _generator() -> Iterator[None]:
    yield


async def _async_generator() -> AsyncIterator[None]:
    yield
