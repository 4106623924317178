"""Reads a code object: what it does, apart from where and how it was laid out, and what it names.

The source file is of no use here, because it may have been edited since it was imported.
"""

import bisect
import dis
import functools
import inspect
import re
import sys
import weakref
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple, TypeVar

from sdax_hamilton._fingerprint.digests import combine

_T = TypeVar("_T")

Chain = tuple[str, ...]
"""A name and the attributes that are taken of it, as in `helpers.text.clean`."""


class Instruction(NamedTuple):
    operation: str
    argument: Any


class Import(NamedTuple):
    """An import statement inside a function."""

    module: str
    level: int
    names: tuple[str, ...]


class Code(NamedTuple):
    """A code object. All but `instructions` cover the code that is nested in it too."""

    digest: bytes
    chains: tuple[Chain, ...]
    """The globals that it reads."""
    imports: tuple[Import, ...]
    environment: tuple[str, ...]
    """The environment variables that it reads by a literal name."""
    instructions: tuple[Instruction, ...]


# These come and go with line breaks, or with whether an import is in the same cell.
_LAYOUT = {"NOP", "EXTENDED_ARG", "NOT_TAKEN", "PUSH_NULL", "PRECALL", "RESUME"}
_SYNONYMS = {"LOAD_METHOD": "LOAD_ATTR", "LOAD_FAST_BORROW": "LOAD_FAST"}
_GLOBAL_LOADS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}
_CLASS_NOTES = {Instruction("STORE_NAME", "__doc__"), Instruction("STORE_NAME", "__firstlineno__")}
_INDIRECT = frozenset({"environ", "getenv", "query", "eval"})
_IMPORT = dis.opmap["IMPORT_NAME"]
_CONSTANTS = frozenset(dis.hasconst)
_NAMES = frozenset(dis.hasname + dis.haslocal + dis.hasfree)
_JUMPS = frozenset(dis.hasjrel + dis.hasjabs)
_KINDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_VARIADIC = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS

# Code objects never change. They go by address here, because their own equality is slow.
_known: dict[int, tuple[weakref.ref[CodeType], Code]] = {}


def read_code(code: CodeType) -> Code:
    """What a code object does and names."""
    if known := _known.get(id(code)):
        return known[1]
    instructions, handlers = _instructions(code)
    nested = [read_code(each) for each in code.co_consts if isinstance(each, CodeType)]
    counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
    digest = combine(
        sys.version_info[:2],
        counts,
        parameters_of(code),
        code.co_flags & (_KINDS | _VARIADIC),
        [(operation, _constant(argument)) for operation, argument in instructions],
        handlers,
    )
    chains = [*_chains(instructions), *(chain for each in nested for chain in each.chains)]
    imports = [*_imports(instructions), *(found for each in nested for found in each.imports)]
    environment = [*_environment(instructions), *(n for each in nested for n in each.environment)]
    read = Code(digest, _distinct(chains), _distinct(imports), _distinct(environment), instructions)
    _known[id(code)] = weakref.ref(code, functools.partial(_known.pop, id(code))), read
    return read


def names_in(code: CodeType) -> tuple[str, ...] | None:
    """The first name of each of its `chains`, among others, at a hundredth of the cost.

    It is `None` for code that may have `imports`, an `environment`, or a query that names a global.
    """
    names = code.co_names
    if names and (not _INDIRECT.isdisjoint(names) or _IMPORT in code.co_code[::2]):
        return None
    for constant in code.co_consts:
        if type(constant) is CodeType:
            if (nested := names_in(constant)) is None:
                return None
            names += nested
    return names


def strings_in(code: CodeType) -> Iterator[str]:
    """The strings that it uses as constants, and that what is nested in it does."""
    for operation, constant in read_code(code).instructions:
        if operation == "LOAD_CONST" and type(constant) is str:
            yield constant
        elif type(constant) is CodeType:
            yield from strings_in(constant)


def parameters_of(code: CodeType) -> tuple[str, ...]:
    """The names of all its parameters."""
    variadic = (code.co_flags & _VARIADIC).bit_count()
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + variadic]


