"""Imports a dataflow that was named on the command line."""

import importlib
import os
import sys
from pathlib import Path
from types import ModuleType

from sdax_hamilton._cli import BadUsage
from sdax_hamilton._frames import frames_of
from sdax_hamilton._plain_text import describe
from sdax_hamilton._wording import did_you_mean


def load(source: str) -> ModuleType:
    """The module of a file, or of that name.

    A file is imported as `import` would, so that the cache and worker processes know its functions
    by the same names as in a notebook or a test.
    """
    if not source.endswith(".py") and all(map(str.isidentifier, source.split("."))):
        return _import(source, Path.cwd(), source)
    path = Path(os.path.abspath(source))
    if not path.is_file():
        near = did_you_mean(path.name, (each.name for each in path.parent.glob("*.py")))
        raise BadUsage(f"There is no file {source!r}.{near}")
    if path.suffix != ".py" or "." in path.stem:
        raise BadUsage(f"Python cannot import {source!r}. Name it NAME.py, with no other dot.")
    name, folder = path.stem, path.parent
    while (folder / "__init__.py").is_file() and folder.name:
        name, folder = f"{folder.name}.{name}", folder.parent
    module = _import(name, folder, source)
    if not path.samefile(getattr(module, "__file__", None) or folder):
        raise BadUsage(f"Another module is called {name!r} already. Rename {source!r}.")
    return module


def _import(name: str, folder: Path, source: str) -> ModuleType:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise BadUsage(f"There is no module {name!r}. A file's name ends in .py.") from None
        own = [frame for frame in frames_of(error) if frame.library is None]
        place = f" ({Path(own[-1].file).name}, line {own[-1].line})" if own else ""
        raise BadUsage(f"Importing {source!r} raised {describe(error)}{place}") from None
