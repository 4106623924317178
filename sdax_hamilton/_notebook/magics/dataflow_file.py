"""Saves a dataflow as a file, for `%%dataflow --write`, and loses nobody's work in doing so."""

import ast
import hashlib
import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from IPython.core.error import UsageError

from sdax_hamilton._notebook.magics.dataflow_cells import as_one_file, definitions_in
from sdax_hamilton._notebook.magics.dataflow_module import Dataflow
from sdax_hamilton._wording import listing

_HEADER = "# Written by %%dataflow {name}. Checksum, to notice edits by hand: {checksum}\n"
_ANY_HEADER = re.compile(_HEADER.format(name=r"(\w+)", checksum=r"(\w+)"))


def write(dataflow: Dataflow, path: Path, check: Callable[[], object], *, force: bool) -> None:
    """Save the module, unless that would lose something. `check` raises if it is no good."""
    text = as_one_file(dataflow.program)
    try:
        if path.exists() and not force:
            saved = definitions_in(_read_own_file(path, dataflow.name))
            check()
            known = {*definitions_in(ast.parse(text).body), *dataflow.edited_away}
            if lost := [name for name in saved if name not in known]:
                # This is no error, since "Run All" comes through here on its way to those cells.
                print(
                    f"Did not write {path}: it has {listing(lost)}, which this module lacks. "
                    "Run the cells that append the rest, or add --force to replace the file.",
                    file=sys.stderr,
                )
                return
        _replace(path, _HEADER.format(name=dataflow.name, checksum=_checksum(text)) + text)
    except OSError as error:
        raise UsageError(f"Cannot write {str(path)!r}: {error.strerror}.") from None
    print(f"Wrote {path}.")


def _read_own_file(path: Path, name: str) -> list[ast.stmt]:
    content = path.read_text(encoding="utf-8", errors="replace")
    header = _ANY_HEADER.match(content)
    if header is None:
        fault = "exists, and %%dataflow did not write it"
    elif header[1] != name:
        fault = f"holds the dataflow {header[1]!r}"
    elif header[2] != _checksum(content[header.end() :]):
        fault = "has been edited since %%dataflow wrote it"
    else:
        return ast.parse(content).body
    raise UsageError(f"{str(path)!r} {fault}. Choose another path, or add --force to replace it.")


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _replace(path: Path, content: str) -> None:
    """By renaming, so that a full disk leaves the old file whole."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{_checksum(content)}")
    try:
        draft.write_text(content, encoding="utf-8")
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
