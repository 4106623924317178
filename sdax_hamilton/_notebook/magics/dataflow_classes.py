"""Keeps a dataflow's classes the same objects from one run of its cells to the next.

Each run makes a new module, so that old Drivers and open scopes keep the code that they began with.
But values outlive their module, and a class that is made again is a stranger to its old instances:
`isinstance` says no, `except NotFound` misses, and an enum's members are no longer equal.

So a class is carried over, in place of being made again, if nothing that it depends on has changed.
Its methods still see the globals of the old module. Those must be the new module's too, or a list
that a method appends to would not be the one that a node reads, so they are carried over with it.
"""

import ast
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from sdax_hamilton._notebook.magics.dataflow_cells import (
    ASSIGNMENTS,
    DEFINITIONS,
    IMPORTS,
    Part,
    Program,
    names_bound,
    names_read,
)


def to_carry_over(
    old: Program, namespace: Mapping[str, Any], new: Program, running: Part
) -> set[ast.stmt]:
    """The new program's statements that need not run, as the old namespace has their values."""
    before, now = _Dependencies(old), _Dependencies(new)
    # Running a cell asks for its data to be made again, as when it reads a file.
    made_again = {statement for statement in new[running] if _holds_state(statement)}
    carried: set[ast.stmt] = set()
    imported, dump = _imported_by(new), cache(ast.dump)
    # A global that is bound anew would differ between the two modules.
    rebinds = cache(lambda tree: any(isinstance(node, ast.Global) for node in ast.walk(tree)))
    for name in now.classes:
        group, reached = now.group_of(name), now.reach([name])
        if (
            list(map(dump, group)) == list(map(dump, before.group_of(name)))
            and made_again.isdisjoint(group)
            and not any(map(rebinds, group))
            # An import gives something else once its module has been reloaded.
            and all(imported.get(n) is namespace.get(n) for n in reached if not now.makers[n])
        ):
            carried.update(statement for statement in group if not _is_constant(statement))
    return carried


class _Dependencies:
    """Which of a program's statements depend on which, imports aside, by their names."""

    def __init__(self, program: Program) -> None:
        self._statements = [
            s for statements in program.values() for s in statements if not isinstance(s, IMPORTS)
        ]
        self.classes = {s.name for s in self._statements if isinstance(s, ast.ClassDef)}
        self._reads = {statement: names_read(statement) for statement in self._statements}
        self.makers: dict[str, list[ast.stmt]] = defaultdict(list)
        """For each name, the statements that bind it or may change its value in place."""
        for statement in self._statements:
            for name in names_bound(statement):
                self.makers[name].append(statement)
        state = {name for s in self._statements if _holds_state(s) for name in names_bound(s)}
        changes = {statement: self._may_change(statement, state) for statement in self._statements}
        for statement, names in changes.items():
            for name in names:
                self.makers[name].append(statement)

    def group_of(self, name: str) -> list[ast.stmt]:
        """The class's statement and all that it depends on, in the program's order."""
        group = {statement for each in self.reach([name]) for statement in self.makers[each]}
        return [statement for statement in self._statements if statement in group]

    def _may_change(self, statement: ast.stmt, state: set[str]) -> set[str]:
        """A decorator may fill a registry, and a base class may keep one of its subclasses."""
        if not isinstance(statement, DEFINITIONS):
            return self.reach(self._reads[statement]) & state
        decorators = (d.func if isinstance(d, ast.Call) else d for d in statement.decorator_list)
        bases = names_read(*getattr(statement, "bases", ()))
        return self.reach(names_read(*decorators)) & state | bases & (self.classes | state)

    def reach(self, names: Iterable[str]) -> set[str]:
        """The names, and all that their values depend on."""
        reached, pending = set(names), list(names)
        while pending:
            for statement in self.makers.get(pending.pop(), ()):
                new = self._reads[statement].union(names_bound(statement))
                pending += new - reached
                reached |= new
        return reached


def _holds_state(statement: ast.stmt) -> bool:
    return not (isinstance(statement, (*DEFINITIONS, *IMPORTS)) or _is_constant(statement))


def _is_constant(statement: ast.stmt) -> bool:
    if not isinstance(statement, ASSIGNMENTS):
        return False
    immutable = (ast.Constant, ast.Tuple, ast.BinOp, ast.UnaryOp)
    parts = ast.walk(statement.value) if statement.value else ()
    return all(isinstance(part, immutable) for part in parts if isinstance(part, ast.expr))


def _imported_by(program: Program) -> dict[str, Any]:
    """What its import statements give. Whatever is not loaded yet stands as a new object."""
    imported: dict[str, Any] = {}
    for statement in (s for statements in program.values() for s in statements):
        if isinstance(statement, IMPORTS):
            imported.update((name, object()) for name in names_bound(statement))
            names = [getattr(statement, "module", None) or alias.name for alias in statement.names]
            if all(name in sys.modules for name in names):
                with suppress(ImportError):  # The program will raise it, from the right line.
                    exec(ast.unparse(statement), {}, imported)
    return imported
