"""The command line."""

import argparse
import sys
from dataclasses import dataclass
from fnmatch import fnmatch

from tests.benchmarks.contenders import CONTENDERS

SECTIONS = ["compare", "growth", "width", "caching", "workspace", "scaling", "features"]
PEERS = [name for name in CONTENDERS if name != "ours"]
PLACES = ["script", "cell"]


@dataclass
class Options:
    sections: tuple = tuple(SECTIONS)
    cases: tuple = ("*",)
    against: tuple = tuple(PEERS)
    places: tuple = tuple(PLACES)
    rounds: int = 25
    largest: int = sys.maxsize
    weigh_all: bool = False
    plot: str | None = None

    def wants(self, case):
        return any(fnmatch(case, pattern) for pattern in self.cases)

    def size(self, full):
        return min(full, self.largest)


def parse():
    parser = argparse.ArgumentParser(
        prog="python -m tests.benchmarks",
        description="Print the benchmarks as Markdown. All of them take over ten minutes.",
        epilog="One case, for us alone: python -m tests.benchmarks -s compare -c chain --against",
        argument_default=argparse.SUPPRESS,
    )
    add = parser.add_argument
    add("-s", "--sections", nargs="+", choices=SECTIONS)
    add("-c", "--cases", nargs="+", metavar="NAME", help="as in the Case columns; * matches any")
    add("-a", "--against", nargs="*", choices=PEERS, help="with no name, time ours alone")
    add("--places", nargs="+", choices=PLACES, help="where the width section runs")
    add("--rounds", type=int, help="the most rounds to take the best of")
    add("--largest", type=int, metavar="N", help="cut every size down to this")
    add("--weigh-all", action="store_true", help="trace memory at 100,000 nodes too (3 minutes)")
    add("--plot", metavar="PATH", help="draw the ratios of the compare section there")
    return Options(**vars(parser.parse_args()))
