"""Makes modules of cells, for `%%dataflow`."""

import ast
import importlib.util
import itertools
import keyword
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import IPython
from IPython.core.error import UsageError

from sdax_hamilton._notebook.kernel import ipython_internals
from sdax_hamilton._notebook.magics.dataflow_cells import (
    Part,
    Program,
    compiler_flags,
    definitions_in,
    names_bound,
    program_of,
)
from sdax_hamilton._notebook.magics.dataflow_classes import to_carry_over
from sdax_hamilton._plain_text import describe
from sdax_hamilton._wording import listing

Check = Callable[[ModuleType], object]
"""Raises if the module is no good."""

_ORIGIN = "__dataflow__"
_turns = itertools.count()


@dataclass(eq=False)
class Dataflow:
    """The cells that a module was made from."""

    name: str
    parts: list[Part]
    """Every cell, in the order in which they joined. Some may be left out of the program."""
    edited_away: set[str] = field(default_factory=set)
    """What its cells once defined. The user has taken it out, so a saved file may lose it."""
    program: Program = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    """What the user must be told about the other cells."""

    def __reduce__(self) -> tuple[Any, ...]:
        """A module that is sent to a worker leaves its cells behind."""
        return str, (self.name,)


def read_cell(shell: Any, line: str, source: str, cell_id: str | None) -> Part:
    """Parse the running cell, and enter it where tracebacks and debuggers look for source."""
    number = getattr(shell.displayhook.exec_result, "execution_count", None)
    number = number or shell.execution_count
    text = f"# %%dataflow {line}\n{source}"
    filename = shell.compile.cache(text, number, raw_code=text)
    ipython_internals.cell_numbers(shell)[filename] = number
    statements = ast.parse(text, filename).body
    return Part(cell_id, text, filename, statements, f"In[{number}]", next(_turns))


def with_cell(shell: Any, name: str, part: Part, *, append: bool, reset: bool) -> Dataflow:
    """The dataflow's cells, once this one has taken its place among them."""
    _check_name(name)
    module = sys.modules.get(name)
    old = _dataflow_of(module)
    if old is None:
        if append:
            raise UsageError(
                f"There is no dataflow {name!r} to append to. First run a `%%dataflow {name}` cell."
            )
        return Dataflow(name, [part])
    first, *appended = old.parts
    replaced = next((each for each in old.parts if each.is_same_cell(part)), None)
    # Without ids, an edited first cell cannot be told from another, and is the likelier of the two.
    is_first_again = part.cell_id == first.cell_id and shell.user_ns.get(name) is module
    remarks = []
    others = listing(dict.fromkeys(n for p in appended for n in definitions_in(p.statements)))
    if append:
        parts = [part if p is replaced else p for p in old.parts] + [part] * (replaced is None)
    elif is_first_again and not reset:
        parts, replaced = [part, *appended], first
        remarks = [f"Kept the appended cells, with {others}. --reset drops them."]
    else:
        parts, replaced = [part], first if is_first_again else replaced
        remarks = [f"Dropped the appended cells, with {others}. Run them again to add them."]
    edited_away = old.edited_away.union(definitions_in(replaced.statements) if replaced else ())
    edited_away -= {n for p in old.parts if p is not replaced for n in definitions_in(p.statements)}
    return Dataflow(name, parts, edited_away, remarks=remarks if others else [])


