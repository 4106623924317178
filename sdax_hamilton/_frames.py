"""Tells our stack frames, and those of the libraries that carry our calls, from the user's."""

import sys
import traceback
from collections.abc import Sequence
from types import FrameType, TracebackType
from typing import NamedTuple

_CARRIERS = {"sdax", "asyncio", "anyio", "contextlib", "nest_asyncio2"}
_ALSO_HIDDEN = {"hamilton", "IPython", "concurrent", "threading"}


class Frame(NamedTuple):
    """One line of a traceback, as plain data that can leave its process."""

    file: str
    line: int
    function: str
    library: str | None
    """The installed package that it is in; `None` for the user's own code."""


class WorkerTraceback(Exception):
    """Stands as the cause of an exception from another process, since pickling drops its frames."""

    def __init__(self, text: str, frames: Sequence[Frame] = ()) -> None:
        super().__init__(text)
        self.frames = frames


def package_of(frame: FrameType) -> str:
    """The top-level package whose code the frame runs."""
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def is_ours(frame: FrameType) -> bool:
    """Whether the frame runs code of this package."""
    return package_of(frame) == __package__


def is_machinery(frame: FrameType) -> bool:
    """Whether the frame is ours, or is in a library that only schedules calls or passes them on.

    `threading`, `concurrent`, Hamilton and IPython do not count. A node can block in them, as in
    `Event.wait()` or a loader, and the stop button must be able to interrupt it there.
    """
    return is_ours(frame) or package_of(frame) in _CARRIERS


def is_worth_showing(frame: FrameType) -> bool:
    """Whether the frame is a node's work, as opposed to that of getting the node called."""
    return not is_machinery(frame) and package_of(frame) not in _ALSO_HIDDEN


def library_of(frame: FrameType) -> str | None:
    """The installed package whose code the frame runs, or `None` for the user's own code."""
    package = package_of(frame)
    # Cython and `exec` give code a file name that says nothing of where its module is.
    files = (frame.f_code.co_filename, str(frame.f_globals.get("__file__")))
    is_standard = package in sys.stdlib_module_names
    installed = any(
        "-packages" in file or (is_standard and file.startswith((sys.base_prefix, "<frozen")))
        for file in files
    )
    return package if installed else None


def frames_of(error: BaseException) -> list[Frame]:
    """Those of its frames that are worth showing, in this process and then in a worker."""
    here = [
        Frame(frame.f_code.co_filename, line, frame.f_code.co_name, library_of(frame))
        for frame, line in traceback.walk_tb(error.__traceback__)
        if is_worth_showing(frame)
    ]
    return [*here, *error.__cause__.frames] if type(error.__cause__) is WorkerTraceback else here


def down_to_the_user(frames: TracebackType | None) -> TracebackType | None:
    """A traceback that ends in the user's last frame, or else in the node of a library."""
    links = []
    while frames:
        links.append(frames)
        frames = frames.tb_next
    shown = [link for link in links if is_worth_showing(link.tb_frame)]
    own = [link for link in shown if library_of(link.tb_frame) is None] or shown[:1]
    if own and own[-1] is links[-1]:
        return links[0]
    for link in reversed(links[: links.index(own[-1]) + 1] if own else []):
        frames = TracebackType(frames, link.tb_frame, link.tb_lasti, link.tb_lineno)
    return frames


def without_our_frames(error: BaseException) -> BaseException:
    """Start the error's traceback at the user's code."""
    frames = error.__traceback__
    while frames and is_ours(frames.tb_frame):
        frames = frames.tb_next
    if frames is None and isinstance(error.__cause__, StopIteration):
        # The user raised `StopIteration`, and Python replaced it with a `RuntimeError` as it
        # passed through one of our coroutines.
        return without_our_frames(error.__cause__)
    return error.with_traceback(frames)
