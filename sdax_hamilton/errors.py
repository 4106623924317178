"""What went wrong in a run, as it is kept on the exception that the caller gets."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from sdax_hamilton.acquisition import Acquisition, State

Phase = Literal["run", "body", "cleanup"]

serials = itertools.count(1)
"""Numbers runs as they start and reports as they are made, so their order can be told."""

NOTE = "sdax-hamilton:"
"""How each note that we add to an exception begins."""
_REPORT = "__sdax_report__"


@dataclass(frozen=True, slots=True, eq=False)
class Failure:
    """One exception, and where it came from."""

    node: str | None
    """The node, or the resource being released; `None` for the body and for a cancellation."""
    phase: Phase
    """`run`, `body` or `cleanup`."""
    exception: BaseException
    inputs: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """What the node was called with, by name; for a shutdown, its `Acquisition`."""
    item: tuple[int, ...] = ()
    """The item's position in each enclosing fan-out."""
    earlier: tuple[BaseException, ...] = ()
    """What each earlier attempt raised."""


@dataclass(frozen=True, slots=True)
class Holding:
    """The state that a resource was in when an exception was raised."""

    name: str
    state: State
    item: tuple[int, ...] = ()
    other_items: int = 0
    """If set, it stands for so many items that have no failure to report."""
    as_success: bool = False
    """Whether it was released with no `error`, so that it committed."""

    @classmethod
    def of(cls, name: str, record: Acquisition[Any], item: tuple[int, ...]) -> Self:
        """As the record stands now."""
        return cls(name, record.state, item, 0, record.released_as_success)

    def of_any_item(self) -> "Holding":
        """What it has in common with those of other items that came to the same end."""
        return Holding(self.name, self.state, as_success=self.as_success)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Report:
    """All that is known of a failed run."""

    failures: tuple[Failure, ...]
    """In the order they happened, so the first is the root cause."""
    results: Mapping[str, Any]
    """The requested outputs that finished, less those that are or borrow from a resource."""
    holdings: tuple[Holding, ...]
    """Each resource of the top level, and those of items that failed."""
    within: frozenset[int] = frozenset()
    """The numbers of the runs whose nodes this run was nested in."""
    remarks: tuple[str, ...] = ()
    """Circumstances that may explain the failures."""
    serial: int = field(default_factory=serials.__next__)


class _Attachment(str):
    """A report that does not refer back to its exception, and is left behind by pickling.

    It is also a note, since notes are all that `except*` copies to the parts of a group.
    """

    _ITSELF = BaseException()
    _report: Report

    def __new__(cls, report: Report, carrier: BaseException) -> Self:
        self = super().__new__(cls, f"{NOTE} failure_tree(exc) shows what was released")
        self._report = _swap(report, carrier, cls._ITSELF)
        return self

    def open(self, carrier: BaseException) -> Report:
        return _swap(self._report, self._ITSELF, carrier)

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


def _swap(report: Report, old: BaseException, new: BaseException) -> Report:
    swapped = (replace(f, exception=new) if f.exception is old else f for f in report.failures)
    return replace(report, failures=tuple(swapped))


def attach_report(exception: BaseException, report: Report) -> None:
    """Keep the report on the exception."""
    attachment = vars(exception)[_REPORT] = _Attachment(report, exception)
    if isinstance(exception, BaseExceptionGroup):
        exception.add_note(attachment)


def add_note_once(exception: BaseException, note: str) -> None:
    """One exception may be raised by many runs."""
    # Not `add_note`, which a frozen dataclass refuses.
    notes = vars(exception).setdefault("__notes__", [])
    if note not in notes:
        notes.append(note)


def report_of(exception: BaseException) -> Report | None:
    """The report of the run that raised this exception, or the group that it was split from."""
    notes = getattr(exception, "__notes__", ())
    for attachment in (getattr(exception, _REPORT, None), *reversed(notes)):
        if isinstance(attachment, _Attachment):
            return attachment.open(exception)
    return None


def leaves(exception: BaseException) -> Iterator[BaseException]:
    """The exception, or all that is in a group and the groups inside it."""
    if isinstance(exception, BaseExceptionGroup):
        for member in exception.exceptions:
            yield from leaves(member)
    else:
        yield exception


def failures(exc: BaseException) -> tuple[BaseException, ...]:
    """The secondary failures attached to `exc`, in order; `()` for any other exception.

    An exception from the body, a cancellation, an interrupt, or the first failure under
    `errors="first"` reaches the caller as itself. What else went wrong in that run is here.
    """
    report = report_of(exc)
    if report is None or not hasattr(exc, _REPORT):
        return ()
    seen = {id(exc), *map(id, leaves(exc))}
    others = {id(f.exception): f.exception for f in report.failures if id(f.exception) not in seen}
    return tuple(others.values())
