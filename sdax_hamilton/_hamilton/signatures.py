"""Reads what a function takes and gives, and refuses a signature that cannot be a node's."""

import collections.abc
import contextlib
import enum
import inspect
import types
import typing
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from sdax_hamilton._graph.model import Function, Need
from sdax_hamilton._types import anchored, compile_check, origin_of, type_name, unwrap

REQUIRED: Any = inspect.Parameter.empty
"""The default of a parameter that has none."""


class Kind(enum.Enum):
    """What a call gives."""

    VALUE = enum.auto()
    COROUTINE = enum.auto()
    CONTEXT = enum.auto()
    ASYNC_CONTEXT = enum.auto()


CONTEXTS = (Kind.CONTEXT, Kind.ASYNC_CONTEXT)
_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
# Every function that one of these decorators returns has the same code object.
_CONTEXT_CODE = contextlib.contextmanager(iter).__code__
_ASYNC_CONTEXT_CODE = contextlib.asynccontextmanager(aiter).__code__
_YIELDERS = (
    collections.abc.Generator,
    collections.abc.Iterator,
    collections.abc.Iterable,
    collections.abc.AsyncGenerator,
    collections.abc.AsyncIterator,
    collections.abc.AsyncIterable,
    contextlib.AbstractContextManager,
    contextlib.AbstractAsyncContextManager,
)


@dataclass(slots=True, eq=False, repr=False)
class Parameter:
    """A parameter, and the edge that feeds it by its own name."""

    name: str
    hint: Any
    default: Any
    need: Need
    member: int | str | None = None
    """For one member of a `group(...)`, its index or key in the parameter's value."""


class Signature(NamedTuple):
    """A function's resolved annotations."""

    parameters: list[Parameter]
    returns: Any
    """The type of the value, once it is awaited or entered."""
    kind: Kind
    positional: bool


def layers(function: Function) -> Iterator[Any]:
    """A function, and each one that it wraps, from the outside in."""
    innermost = inspect.unwrap(function) if hasattr(function, "__wrapped__") else function
    layer: Any = function
    while layer is not innermost:
        yield layer
        layer = layer.__wrapped__
    yield innermost


def globals_of(function: Function) -> dict[str, Any]:
    """The namespace in which a function was written."""
    *_, innermost = layers(function)
    return getattr(innermost, "__globals__", {})


def kind_of(function: Function) -> Kind:
    """What calling a function gives, seen through its wrappers."""
    for layer in layers(function):
        code = getattr(layer, "__code__", None)
        if code is _CONTEXT_CODE:
            return Kind.CONTEXT
        if code is _ASYNC_CONTEXT_CODE:
            return Kind.ASYNC_CONTEXT
        if code.co_flags & inspect.CO_COROUTINE if code else inspect.iscoroutinefunction(layer):
            return Kind.COROUTINE
    return Kind.VALUE


def split_marker(hint: Any, marker: str) -> tuple[bool, Any]:
    """Whether a hint is Hamilton's `Parallelizable` or `Collect`; and its item type, or itself."""
    if type(hint) is type:
        return False, hint
    bare = unwrap(hint)
    origin = origin_of(bare)
    if getattr(origin, "__module__", None) == "hamilton.htypes" and origin.__name__ == marker:
        return True, first_argument(bare)
    return False, hint


def parameter(name: str, hint: Any, default: Any = REQUIRED) -> Parameter:
    """A parameter of a resolved type. A default of `None` lets it take `None`."""
    collects, taken = split_marker(split_marker(hint, "Parallelizable")[1], "Collect")
    if default is None and not collects and not compile_check(taken).fits(None):
        taken = typing.Optional[taken]  # noqa: UP045 (not every hint supports `|`)
    return Parameter(name, hint, default, Need(name, (taken,), default is not REQUIRED, collects))


def resolve_hint(function: Function, name: str, annotation: Any) -> Any:
    """Evaluate one annotation of a function, postponed or not."""
    if type(annotation) is type:
        return annotation
    holder = types.SimpleNamespace(__annotations__={name: annotation})
    variables = {item.__name__: item for item in getattr(function, "__type_params__", ())}
    try:
        hints = typing.get_type_hints(holder, globals_of(function), variables, include_extras=True)
    except Exception as error:
        raise _unreadable(function, error) from None
    return anchored(hints[name], function.__module__)


def annotations_of(function: Function) -> Mapping[str, Any]:
    """A function's annotations as written."""
    try:
        for layer in layers(function):
            if annotations := getattr(layer, "__annotations__", None):
                return typing.cast(Mapping[str, Any], annotations)
    except Exception as error:  # From Python 3.14, this is where they are evaluated.
        raise _unreadable(function, error) from None
    return {}


