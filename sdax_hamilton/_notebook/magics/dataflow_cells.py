"""The cells of a `%%dataflow` module, and the one program that they make together."""

import __future__

import ast
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from operator import or_

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)
ASSIGNMENTS = (ast.Assign, ast.AnnAssign)
_INNER_SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@dataclass(frozen=True, eq=False)
class Part:
    """What one cell gives to the module."""

    cell_id: str | None
    source: str
    """With a comment in place of the magic's own line, so that line numbers are the cell's."""
    filename: str
    statements: list[ast.stmt]
    label: str
    """What the user knows the cell by: `In[3]`."""
    turn: int
    """Higher for a cell that ran later."""

    def is_same_cell(self, other: "Part") -> bool:
        """A cell is known by its id, or by its source where the front end sends none."""
        return (self.cell_id or self.statements_text) == (other.cell_id or other.statements_text)

    @property
    def statements_text(self) -> str:
        return self.source.partition("\n")[2]


Program = dict[Part, list[ast.stmt]]
"""The statements that count, for each cell in the module's order."""


def program_of(parts: Sequence[Part]) -> Program:
    """Where several cells define a name, leave the definition of the one that ran last."""
    winners = {
        name: part
        for part in sorted(parts, key=lambda part: part.turn)
        for statement in part.statements
        if (name := _name_defined_by(statement))
    }

    @cache
    def used_between(loser: Part, winner: Part) -> set[str]:
        return _used_at_once(parts[parts.index(loser) : parts.index(winner) + 1])

    def counts(statement: ast.stmt, part: Part) -> bool:
        name = _name_defined_by(statement)
        winner = winners.get(name or "", part)
        # A definition above the winner's has to stay if something in between refers to it, as
        # `@shutdown(of=db)` does. The winner then replaces it in the ordinary way.
        return winner is part or name in used_between(part, winner)

    return {part: [s for s in part.statements if counts(s, part)] for part in parts}


def as_one_file(program: Program) -> str:
    """The program's text. Python wants all `__future__` imports at the top, below a docstring."""
    first = next(iter(program))
    docstring = first.statements[:1] if ast.get_docstring(ast.Module(first.statements, [])) else []
    texts = []
    for part, statements in program.items():
        staying = [s for s in statements if not _is_future(s) and s not in docstring]
        texts.append(_without(part, [s for s in part.statements if s not in staying]))
    top = [ast.get_source_segment(first.source, statement) or "" for statement in docstring]
    top += [f"from __future__ import {name}" for name in _future_features(program)]
    return "".join(f"{line}\n\n" for line in top) + "\n\n\n".join(filter(None, texts)) + "\n"


def compiler_flags(program: Program) -> int:
    """A `__future__` import in any cell holds for them all, as it will in the file."""
    features = (getattr(__future__, name, None) for name in _future_features(program))
    return reduce(or_, (getattr(feature, "compiler_flag", 0) for feature in features), 0)


def definitions_in(statements: Sequence[ast.stmt]) -> list[str]:
    """The names of the functions and classes."""
    return [statement.name for statement in statements if isinstance(statement, DEFINITIONS)]


def names_read(*trees: ast.AST) -> set[str]:
    """Every name that is mentioned, at any depth. Some of them may be local variables."""
    return {node.id for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name)}


def names_bound(node: ast.AST) -> Iterator[str]:
    """The module's names that running a statement binds."""
    if isinstance(node, DEFINITIONS):
        yield node.name
    elif isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0]
    elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        yield node.id
    elif not isinstance(node, _INNER_SCOPES):
        for child in ast.iter_child_nodes(node):
            yield from names_bound(child)


def _name_defined_by(statement: ast.stmt) -> str | None:
    """`RATE = 2` defines a name, but `RATE = RATE * 2` builds on an earlier definition."""
    if not isinstance(statement, (*DEFINITIONS, *ASSIGNMENTS)):
        return None
    names = list(names_bound(statement))
    if isinstance(statement, ASSIGNMENTS) and (
        statement.value is None or not names_read(statement.value).isdisjoint(names)
    ):
        return None
    return names[0] if len(names) == 1 and names != ["_"] else None


def _used_at_once(parts: Sequence[Part]) -> set[str]:
    """The names that the cells may read as they run, directly or by calling their functions."""
    pending: list[ast.AST] = []
    bodies: dict[str, list[ast.stmt]] = defaultdict(list)
    for statement in (statement for part in parts for statement in part.statements):
        if isinstance(statement, FUNCTIONS):
            pending += filter(None, [*statement.decorator_list, statement.args, statement.returns])
            bodies[statement.name] += statement.body
        else:
            pending.append(statement)
    used = set()
    while pending:
        for node in ast.walk(pending.pop()):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                used.add(node.id)
                pending += bodies.pop(node.id, ())
    return used


def _is_future(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.ImportFrom) and statement.module == "__future__"


def _future_features(program: Program) -> list[str]:
    imports = (s for statements in program.values() for s in statements if _is_future(s))
    return sorted({name for statement in imports for name in names_bound(statement)})


def _without(part: Part, unwanted: Sequence[ast.stmt]) -> str:
    """The cell's text, less those statements and the comments that head a definition."""
    lines: list[str | None] = list(part.source.split("\n"))
    sharing = {s: _lines_of(s) for s in part.statements}
    for statement in unwanted:
        span = sharing[statement]
        # After a semicolon, another statement may stand on the same line.
        rest = [s for s, its in sharing.items() if s not in unwanted and set(its) & set(span)]
        for index in (index for each in (statement, *rest) for index in sharing[each]):
            lines[index] = None
        lines[span[0]] = "\n".join(map(ast.unparse, rest)) or None
        index = span[-1] + 1
        while not rest and index < len(lines) and lines[index] == "":
            lines[index], index = None, index + 1
        index = span[0] - 1
        while index and isinstance(statement, DEFINITIONS) and (lines[index] or "").startswith("#"):
            lines[index], index = None, index - 1
    return "\n".join(line for line in lines[1:] if line is not None).strip("\n")


def _lines_of(statement: ast.stmt) -> range:
    first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
    return range(first - 1, statement.end_lineno or first)