@contextmanager
def building(shell: Any, dataflow: Dataflow, running: Part, check: Check) -> Iterator[ModuleType]:
    """A new module, which replaces the old one only if all goes well, in the block too."""
    name, old = dataflow.name, sys.modules.get(dataflow.name)
    try:
        module = _build_what_fits(dataflow, running, old, check)
        yield module
    except BaseException as error:
        sys.modules.pop(name, None) if old is None else sys.modules.update({name: old})
        explain_name_error(error, shell.user_ns)
        if IPython.version_info < (8,):  # Its tracebacks leave out notes.
            print(*getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        raise
    shell.push({name: module})


def explain_name_error(error: BaseException, notebook: Mapping[str, Any]) -> None:
    """Add a note if a dataflow has missed a name that the notebook has."""
    if not (isinstance(error, NameError) and error.name in notebook and error.__traceback__):
        return
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    note = (
        f"A dataflow is a module of its own, and does not see the notebook's {error.name!r}. "
        "Import or define it in a %%dataflow cell, or make it a parameter and pass it in `inputs`."
    )
    if _ORIGIN in frame.f_globals and note not in getattr(error, "__notes__", ()):
        error.add_note(note)


def start_at_the_cell(error: Exception) -> None:
    """Drop our frames from an error of the cell's own code. A syntax error needs none at all."""
    frames = error.__traceback__
    while frames and _ORIGIN not in frames.tb_frame.f_globals:
        frames = frames.tb_next
    if frames or isinstance(error, SyntaxError):
        error.__traceback__ = frames


def _build_what_fits(
    dataflow: Dataflow, running: Part, old: ModuleType | None, check: Check
) -> ModuleType:
    """Leave out the cells below the running one that its edit has broken.

    To refuse the edit would leave no way to rename a class, or to change a type, that two cells
    use: whichever was run first would fail. They are tried again each time that a cell is run.
    """

    def build(parts: Sequence[Part]) -> ModuleType:
        program = program_of(parts)
        module = _execute(dataflow, program, running, old)
        check(module)
        dataflow.program = program
        return module

    below = dataflow.parts.index(running) + 1
    try:
        return build(dataflow.parts)
    except Exception as error:
        files = {frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)}
        later = {part.filename for part in dataflow.parts[below:]}
        if not later or (running.filename in files and later.isdisjoint(files)):
            raise
    fitting = dataflow.parts[:below]
    module = build(fitting)
    dataflow.remarks.clear()
    for part in dataflow.parts[below:]:
        try:
            module = build([*fitting, part])
            fitting.append(part)
        except Exception as error:
            why = str(error) if isinstance(error, UsageError) else describe(error)
            names = listing(definitions_in(part.statements)) or "no function"
            dataflow.remarks.append(
                f"Left out cell {part.label}, with {names}, until it fits again: {why}"
            )
    sys.modules[dataflow.name] = module
    return module


def _execute(
    dataflow: Dataflow, program: Program, running: Part, old: ModuleType | None
) -> ModuleType:
    module = ModuleType(dataflow.name)
    setattr(module, _ORIGIN, dataflow)
    carried: set[ast.stmt] = set()
    if before := _dataflow_of(old):
        carried = to_carry_over(before.program, vars(old), program, running)
        names = {name for statement in carried for name in names_bound(statement)}
        vars(module).update((name, value) for name, value in vars(old).items() if name in names)
    # Dataclasses and postponed annotations look a module up while it runs.
    sys.modules[dataflow.name] = module
    flags = compiler_flags(program)
    for part, statements in program.items():
        tree = ast.Module([statement for statement in statements if statement not in carried], [])
        exec(compile(tree, part.filename, "exec", flags, dont_inherit=True), vars(module))
    return module


def _dataflow_of(module: ModuleType | None) -> Dataflow | None:
    return getattr(module, _ORIGIN, None)


def _check_name(name: str) -> None:
    if not name.isidentifier() or keyword.iskeyword(name):
        raise UsageError(f"A dataflow's name must be a Python identifier, not {name!r}.")
    if name in sys.modules:
        file = getattr(sys.modules[name], "__file__", None)
    else:
        file = getattr(importlib.util.find_spec(name), "origin", None)
    if name in {*sys.stdlib_module_names, "__main__", "sdax_hamilton"} or "-packages" in str(file):
        raise UsageError(
            f"{name!r} is the name of an installed module, which a dataflow would hide from "
            "everything that imports it. Choose another."
        )
