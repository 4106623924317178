"""Makes modules of cells, for `%%dataflow`."""

import importlib.util
import keyword
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from IPython.core.error import UsageError

_HEADER = "# Written by %%dataflow. Running its cell again replaces this file.\n"
"""It also stands for the magic's own line, so that line numbers match the cell's."""
_PARTS = "__dataflow_cells__"


def build(shell: Any, name: str, source: str, cell: str, *, append: bool) -> ModuleType:
    """A new module of the source, after that of the module's other cells if it is appended.

    Nothing is kept from the module that it replaces, so no function can be stale.
    """
    _check_name(name)
    parts = {**(_parts_of(name) if append else {}), cell: source}
    text = _text(parts)
    filename = shell.compile.cache(text, shell.execution_count - 1, raw_code=text)
    module = ModuleType(name)
    setattr(module, _PARTS, parts)
    # Dataclasses and postponed annotations look a module up while it runs.
    replaced, sys.modules[name] = sys.modules.get(name), module
    try:
        exec(compile(text, filename, "exec", dont_inherit=True), vars(module))
    except BaseException as error:
        sys.modules.pop(name) if replaced is None else sys.modules.update({name: replaced})
        if isinstance(error, NameError) and error.name in shell.user_ns:
            error.add_note(
                f"A dataflow is a module of its own, and does not see the notebook's "
                f"{error.name!r}. Import or define it in the cell, or make it an input."
            )
        raise
    return module


def write(module: ModuleType, path: Path, *, force: bool) -> None:
    """Save the module's cells as one file. Only `force` replaces a file that is someone's work."""
    try:
        if not force and path.exists() and not path.read_bytes().startswith(_HEADER[:-1].encode()):
            raise UsageError(
                f"{str(path)!r} exists, and %%dataflow did not write it. "
                "Choose another path, or add --force to replace it."
            )
        path.write_text(_text(getattr(module, _PARTS)), encoding="utf-8")
    except OSError as error:
        raise UsageError(f"Cannot write {str(path)!r}: {error.strerror}.") from None


def _text(parts: dict[str, str]) -> str:
    return _HEADER + "\n\n\n".join(part.rstrip() for part in parts.values()) + "\n"


def _parts_of(name: str) -> dict[str, str]:
    parts: dict[str, str] | None = getattr(sys.modules.get(name), _PARTS, None)
    if parts is None:
        raise UsageError(
            f"There is no dataflow {name!r} to append to. First run a `%%dataflow {name}` cell."
        )
    return parts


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
