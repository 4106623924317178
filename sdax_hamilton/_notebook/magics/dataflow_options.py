"""Reads the first line of a `%%dataflow` cell."""

import argparse
import re
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from IPython.core.error import UsageError

from sdax_hamilton._plain_text import describe


class Options(NamedTuple):
    """What the line asks for. See `HELP`."""

    name: str
    append: bool
    reset: bool
    config: Mapping[str, Any] | None
    path: Path | None
    force: bool
    quiet: bool


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. Write `%%dataflow NAME`, and see `%%dataflow?` for options.")


_parser = _Parser(
    prog="%%dataflow",
    usage="%(prog)s NAME [-a | -r] [-c CONFIG] [-w [PATH]] [-f] [-q]",
    description="Make a module of the cell, bind it to NAME, and draw it. Running the cell again "
    "replaces its part. It does not see the notebook's variables, so give it its imports.",
)
_parser.add_argument("name", metavar="NAME", help="the module, and the variable that gets it")
_place = _parser.add_mutually_exclusive_group()
_place.add_argument("-a", "--append", action="store_true", help="add the cell to that module")
_place.add_argument("-r", "--reset", action="store_true", help="drop the cells that were appended")
_parser.add_argument(
    "-c", "--config", nargs="+", help="draw with this config: a dict, its variable, or key=text"
)
_parser.add_argument(
    "-w", "--write", nargs="?", const="", metavar="PATH", help="save the module, as NAME.py or PATH"
)
_parser.add_argument("-f", "--force", action="store_true", help="let --write replace any file")
_parser.add_argument("-q", "--quiet", action="store_true", help="neither check nor draw it")

HELP = _parser.format_help()


def parse(line: str, evaluate: Callable[[str], object]) -> Options | None:
    """The options, or `None` if the line only asked for help."""
    try:
        given = _parser.parse_args(shlex.split(line, comments=True, posix=False))
    except ValueError as error:
        _parser.error(str(error))
    except SystemExit:
        return None
    path = None if given.write is None else _unquoted(given.write) or f"{given.name}.py"
    return Options(
        name=given.name,
        append=given.append,
        reset=given.reset,
        config=_config(given.config, evaluate) if given.config else None,
        path=Path(path).expanduser() if path else None,
        force=given.force,
        quiet=given.quiet,
    )


def _config(words: list[str], evaluate: Callable[[str], object]) -> Mapping[str, Any]:
    if all(re.match(r"[\w.]+=", word) for word in words):
        return {key: _unquoted(text) for key, _, text in (word.partition("=") for word in words)}
    expected = "--config takes a dict, its variable, or key=text"
    try:
        config = evaluate(_unquoted(" ".join(words)))
    except Exception as error:
        raise UsageError(f"{expected}, but that raised {describe(error)}") from None
    if not isinstance(config, Mapping):
        raise UsageError(f"{expected}, not a {type(config).__name__}.")
    return config


def _unquoted(word: str) -> str:
    return word[1:-1] if word[:1] in ("'", '"') and word[0] == word[-1] else word
