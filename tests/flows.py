"""Builds a dataflow module from source text."""

import asyncio
import itertools
import linecache
import sys
import textwrap
import types

from sdax_hamilton import Driver

PRELUDE = """\
import asyncio, contextlib, time
from collections.abc import AsyncIterator, Iterator
from sdax_hamilton import Acquisition, execution, shutdown
LOG = []
"""
_numbers = itertools.count()


def build(source, *, postponed=False, **names):
    """A module of the source, after PRELUDE, with `names` among its globals."""
    module = types.ModuleType(f"flow_{next(_numbers)}")
    sys.modules[module.__name__] = module
    vars(module).update(names)
    text = "from __future__ import annotations\n" * postponed + PRELUDE + textwrap.dedent(source)
    filename = f"{module.__name__}.py"
    linecache.cache[filename] = (len(text), None, text.splitlines(keepends=True), filename)
    exec(compile(text, filename, "exec"), vars(module))
    return module


def plan_of(source, outputs, config=None, **options):
    """The module of the source, and a plan of it."""
    module = build(source)
    return module, Driver(module, config=config).prepare(outputs, **options)


async def until(condition):
    """Let the loop run until the condition holds."""
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.001)


def database(path):
    """The source of a resource `db`, which has a table `t` and commits if its run succeeds."""
    return f"""
import sqlite3
@contextlib.contextmanager
def db() -> Iterator[sqlite3.Connection]:
    with contextlib.closing(sqlite3.connect({path!r})) as connection, connection:
        connection.execute("create table if not exists t (n)")
        yield connection
"""
