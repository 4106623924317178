"""The contents of objects that are no code. Most are asked in the way that pickle asks them."""

import copyreg
import dataclasses
import functools
import gc
import types
from collections.abc import Callable
from typing import Any

from xxhash import xxh3_128_digest

from sdax_hamilton._fingerprint.contents import Contents, attributes
from sdax_hamilton._fingerprint.digests import Unreadable
from sdax_hamilton._fingerprint.installed import library_of
from sdax_hamilton._fingerprint.tables import TABLES, name_of

Read = Callable[[Any], Contents | None]

_CONTAINER_MODULES = ("builtins", "collections", "functools", "types", "argparse")
_PICKLING_METHODS = ("__getstate__", "__reduce__", "__reduce_ex__")


def read_object(value: Any, *, is_users: bool, with_cached: bool) -> Contents:
    """The contents of an instance. Raises whatever its class raises if it cannot be pickled.

    `with_cached` says whether what its `cached_property`s have worked out so far counts.
    """
    kind: Any = type(value)
    # Once Dask is imported, the table has a reducer for every exception, which adds its traceback.
    reducer: Any = None if issubclass(kind, BaseException) else copyreg.dispatch_table.get(kind)
    reduced = reducer(value) if reducer else kind.__reduce_ex__(value, 4)
    if isinstance(reduced, str):  # It goes by a global name, as a cached function does.
        own = getattr(value, "__dict__", {})
        if "__wrapped__" in own:
            return Contents("wrapper", (kind, own["__wrapped__"]), is_fixed=True)
        if not reduced.replace(".", "_").isidentifier():
            # That is no global's name. It is so for `numpy.frompyfunc`, around a function.
            return Contents("unnamed", (kind, reduced, *gc.get_referents(value)))
        return Contents("named", (kind, reduced, own if is_users else None), is_fixed=not is_users)
    maker, arguments, state, members, pairs = (*reduced, None, None, None)[:5]
    if isinstance(value, set | frozenset):
        arguments = frozenset(value)
    if is_users and state is None and not _pickles_itself(kind):
        state = object.__getstate__(value)  # A base class, such as `Counter`, has left it out.
    is_plain = is_users or kind.__module__ in _CONTAINER_MODULES
    if type(state) is dict and all(type(name) is str for name in state):
        if "__wrapped__" in state:  # `functools.wraps` has copied these from the function.
            state = {k: v for k, v in state.items() if k not in ("__module__", "__doc__")}
        if not with_cached:
            state = {k: v for k, v in state.items() if not _is_cached_property(kind, k)}
        state = attributes("state", state, is_plain=is_plain) if state else None
    items = kind, maker, arguments, state, members and list(members), pairs and list(pairs)
    return Contents("object", items, None, is_plain, not is_plain)


def special_reader(kind: type) -> Read | None:
    """How to read the instances of a class, if pickle's way would be wrong for them."""
    for base in kind.__mro__:
        if found := _SPECIAL.get(name_of(base)):
            return found
    return None


def is_all_attributes(kind: Any, *, whatever_it_pickles: bool) -> bool:
    """Whether `read_object` can find nothing in its instances but what their attributes hold."""
    pickles_as_usual = kind not in copyreg.dispatch_table and all(
        getattr(kind, name) is getattr(object, name) for name in _PICKLING_METHODS
    )
    # A class that is written in C, and has a state of its own, also has a `__new__` of its own.
    return kind.__new__ is object.__new__ and (whatever_it_pickles or pickles_as_usual)


def member_data(member: Any) -> tuple[object, ...]:
    """The value of an enum's member, and what its class's own `__new__` or `__init__` has added."""
    added = [(name, value) for name, value in vars(member).items() if not name.endswith("_")]
    return member._value_, *added


def _pickles_itself(kind: type) -> bool:
    """Whether the user has said what its instances consist of."""
    methods = (getattr(kind, name) for name in _PICKLING_METHODS)
    return any(type(m) is types.FunctionType and not library_of(m.__globals__) for m in methods)


def _is_cached_property(kind: type, name: str) -> bool:
    return any(type(vars(base).get(name)) is functools.cached_property for base in kind.__mro__)


def _dict(value: dict[Any, Any]) -> Contents:
    copy = value.copy()  # Another thread may be adding to it.
    return Contents("dict", [*copy, *copy.values()], None, True)


def _by_class(value: object) -> Contents:
    """For what holds no data of the user's, such as a semaphore or a logger."""
    return Contents("stateless", (type(value),), is_fixed=True)


def _lock(lock: object) -> Contents:
    """The user's own lock holds no data. A library's marks a pool or a client: see `Walk`."""
    return Contents("lock", is_fixed=True)


def _by(*names: str) -> Read:
    """For an object whose attributes are set once, when it is made."""
    return lambda value: attributes(
        type(value).__name__, {name: getattr(value, name, None) for name in names}, is_fixed=True
    )


def _bare_object(value: object) -> Contents:
    raise Unreadable("a bare object() has nothing but its identity")


