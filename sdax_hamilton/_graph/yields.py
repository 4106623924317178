"""Tells whether a generator yields inside a `with` or a `try`/`finally`.

What such a source yields may be good only until it is resumed: a file in a temporary folder, or a
job claimed in a transaction. We read the code object, since there may be no source text.

Python compiles those blocks to a table that maps ranges of instructions to exception handlers. So
we follow the table outwards from each `yield`, and look at how each handler begins.
"""

import dis
import inspect
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath
from types import FunctionType, ModuleType
from typing import Any, TypeGuard

from sdax_hamilton._graph.model import Function

_OPENS_PLAIN_FILES = {"aiofiles", "bz2", "codecs", "gzip", "io", "lzma"}
_MATCHES_AN_EXCEPTION = {"CHECK_EXC_MATCH", "CHECK_EG_MATCH"}
_LOADS_A_CLASS = ("LOAD_", "BUILD_TUPLE", "BUILD_LIST", "COPY", "SWAP", "EXTENDED_ARG")


def yields_inside_a_block(function: Function) -> bool:
    """Whether it does, or a generator of its module that it names, and so may take items from.

    A `with` that only opens a plain file does not count, nor does `try`/`except`.
    """
    function = inspect.unwrap(function)
    function = getattr(function, "__func__", function)
    found: list[Any] = [function] if inspect.isfunction(function) else []
    for each in found:
        for name in each.__code__.co_names:
            helper = each.__globals__.get(name)
            is_own = _is_generator(helper) and helper.__globals__ is each.__globals__
            if is_own and helper not in found:
                found.append(helper)
    return any(_has_yield_in_block(each) for each in found if _is_generator(each))


def _is_generator(function: object) -> TypeGuard[FunctionType]:
    return inspect.isfunction(function) and (
        inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
    )


def _has_yield_in_block(function: FunctionType) -> bool:
    bytecode = dis.Bytecode(function)
    code, table = list(bytecode), bytecode.exception_entries  # type: ignore[attr-defined]
    index_at = {instruction.offset: index for index, instruction in enumerate(code)}
    for index, instruction in enumerate(code):
        # `await` yields too. The next instruction says which it was, in its last two bits.
        if instruction.opname != "YIELD_VALUE" or (code[index + 1].arg or 0) & 3 == 3:
            continue
        for target in _handlers_around(instruction.offset, table):
            first, *rest = (each.opname for each in code[index_at[target] :])
            if first != "PUSH_EXC_INFO":  # One of Python's own, which only tidies up.
                continue
            if rest[0] == "WITH_EXCEPT_START":
                start = min(entry.start for entry in table if entry.target == target)
                if not _opens_plain_file(code[: index_at[start]], function.__globals__):
                    return True
            # A bare `except:` starts by dropping the exception. What is left is a `finally`.
            elif rest[0] != "POP_TOP" and not _is_except_clause(rest):
                return True
    return False


def _handlers_around(offset: int, table: Sequence[Any]) -> Iterator[int]:
    """From the inside out: a handler's own code is in the range of the next one."""
    seen = set()
    while entry := next((e for e in table if e.start <= offset < e.end and e not in seen), None):
        seen.add(entry)
        offset = entry.target
        yield offset


def _is_except_clause(operations: Sequence[str]) -> bool:
    others = (name for name in operations if not name.startswith(_LOADS_A_CLASS))
    return next(others) in _MATCHES_AN_EXCEPTION


def _opens_plain_file(before: Sequence[dis.Instruction], names: Mapping[str, Any]) -> bool:
    """Whether the `with` that these instructions end in is given `open(...)` or `x.open(...)`."""
    # Python 3.14 calls `__enter__` with ordinary instructions, which come after the call we want.
    entering = ("BEFORE_WITH", "BEFORE_ASYNC_WITH", "COPY")
    end = max(index for index, each in enumerate(before) if each.opname in entering)
    call = before[end - 1]
    if not call.opname.startswith("CALL") or call.positions is None:
        return False
    # The instructions that load the callee are those that start where the whole call does.
    start = call.positions.lineno, call.positions.col_offset
    callee = [
        each
        for each in before[:end]
        if each.opname.startswith("LOAD_")
        and each.opname != "LOAD_CONST"  # From Python 3.13, the names of keywords start there too.
        and each.positions
        and (each.positions.lineno, each.positions.col_offset) == start
    ]
    if not callee or callee[-1].argval != "open":
        return False
    # `tarfile.open` and `Image.open` give things whose parts are read later.
    owner = names.get(callee[0].argval) if len(callee) > 1 else None
    for attribute in callee[1:-1]:
        inner = vars(owner).get(attribute.argval) if isinstance(owner, ModuleType) else None
        owner = inner if isinstance(inner, ModuleType) else None
    if isinstance(owner, type) and issubclass(owner, PurePath):
        return True
    return not isinstance(owner, ModuleType | type) or owner.__name__ in _OPENS_PLAIN_FILES
