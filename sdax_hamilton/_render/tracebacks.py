"""One exception as branches: its message, the user's frames, its notes and its causes."""

import asyncio
import itertools
import linecache
from collections.abc import Container

from sdax_hamilton._frames import Frame, frames_of
from sdax_hamilton._plain_text import message_of, one_line
from sdax_hamilton._render import shell_terms
from sdax_hamilton._render.outline import Branch, Line
from sdax_hamilton._wording import counted
from sdax_hamilton.errors import NOTE

_MOST_CHARACTERS = 600
_MOST_LINES = 12
_MOST_FRAMES = 12
_MOST_MEMBERS = 10
_MOST_RELATED = 24


def headline(error: BaseException) -> Line:
    """The exception's type and the first line of its message."""
    first = _lines(error)[:1]
    return [("bad", one_line(type(error).__name__)), ("plain", f": {first[0]}" if first else "")]


def origin(error: BaseException) -> tuple[str, int] | None:
    """The last line of the user's code that the exception passed through."""
    own = [(frame.file, frame.line) for frame in frames_of(error) if frame.library is None]
    return own[-1] if own else None


def details(error: BaseException, elsewhere: Container[int], *, our_notes: bool) -> list[Branch]:
    """All that goes under the headline. `elsewhere` has the ids of exceptions shown already."""
    seen = {id(error)}

    def unseen(other: BaseException) -> bool:
        if id(other) in seen or len(seen) > _MOST_RELATED:
            return False
        seen.add(id(other))
        return True

    def related(label: str, other: BaseException) -> Branch:
        title: Line = [("faint", label), *headline(other)]
        return Branch(title, [] if id(other) in elsewhere else own(other), "closed")

    def own(error: BaseException) -> list[Branch]:
        branches = [Branch([("plain", line)]) for line in _lines(error)[1:]]
        branches += _frame_branches(error) + _notes(error, our_notes)
        if isinstance(error, BaseExceptionGroup):
            shown = [member for member in error.exceptions[:_MOST_MEMBERS] if unseen(member)]
            branches += [with_causes(related("holds ", member), member) for member in shown]
            if hidden := len(error.exceptions) - len(shown):
                branches.append(Branch([("faint", f"and {hidden:,} more")]))
        return branches

    def with_causes(branch: Branch, error: BaseException) -> Branch:
        while (cause := chained(error)) is not None and unseen(cause):
            if cause is cancellation_behind(error):
                # A timeout's own frames are ours: the cancellation's say where the call was.
                branch.children += _frame_branches(cause)
            elif not type(cause).__module__.startswith("sdax_hamilton._"):
                label = "caused by " if cause is error.__cause__ else "while handling "
                branch.children.append(related(label, cause))
            if id(cause) in elsewhere:
                break
            error = cause
        return branch

    return with_causes(Branch([], own(error)), error).children


def chained(error: BaseException) -> BaseException | None:
    """The exception that a plain traceback would print before this one."""
    return error.__cause__ if error.__suppress_context__ else error.__context__


def cancellation_behind(error: BaseException) -> BaseException | None:
    """The cancellation that a timeout turned into this error, if it is one."""
    cause = chained(error)
    is_timeout = isinstance(error, TimeoutError) and isinstance(cause, asyncio.CancelledError)
    return cause if is_timeout else None


def _lines(subject: object) -> list[str]:
    text = message_of(subject)
    lines = text[: _MOST_LINES * _MOST_CHARACTERS].strip().expandtabs(4).splitlines()
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"… ({len(text):,} characters in all)"]
    return [one_line(line, _MOST_CHARACTERS) for line in lines]


def _notes(error: BaseException, ours: bool) -> list[Branch]:
    notes = getattr(error, "__notes__", ())
    texts = map(message_of, notes if isinstance(notes, list | tuple) else [notes])
    lines = (line for text in texts if ours or not text.startswith(NOTE) for line in _lines(text))
    return [
        Branch([("faint", "note: "), ("plain", line)])
        for line in itertools.islice(lines, _MOST_LINES)
    ]


def _frame_branches(error: BaseException) -> list[Branch]:
    """The user's frames, with each run of frames in libraries folded to a line."""
    frames = frames_of(error)
    branches: list[Branch] = []
    for is_own, run in itertools.groupby(frames, lambda frame: frame.library is None):
        group = list(run)
        # A node that is itself in an installed package still shows its own line.
        if not is_own and not branches:
            branches += _listed([group.pop(0)])
        if is_own:
            branches += _listed(group)
        elif group:
            packages = ", ".join(dict.fromkeys(str(frame.library) for frame in group))
            title = one_line(f"{counted(len(group), 'frame')} in {packages}")
            branches.append(Branch([("faint", title)], _listed(group), "on request"))
    return branches


def _listed(frames: list[Frame]) -> list[Branch]:
    hidden = len(frames) - _MOST_FRAMES
    if hidden > 0:
        half = _MOST_FRAMES // 2
        gap = Branch([("faint", f"… {counted(hidden, 'frame')} more")])
        return [*_listed(frames[:half]), gap, *_listed(frames[-half:])]
    branches = []
    for file, line, function, _ in frames:
        branches.append(Branch([("faint", one_line(shell_terms.place(file, line, function)))]))
        if source := linecache.getline(file, line or 0).strip():
            branches.append(Branch([("plain", "  "), ("source", one_line(source))]))
    return branches
