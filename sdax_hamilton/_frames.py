"""Tells our stack frames, and those of the libraries that carry our calls, from the user's."""

from types import FrameType

_CARRIERS = {"sdax", "asyncio", "anyio", "contextlib", "nest_asyncio2"}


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
