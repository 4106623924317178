import subprocess
import sys
import textwrap

import pytest

HEADER = """\
import asyncio, contextlib, datetime, enum, logging, os, pathlib, sqlite3, sys, time
from collections.abc import Iterable, Iterator
from typing import Any, Literal
from hamilton.htypes import Collect, Parallelizable
from sdax_hamilton import cached, execution
"""


class Shell:
    """Runs the command as a real process, in a folder of its own."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, source, name="flow.py"):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(HEADER + textwrap.dedent(source))

    def command(self, line, *more):
        return [sys.executable, "-P", "-m", "sdax_hamilton", *line.split(), *more]

    def __call__(self, line, *more):
        command = self.command(line, *more)
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True)


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)