@functools.lru_cache(maxsize=4096)
def chains_in(annotation: str) -> tuple[Chain, ...]:
    """The globals that a postponed annotation may name, even in quotes of its own."""
    return tuple(tuple(name.split(".")) for name in re.findall(r"[^\W\d][\w.]*", annotation))


def _instructions(code: CodeType) -> tuple[tuple[Instruction, ...], list[tuple[int, ...]]]:
    """The instructions and the exception handlers, with positions in place of byte offsets."""
    bytecode = dis.Bytecode(code)
    kept: list[Instruction] = []
    offsets: list[int] = []
    jumps: list[int] = []
    for raw in bytecode:
        for instruction in _plainly(raw, code):
            if instruction in _CLASS_NOTES and kept[-1].operation.endswith(("CONST", "SMALL_INT")):
                del kept[-1], offsets[-1]
                continue
            if raw.opcode in _JUMPS:
                jumps.append(len(kept))
            kept.append(instruction)
            offsets.append(raw.offset)
    position = functools.partial(bisect.bisect_left, offsets)
    for jump in jumps:
        kept[jump] = Instruction(kept[jump].operation, position(kept[jump].argument))
    handlers = [
        (position(entry.start), position(entry.end), position(entry.target), entry.depth)
        for entry in bytecode.exception_entries  # type: ignore[attr-defined]
    ]
    return tuple(kept), [handler for handler in handlers if handler[0] != handler[1]]


def _plainly(raw: dis.Instruction, code: CodeType) -> Iterator[Instruction]:
    """An instruction, with names and constants in place of their indexes, which docstrings move."""
    if raw.opname in _LAYOUT:
        return
    if raw.opcode in _CONSTANTS:
        yield Instruction(raw.opname, code.co_consts[raw.arg or 0])
    elif raw.opcode in _NAMES and isinstance(raw.argval, tuple):
        # From Python 3.13, two instructions are joined into one if they are on the same line.
        halves = re.findall(r"(?:LOAD|STORE)_FAST", raw.opname)
        yield from map(Instruction, halves, raw.argval)
    elif raw.opcode in _NAMES or raw.opcode in _JUMPS:
        yield Instruction(_SYNONYMS.get(raw.opname, raw.opname), raw.argval)
    else:
        yield Instruction(raw.opname, raw.arg)


def _constant(value: object) -> object:
    if isinstance(value, CodeType):
        return ["code", read_code(value).digest]
    if isinstance(value, tuple):
        return tuple(map(_constant, value))
    if isinstance(value, frozenset):
        return ["set", sorted(combine(_constant(member)) for member in value)]
    if isinstance(value, slice):
        return ["slice", _constant((value.start, value.stop, value.step))]
    return ["type", value.__name__] if isinstance(value, type) else value


def _chains(instructions: tuple[Instruction, ...]) -> Iterator[Chain]:
    chain: Chain = ()
    # pandas looks up the `@limit` of `frame.query("price > @limit")` in its caller's globals.
    queries = any(Instruction("LOAD_ATTR", name) in instructions for name in ("query", "eval"))
    for operation, argument in instructions:
        if chain and operation == "LOAD_ATTR":
            chain += (argument,)
            continue
        if chain:
            yield chain
        chain = (argument,) if operation in _GLOBAL_LOADS else ()
        if queries and operation == "LOAD_CONST" and isinstance(argument, str):
            yield from (tuple(name.split(".")) for name in re.findall(r"@([\w.]+)", argument))


def _imports(instructions: tuple[Instruction, ...]) -> Iterator[Import]:
    for index, (operation, module) in enumerate(instructions):
        if operation == "IMPORT_NAME":
            level, names = instructions[index - 2].argument, instructions[index - 1].argument
            yield Import(module, level, names if isinstance(names, tuple) else ())


def _environment(instructions: tuple[Instruction, ...]) -> Iterator[str]:
    before: object = None
    last: object = None
    for operation, argument in instructions:
        asks = last in ("environ", "getenv") or (before, last) == ("environ", "get")
        if asks and operation == "LOAD_CONST" and isinstance(argument, str):
            yield argument
        before, last = last, argument if operation in ("LOAD_ATTR", *_GLOBAL_LOADS) else None


def _distinct(found: list[_T]) -> tuple[_T, ...]:
    return tuple(dict.fromkeys(found))
