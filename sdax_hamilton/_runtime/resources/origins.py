"""What each resource was made from, which stands for it in the keys of the cache."""

import os
from contextlib import suppress
from typing import Any

from sdax_hamilton._runtime.call.step import Arguments, Step
from sdax_hamilton._runtime.run.parts import Part
from sdax_hamilton._runtime.run.state import Run


class Origins(Part):
    """The arguments of one run's resources, by name."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.arguments: dict[str, dict[str, Any]] = {}
        self.folders: dict[str, str] = {}
        """The working directory in which each was acquired, unless that had been removed."""
        self.digests: dict[tuple[frozenset[str], object, str], tuple[bytes, dict[str, str]]] = {}
        """The digest and folders of each, under each `ignore` and in each cache. A held resource
        stays what it was made from, even if a global or an argument changes between borrowers."""


def note_origin(run: Run, step: Step, arguments: Arguments) -> None:
    """The resource is about to be acquired."""
    origins = run.part(Origins)
    origins.arguments[step.node.name] = dict(zip(step.keywords, arguments, strict=True))
    with suppress(OSError):
        origins.folders[step.node.name] = os.getcwd()