class SignatureReader:
    """Reads signatures. Functions that declare a parameter alike share one `Parameter`."""

    def __init__(self) -> None:
        self._by_namespace: dict[int, dict[tuple[str, Any], Parameter]] = {}

    def read(self, function: Function) -> Signature:
        """Raises `TypeError` unless every parameter is typed and can be passed by name."""
        names, defaults, positional = _parameter_list(function)
        annotations = annotations_of(function)
        scope = function if getattr(function, "__type_params__", ()) else globals_of(function)
        known = self._by_namespace.setdefault(id(scope), {})
        parameters = []
        for name in names:
            if name not in annotations:
                raise _unannotated(function, f"parameter {name!r}", f"{name}: int")
            if name in defaults:
                hint = resolve_hint(function, name, annotations[name])
                parameters.append(_defaulted(function, name, hint, defaults[name]))
            else:
                parameters.append(_shared(function, name, annotations[name], known))
        if "return" not in annotations:
            raise _unannotated(function, "return value", "-> int")
        returns = _shared(function, "return", annotations["return"], known).hint
        kind = kind_of(function)
        if kind in CONTEXTS:
            _check_manager(function, kind)
        return Signature(parameters, *_result(returns, kind), positional)


def _check_manager(function: Function, kind: Kind) -> None:
    name, reached = function.__name__, list(layers(function))
    codes = [getattr(layer, "__code__", None) for layer in reached]
    at = codes.index(_CONTEXT_CODE if kind is Kind.CONTEXT else _ASYNC_CONTEXT_CODE)
    if any(hasattr(layer, "cache_info") for layer in reached):
        raise TypeError(
            f"Resource {name!r} is cached, but a context manager can be entered only once. "
            "Remove the cache. To share it, open a scope and prepare with within=."
        )
    beneath = getattr(reached[at], "__wrapped__", None)
    if kind is Kind.CONTEXT and inspect.isasyncgenfunction(beneath):
        raise TypeError(f"Resource {name!r} is async. Use @asynccontextmanager.")
    if kind is Kind.ASYNC_CONTEXT and inspect.isgeneratorfunction(beneath):
        raise TypeError(f"Resource {name!r} is not async. Use @contextmanager, or `async def`.")


def _shared(
    function: Function, name: str, annotation: Any, known: dict[tuple[str, Any], Parameter]
) -> Parameter:
    try:
        return known[name, annotation]
    except KeyError:
        shareable = True
    except TypeError:
        shareable = False
    made = parameter(name, resolve_hint(function, name, annotation))
    if shareable:
        known[name, annotation] = made
    return made


def _defaulted(function: Function, name: str, hint: Any, default: Any) -> Parameter:
    check = compile_check(hint)
    if default is not None and not check.fits(default):
        raise TypeError(
            f"The default of {name!r} in {function.__name__!r} does not fit {type_name(hint)}: "
            f"{check.explain(default)}. Correct the default or the annotation."
        )
    return parameter(name, hint, default)


def _result(returns: Any, kind: Kind) -> tuple[Any, Kind]:
    if type(returns) is type and returns not in _YIELDERS:
        return returns, kind
    bare = unwrap(returns)
    origin = origin_of(bare)
    if kind in CONTEXTS and origin in _YIELDERS:
        return first_argument(bare), kind
    if kind is Kind.VALUE and origin is collections.abc.Coroutine:
        return (Any, *typing.get_args(bare))[-1], Kind.COROUTINE
    if kind is Kind.VALUE and origin is collections.abc.Awaitable:
        # A coroutine is awaited, and any other awaitable is a value.
        return typing.Union[first_argument(bare), returns], Kind.COROUTINE  # noqa: UP007
    return returns, kind


def first_argument(hint: Any) -> Any:
    """The `T` of `Generic[T, ...]`, or `Any` if it has no arguments."""
    first = (*typing.get_args(hint), Any)[0]
    return type(None) if first is None else first


def _parameter_list(function: Function) -> tuple[Collection[str], Mapping[str, Any], bool]:
    """The names, the defaults, and whether all can be passed by position."""
    *outer, declared = layers(function)
    if type(declared) is not types.FunctionType or hasattr(function, "__signature__"):
        found = inspect.signature(function).parameters
        if any(p.kind not in _BY_NAME for p in found.values()):
            raise _not_by_name(function)
        return found, {n: p.default for n, p in found.items() if p.default is not REQUIRED}, False
    # `inspect.signature` would be most of the cost of building a graph.
    code = declared.__code__
    if code.co_posonlyargcount or code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS):
        raise _not_by_name(function)
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    defaults = dict(declared.__kwdefaults__ or ())
    if last := declared.__defaults__:
        defaults.update(zip(names[code.co_argcount - len(last) :], last, strict=False))
    bound = any(isinstance(layer, types.MethodType) for layer in outer)
    return names[bound:], defaults, not outer and not code.co_kwonlyargcount


def _not_by_name(function: Function) -> TypeError:
    parameters = inspect.signature(function).parameters.values()
    culprit = next(p for p in parameters if p.kind not in _BY_NAME)
    return TypeError(
        f"Parameter {culprit.name!r} of {function.__name__!r} is {culprit.kind.description}, but "
        "a node takes each input by its name. Name each parameter, keep the signature with "
        "functools.wraps if a decorator hid it, or start a helper's name with an underscore."
    )


def _unannotated(function: Function, part: str, example: str) -> TypeError:
    return TypeError(
        f"The {part} of {function.__name__!r} has no type annotation. Add one, as in "
        f"`{example}`, or start the function's name with an underscore if it is no node."
    )


def _unreadable(function: Function, error: Exception) -> TypeError:
    return TypeError(
        f"An annotation of {function.__name__!r} cannot be evaluated: {error}. Its names must "
        "exist at run time, at the top of the module and outside `if TYPE_CHECKING:`."
    )
