"""Flows with cached nodes, in this process and in others."""

import subprocess
import sys
import textwrap
from pathlib import Path

from sdax_hamilton import Driver, events
from tests.flows import build

IMPORTS = """
import os
from dataclasses import dataclass
from pathlib import Path
from hamilton.htypes import Collect, Parallelizable
from sdax_hamilton import Cache, Driver, cached, execution
"""
HOME = Path(".sdax_cache", "sdax-format-1")


def flow(source, **names):
    return build(IMPORTS + textwrap.dedent(source), **names)


async def result(source, output, *, driver=None, **inputs):
    """One output, from a new module, Driver and plan."""
    module = flow(source) if isinstance(source, str) else source
    plan = Driver(module, **driver or {}).prepare([output])
    return (await plan.execute(inputs=inputs))[output]


async def reasons(source, output, *, driver=None, **inputs):
    """Why each miss of the run missed."""
    seen = []
    await result(source, output, driver={"observers": [seen.append], **(driver or {})}, **inputs)
    return [event.reason for event in seen if isinstance(event, events.CacheMissed)]


def script(source, name="job.py"):
    """The command that runs the source in another process."""
    Path(name).write_text(IMPORTS + textwrap.dedent(source))
    return [sys.executable, name]


def finished(command, **options):
    ran = subprocess.run(command, capture_output=True, text=True, **options)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran


def value_files():
    return sorted(path for path in HOME.glob("values/*/*") if path.is_file())
