"""A dataflow that can be edited as a `%%dataflow` cell is, and that notes what it does."""

import itertools
import linecache
import sys
import textwrap
import types

from sdax_hamilton import Driver

PRELUDE = """\
import asyncio, sqlite3
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from hamilton.htypes import Collect, Parallelizable
from sdax_hamilton import Acquisition, execution, shutdown
"""
_numbers = itertools.count()


class Hidden:
    def __init__(self, flow):
        self.flow = flow

    def __getstate__(self):
        """A fingerprint sees only what this returns."""


class Flow:
    """Its nodes may call `note(what)`, and read `outside()`, which no fingerprint can see into."""

    def __init__(self, source, **names):
        self.name = f"edited_{next(_numbers)}"
        self.notes = []
        self.outside = types.SimpleNamespace()
        hidden = Hidden(self)
        self._names = {
            "note": lambda what: hidden.flow.notes.append(what),
            "outside": lambda: hidden.flow.outside,
            **names,
        }
        self.run(textwrap.dedent(source))

    def run(self, source):
        """Make a new module of the source, in the place of the last."""
        self.source = source
        self.module = sys.modules[self.name] = types.ModuleType(self.name)
        vars(self.module).update(self._names)
        text, filename = PRELUDE + source, f"{self.name}_{next(_numbers)}.py"
        linecache.cache[filename] = (len(text), None, text.splitlines(keepends=True), filename)
        exec(compile(text, filename, "exec"), vars(self.module))

    def edit(self, old, new):
        assert old in self.source
        self.run(self.source.replace(old, new))

    def workspace(self, inputs=None, **options):
        return Driver(self.module, **options).workspace(inputs)

    def noted(self):
        """What has been noted since this was last asked."""
        notes, self.notes = self.notes, []
        return notes
