"""One contender in a process of its own. It reads a request a line, and answers with a figure."""

import asyncio
import contextlib
import json
import subprocess
import sys
from functools import partial

from tests.benchmarks.contenders import CONTENDERS
from tests.benchmarks.timer import result_of, timed, verify, weighed
from tests.flows import build

_TIME_IMPORT = "from time import perf_counter as now; t = now(); {}; print(now() - t)"


class Entry:
    """One contender in one case. Each of `run`, `build`, `memory` and `start` takes one figure."""

    def __init__(self, contender, source, stack):
        self._load = partial(CONTENDERS[contender][1], stack=stack)
        self._contender = contender
        self._source = source

    async def check(self, expected, releases):
        module = build(self._source)
        self._call = await self._load(module)
        verify(self._contender, await result_of(self._call), expected)
        if releases:
            verify(f"The count of {self._contender}'s releases", module.Handle.released, releases)

    async def run(self):
        return (await timed(self._call))[0]

    async def build(self):
        # New functions each time, so that no cache helps.
        return (await timed(partial(self._load, build(self._source)), at_least=0))[0]

    async def memory(self):
        return (await weighed(self._call))[0]

    async def start(self):
        program = _TIME_IMPORT.format(build(self._source).STATEMENT)
        return float(subprocess.check_output([sys.executable, "-E", "-c", program]))


async def _serve(contender):
    answers, sys.stdout = sys.stdout, sys.stderr
    async with contextlib.AsyncExitStack() as stack:
        for line in sys.stdin:
            method, *arguments = json.loads(line)
            if method == "check":
                await stack.aclose()
                entry = Entry(contender, arguments.pop(0), stack)
            print(json.dumps(await getattr(entry, method)(*arguments)), file=answers, flush=True)


if __name__ == "__main__":
    asyncio.run(_serve(sys.argv[1]))
