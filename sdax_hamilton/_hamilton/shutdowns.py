"""Refuses a shutdown that could not take the record of its acquisition."""

import inspect
import types
import typing
from collections.abc import Iterable
from typing import Any

from sdax_hamilton._graph.model import Cleanup, Function, Node
from sdax_hamilton._hamilton.discovery import DeclaredShutdown
from sdax_hamilton._hamilton.signatures import (
    Kind,
    annotations_of,
    first_argument,
    kind_of,
    layers,
    resolve_hint,
)
from sdax_hamilton._types import can_fit, explain_edge, follows, origin_of, type_name, unwrap
from sdax_hamilton.acquisition import Acquisition
from sdax_hamilton.declarations import refuse_hamilton_decorators


def accepted_type(shutdown: Function) -> Any:
    """The `T` of `(acquired: Acquisition[T]) -> None`. Raises `TypeError` for another signature."""
    refuse_hamilton_decorators(shutdown)
    annotations = annotations_of(shutdown)
    parameters = list(inspect.signature(shutdown).parameters.values())
    if any(
        inspect.isgeneratorfunction(layer) or inspect.isasyncgenfunction(layer)
        for layer in layers(shutdown)
    ):
        raise _bad_signature(shutdown, "is a generator, whose body would never run")
    if len(parameters) != 1:
        raise _bad_signature(shutdown, f"takes {len(parameters)} parameters")
    (only,) = parameters
    if only.kind not in (only.POSITIONAL_ONLY, only.POSITIONAL_OR_KEYWORD):
        raise _bad_signature(shutdown, f"takes {only.name!r} as {only.kind.description}")
    if only.default is not only.empty:
        raise _bad_signature(shutdown, f"gives {only.name!r} a default")
    if only.name not in annotations or "return" not in annotations:
        raise _bad_signature(shutdown, "lacks an annotation")
    returns = unwrap(resolve_hint(shutdown, "return", annotations["return"]))
    if returns not in (None, type(None)):
        raise _bad_signature(shutdown, f"returns {type_name(returns)}")
    record = unwrap(resolve_hint(shutdown, only.name, annotations[only.name]))
    if origin_of(record) is not Acquisition:
        raise _bad_signature(shutdown, f"takes {type_name(record)}")
    return first_argument(record)


def check_unused_shutdowns(shutdowns: Iterable[Function], nodes: Iterable[Node]) -> None:
    """A shutdown must be well formed even if config leaves it no node to release."""
    checked = {id(node.cleanup.shutdown) for node in nodes if node.cleanup}
    for shutdown in shutdowns:
        if id(shutdown) not in checked:
            accepted_type(shutdown)


def cleanup_for(nodes: Iterable[Node], declared: DeclaredShutdown) -> Cleanup:
    """The cleanup of nodes by a shutdown that accepts the type of each."""
    shutdown, declaration = declared
    accepted = accepted_type(shutdown)
    for node in nodes:
        acquired = node.type if node.raw_type is None else node.raw_type
        if not _accepts(accepted, acquired):
            raise TypeError(
                f"Shutdown {shutdown.__name__!r} cannot take what {node.label!r} acquires: "
                f"{explain_edge(acquired, accepted)}. "
                f"Annotate its parameter as Acquisition[{type_name(acquired)}]."
            )
    is_async = kind_of(shutdown) is Kind.COROUTINE
    return Cleanup(shutdown, declaration.policy, declaration.between_attempts, is_async)


def _accepts(accepted: Any, acquired: Any) -> bool:
    # No value is checked on its way into a shutdown, so a mere overlap is not enough.
    bare = unwrap(acquired)
    if typing.get_origin(bare) in (typing.Union, types.UnionType):
        return all(_accepts(accepted, member) for member in typing.get_args(bare))
    if type(bare) is type and type(unwrap(accepted)) is type:
        return follows(acquired, accepted)
    return can_fit(acquired, accepted)


def _bad_signature(shutdown: Function, fault: str) -> TypeError:
    name = shutdown.__name__
    return TypeError(
        f"Shutdown {name!r} {fault}. Write it as `def {name}(acquired: Acquisition[T]) -> None`, "
        "sync or async; the resource is `acquired.value`."
    )
