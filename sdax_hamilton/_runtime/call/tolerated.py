"""Keeps track of the errors that collectors take in place of values, which no run raises."""

import logging
from collections import Counter
from collections.abc import Iterable

from sdax_hamilton._frames import without_our_frames
from sdax_hamilton._runtime.run.program import Missing
from sdax_hamilton._wording import counted, first_few
from sdax_hamilton.errors import Failure, Report, attach_report, report_of

# They were asked for, so a configured log shows them, but they do not fall back to stderr.
_log = logging.getLogger("sdax_hamilton.tolerated")
_log.addHandler(logging.NullHandler())

_MOST_KINDS = 8


def mark_origin(failure: Failure) -> None:
    """Let `failure_tree(error)` tell where the error came from, after its item has gone."""
    error = failure.exception
    without_our_frames(error)
    # If the node was running a plan of its own, the error carries that run's other failures.
    inner = report_of(error)
    others = [each for each in inner.failures if each.exception is not error] if inner else []
    attach_report(error, Report((failure, *others), {}, ()))


class Tally:
    """Counts them for one fan-out, and those inside it."""

    def __init__(self) -> None:
        self._kinds: Counter[str] = Counter()

    def add(self, collected: Iterable[object]) -> None:
        """Count what one item hands on. An error that several collectors get counts once."""
        errors = {id(v.error): v.error for v in collected if type(v) is Missing and v.is_tolerated}
        for error in errors.values():
            report = report_of(error)
            where = f" in {report.failures[0].node!r}" if report else ""
            self._kinds[type(error).__name__ + where] += 1

    def log(self, source: str) -> None:
        """One line, with no message of any error, as those may hold values."""
        if self._kinds:
            kinds = (f"{count:,} {kind}" for kind, count in self._kinds.most_common())
            total = counted(self._kinds.total(), "failure")
            _log.warning(
                "Fan-out %r tolerated %s: %s.", source, total, first_few(kinds, _MOST_KINDS)
            )