def _event_loop(loop: object) -> Contents:
    raise Unreadable("an event loop leads to all that is running")


def _buffer(value: Any) -> Contents:
    view = memoryview(value)
    content = xxh3_128_digest(view if view.c_contiguous else view.tobytes())
    return Contents(f"{type(value).__name__} {view.format} {view.shape}", (content,))


def _enum_member(member: Any) -> Contents:
    return Contents("member", (type(member), member._name_, member_data(member)), None, True)


def _dataclass_field(field: Any) -> Contents:
    options = field.name, field.init, field.repr, field.hash, field.compare, field.kw_only is True
    defaults = {name: getattr(field, name) for name in ("default", "default_factory")}
    given = {name: value for name, value in defaults.items() if value is not dataclasses.MISSING}
    return Contents("field", (*options, field.type, dict(field.metadata), *given, *given.values()))


def _hint(hint: Any) -> Contents:
    items = getattr(hint, "__origin__", None), getattr(hint, "__args__", ())
    return Contents("hint", (*items, getattr(hint, "__metadata__", ())), is_fixed=True)


def _pydantic_model(model: Any) -> Contents:
    values = {**vars(model), **(getattr(model, "__pydantic_extra__", None) or {})}
    private = getattr(model, "__pydantic_private__", None)
    chosen = getattr(model, "__pydantic_fields_set__", None)
    items = type(model), attributes("fields", values, is_plain=True), private, chosen
    return Contents("model", items, None, True)


def _partial(call: Any) -> Contents:
    return Contents("partial", (call.func, call.args, call.keywords), is_fixed=True)


def _sequence(value: Any) -> Contents:
    return Contents(type(value).__name__, list(value), None, True)


EXACT: dict[type, Callable[[Any], Contents]] = {
    dict: _dict,
    list: _sequence,
    tuple: _sequence,
    set: _sequence,
    frozenset: _sequence,
    type({}.keys()): _sequence,
    type({}.values()): _sequence,
    type({}.items()): _sequence,
    bytearray: _buffer,
    memoryview: _buffer,
    object: _bare_object,
    types.MappingProxyType: lambda proxy: Contents("proxy", (dict(proxy),), None, True),
    functools.partial: _partial,
}
"""How to read the instances of these classes, but not those of their subclasses."""

_SPECIAL: dict[tuple[str, str], Read] = {
    **TABLES,
    ("enum", "Enum"): _enum_member,
    ("pathlib", "PurePath"): lambda path: Contents("path", (type(path), str(path)), is_fixed=True),
    ("pydantic", "BaseModel"): _pydantic_model,
    ("builtins", "property"): _by("fget", "fset", "fdel"),
    ("builtins", "staticmethod"): _by("__func__"),
    ("builtins", "classmethod"): _by("__func__"),
    ("builtins", "member_descriptor"): _by("__name__"),
    ("builtins", "getset_descriptor"): _by("__name__"),
    ("dataclasses", "Field"): _dataclass_field,
    ("functools", "cached_property"): _by("func"),
    ("functools", "singledispatchmethod"): _by("dispatcher"),
    ("_collections", "_tuplegetter"): _by_class,
    ("collections", "_tuplegetter"): _by_class,
    ("weakref", "ReferenceType"): lambda reference: Contents("weak", (reference(),)),
    ("types", "GenericAlias"): _hint,
    ("types", "UnionType"): _hint,
    ("typing", "Union"): _hint,
    ("typing", "_GenericAlias"): _hint,
    ("typing", "ForwardRef"): _by("__forward_arg__"),
    ("annotationlib", "ForwardRef"): _by("__forward_arg__"),
    ("typing", "TypeVar"): _by("__name__", "__bound__", "__constraints__"),
    ("typing", "ParamSpec"): _by("__name__"),
    ("typing", "TypeVarTuple"): _by("__name__"),
    ("typing", "NewType"): _by("__name__", "__supertype__"),
    ("typing", "TypeAliasType"): _by("__name__", "__value__"),
    ("typing_extensions", "TypeAliasType"): _by("__name__", "__value__"),
    ("itertools", "count"): lambda count: Contents(repr(count)),
    ("_thread", "_local"): lambda local: Contents("local", (type(local), vars(local))),
    ("_thread", "lock"): _lock,
    ("_thread", "RLock"): _lock,
    ("threading", "Semaphore"): _by_class,
    ("asyncio", "AbstractEventLoop"): _event_loop,
    ("asyncio", "Lock"): _by_class,
    ("asyncio", "Semaphore"): _by_class,
    ("logging", "Logger"): _by_class,
    ("loguru", "Logger"): _by_class,
    ("os", "_Environ"): _by_class,
    ("sdax_hamilton", "Limit"): _by_class,
    # What Hamilton's wrappers hold. Of each, only the call matters.
    ("hamilton", "Node"): _by("name", "callable"),
    ("sdax_hamilton", "Node"): _by("function", "decorate"),
    ("sdax_hamilton", "StandIn"): _by("target"),
    ("sdax_hamilton", "UserCall"): _by("function"),
}
