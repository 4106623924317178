"""Reads the command line, and turns the command's ending into an exit status."""

import argparse
import signal
import sys
from typing import NoReturn

from sdax_hamilton._cli import BadUsage
from sdax_hamilton._policy import DEFAULT_CACHE

_PROGRAM = "sdax-hamilton"


def main() -> int:
    """0 if it worked, 1 if the run failed, and 2 if it could not start."""
    try:
        options = vars(_parser().parse_args())
        from sdax_hamilton._cli import commands  # Only now, so that `--help` is quick.

        status: int = getattr(commands, options.pop("command"))(**options)
        return status
    except BadUsage as mistake:
        print(f"{_PROGRAM}: {' '.join(str(mistake).splitlines())}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        # A shell stops a script only if the command really died of the signal.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
        return 128 + signal.SIGINT


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadUsage(f"{message}. See `{self.prog} --help`.")


def _parser() -> _Parser:
    parser = _Parser(prog=_PROGRAM, description="Run and draw typed Hamilton dataflows.")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, purpose: str) -> _Parser:
        return commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)

    run = command("run", "Run a dataflow, and print its outputs as JSON.")
    _add_dataflow(run, needs_outputs=True)
    _add_pairs(run, "--input", "inputs", "an input, read by its annotation")
    run.add_argument("--cache", metavar="DIR", help=f"where results are kept ({DEFAULT_CACHE})")
    run.add_argument(
        "--keep-going", action="store_true", help="let a failure stop only what depends on it"
    )
    run.add_argument("--quiet", action="store_true", help="log only warnings and failures")

    draw = command("draw", "Draw a dataflow, or what some outputs need of it.")
    _add_dataflow(draw, needs_outputs=False)
    draw.add_argument("file", metavar="FILE", help="ends in .svg, .png, .pdf or .dot")
    draw.add_argument(
        "--view", choices=["data", "cleanup"], default="data", help="cleanup: only the resources"
    )

    cache = command("cache", "Show what a cache holds, or clear it.")
    cache.add_argument(
        "folder", metavar="DIR", nargs="?", help=f"the cache's folder ({DEFAULT_CACHE})"
    )
    cache.add_argument(
        "--clear", metavar="NODE", nargs="*", help="remove the entries of these nodes, or of all"
    )
    cache.add_argument(
        "--older-than", metavar="SECONDS", type=float, help="clear only what is older than this"
    )
    return parser


def _add_dataflow(parser: _Parser, *, needs_outputs: bool) -> None:
    parser.add_argument("sources", metavar="FLOW", nargs="+", help="a .py file or a module's name")
    parser.add_argument(
        "--output",
        dest="outputs",
        metavar="NAME",
        nargs="+",
        action="extend",
        required=needs_outputs,
        help="the nodes to compute",
    )
    _add_pairs(parser, "--config", "config", "a config value, as for @config.when")


def _add_pairs(parser: _Parser, flag: str, name: str, meaning: str) -> None:
    parser.add_argument(
        flag,
        dest=name,
        metavar="NAME=VALUE",
        type=_pair,
        action="append",
        default=[],
        help=f"{meaning}; repeat it for each",
    )


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"write NAME=VALUE, not {text!r}")
    return name, value
