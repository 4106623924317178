"""Tells a resource that sets a savepoint from one that does not, such as a bare cursor.

A connection shows when its whole transaction is rolled back, but no driver shows a rollback to a
savepoint. So the resource's code must show it, by the words that every driver uses for one. Where
it does not, the writes count as not undone, which at worst is an error that says what to change.
"""

import contextlib
import dis
import inspect
import re
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from sdax_hamilton._fingerprint.installed import library_of
from sdax_hamilton._graph.model import Node
from sdax_hamilton._types import declared_classes

_METHODS = {"atomic", "begin_nested"}
"""Those of Django and peewee, and of SQLAlchemy."""
_MOST_ITEMS = 64
"""A larger container is data, and no table of statements."""
_WORDS = re.compile(r"savepoint|\bsave tran|\brollback\s+(\w+\s+)?to\b", re.IGNORECASE)


def sets_savepoint(resource: Node) -> bool:
    """Whether its function or shutdown does, or any of the user's code that these name."""
    assert resource.cleanup is not None
    hints = [resource.type, *(hint for need in resource.needs for hint in need.types)]
    found: list[Any] = [resource.origin or resource.function, resource.cleanup.shutdown]
    found += [cls for hint in hints for cls in declared_classes(hint)]
    seen, names = set[int](), {"__init__", "__enter__", "__aenter__"}
    owners: list[Any] = []
    while found:
        for each in found:
            if id(each) in seen:
                continue
            seen.add(id(each))
            if isinstance(each, str):
                if _WORDS.search(each):
                    return True
            elif type(each) in (dict, list, tuple) and len(each) <= _MOST_ITEMS:
                found += each.values() if type(each) is dict else each
            elif isinstance(each, type | ModuleType):
                owners += getattr(each, "__mro__", [each])
            elif function := _own_function(each):
                for code in _with_inner_code(function.__code__):
                    if _calls_transaction(code):
                        return True
                    names.update(code.co_names)
                    found += [c for c in code.co_consts if c is not function.__doc__]
                    found += map(function.__globals__.get, code.co_names)
                for cell in function.__closure__ or ():
                    with contextlib.suppress(ValueError):  # It has not been assigned yet.
                        found.append(cell.cell_contents)
            else:
                found.append(type(each))
        # A method, or a function of a module, counts once some code that was read has named it.
        members = (vars(owner).get(name) for owner in owners for name in names)
        found = [each for each in members if id(each) not in seen]
    return not _METHODS.isdisjoint(names) or any(map(_WORDS.search, [resource.label, *names]))


def _calls_transaction(code: CodeType) -> bool:
    """That is psycopg's and asyncpg's method. As a field or a variable, the word means nothing."""
    return "transaction" in code.co_names and any(
        # From Python 3.12, the last bit of the argument says that an attribute is to be called.
        each.opname == "LOAD_METHOD"
        or (each.opname == "LOAD_ATTR" and sys.version_info >= (3, 12) and (each.arg or 0) & 1)
        for each in dis.get_instructions(code)
        if each.argval == "transaction"
    )


def _own_function(value: Any) -> FunctionType | None:
    if isinstance(value, staticmethod | classmethod) or inspect.ismethod(value):
        value = value.__func__
    if inspect.isfunction(value):
        value = inspect.unwrap(value)
    return value if inspect.isfunction(value) and not library_of(value.__globals__) else None


def _with_inner_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner_code(constant)
