"""Finds what a run has left behind, by looking at the process before and after it."""

import asyncio
import contextlib
import os
import re
import shutil
import stat
import tempfile
import threading
import warnings
from collections import Counter
from collections.abc import AsyncIterator, Hashable, Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple
from unittest import mock

import psutil

from sdax_hamilton._render import shell_terms

Kind = Literal["file", "descriptor", "thread", "process", "task", "coroutine"]

_DESCRIPTORS = Path("/dev/fd")
SEES_DESCRIPTORS = _DESCRIPTORS.is_dir()

_NEVER_AWAITED = "coroutine .* was never awaited"
_NOT_THE_USERS = ("asyncio_", "sdax")
"""How the names begin of the loop's worker threads, and of ours. Both outlive a run by design."""
_SECONDS_TO_END = 0.5
_POLL = 0.01

_one_at_a_time = threading.Lock()


class Thing(NamedTuple):
    """Something that exists now."""

    kind: Kind
    identity: Hashable
    words: str
    place: str | None = None


Snapshot = dict[tuple[Kind, Hashable], Thing]


class Lookout:
    """Looks at the process. `watching` gives one."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.coroutines: list[Thing] = []
        """Those that were dropped without being awaited."""

    def snapshot(self) -> Snapshot:
        """All that exists now."""
        files = (
            Thing("file", path, f"{path.name!r} in the temp folder")
            for path in self._folder.iterdir()
        )
        every = (*files, *_descriptors(), *_threads(), *_processes(), *_tasks(), *self.coroutines)
        return {(thing.kind, thing.identity): thing for thing in every}

    async def left_since(self, before: Snapshot) -> list[Thing]:
        """What is new. A thread, a task or a connection that was told to end gets a moment."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + _SECONDS_TO_END
        while True:
            left = _growth(before, self.snapshot())
            if all(each.kind in ("file", "coroutine") for each in left) or loop.time() > deadline:
                return left
            await asyncio.sleep(_POLL)


@contextlib.asynccontextmanager
async def watching() -> AsyncIterator[Lookout]:
    """Give the process a temp folder of its own, so that no other's files are taken for its."""
    while not _one_at_a_time.acquire(blocking=False):  # Two drills would blame each other.
        await asyncio.sleep(_POLL)
    with contextlib.ExitStack() as stack:
        stack.callback(_one_at_a_time.release)
        folder = tempfile.mkdtemp(prefix="drill")
        stack.callback(_remove_if_empty, folder)
        stack.enter_context(mock.patch.object(tempfile, "tempdir", folder))
        stack.callback(_set_temp_variable, os.environ.get("TMPDIR"))
        _set_temp_variable(folder)
        stack.enter_context(warnings.catch_warnings())
        lookout = Lookout(Path(folder))
        _hear_of_coroutines(lookout.coroutines)
        yield lookout


def remove_files(things: Iterable[Thing]) -> None:
    """Remove those that are files or folders."""
    for thing in things:
        if isinstance(path := thing.identity, Path):
            shutil.rmtree(path, ignore_errors=True)
            with contextlib.suppress(OSError):
                path.unlink()


def _growth(before: Snapshot, after: Snapshot) -> list[Thing]:
    """A pool that has replaced a connection or a worker has as many as before: that is no leak."""
    grown = Counter(kind for kind, _ in after) - Counter(kind for kind, _ in before)
    return [thing for key, thing in after.items() if key not in before and thing.kind in grown]


def _hear_of_coroutines(dropped: list[Thing]) -> None:
    show = warnings.showwarning

    def hear(message: Any, category: Any, file: str, line: int, *rest: Any, **more: Any) -> None:
        if found := re.match(_NEVER_AWAITED, str(message)):
            words = found[0].replace(" was ", ", which was ")
            dropped.append(Thing("coroutine", len(dropped), words, shell_terms.line_of(file, line)))
        else:
            show(message, category, file, line, *rest, **more)

    warnings.filterwarnings("always", _NEVER_AWAITED, RuntimeWarning)
    warnings.showwarning = hear  # type: ignore[assignment]


def _set_temp_variable(folder: str | None) -> None:
    if folder is None:
        os.environ.pop("TMPDIR", None)
    else:
        os.environ["TMPDIR"] = folder


def _remove_if_empty(folder: str) -> None:
    # What is still there was made once, as by a library for its own use, and may yet be needed.
    with contextlib.suppress(OSError):
        os.rmdir(folder)


def _descriptors() -> Iterator[Thing]:
    for link in list(_DESCRIPTORS.iterdir()) if SEES_DESCRIPTORS else ():
        with contextlib.suppress(OSError):  # It has been closed, as has that of the listing.
            status = os.fstat(int(link.name))
            what = "a socket" if stat.S_ISSOCK(status.st_mode) else "a descriptor"
            if stat.S_ISREG(status.st_mode):
                what = f"the file {link.resolve().name!r}"
            yield Thing("descriptor", (link.name, status.st_ino), f"{what}, still open")


def _threads() -> Iterator[Thing]:
    for thread in threading.enumerate():
        if not thread.name.startswith(_NOT_THE_USERS):
            yield Thing("thread", thread, f"the thread {thread.name!r}, still running")


def _processes() -> Iterator[Thing]:
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if child.status() != psutil.STATUS_ZOMBIE:
                words = f"the process {child.name()!r} (pid {child.pid}), still running"
                yield Thing("process", child.pid, words)


def _tasks() -> Iterator[Thing]:
    for task in asyncio.all_tasks():
        name = getattr(task.get_coro(), "__qualname__", task.get_name())
        yield Thing("task", task, f"a task of {name!r}, still running")
