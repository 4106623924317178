"""Everything that went wrong in a run, as one object to read or to query."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sdax_hamilton._plain_text import for_any_stream
from sdax_hamilton._render.failures import report_html, report_text
from sdax_hamilton._render.style import exportable
from sdax_hamilton._render.tracebacks import cancellation_behind, chained
from sdax_hamilton.errors import Failure, Report, report_of


class FailureTree:
    """The failures of a run by phase, node and attempt, and what was and was not released.

    `str()` gives text for a log. A prompt gets text that also says what to type for more, and a
    notebook collapsible HTML. None of them shows a value.
    """

    def __init__(self, report: Report) -> None:
        self._report = report

    @property
    def failures(self) -> tuple[Failure, ...]:
        """Each failure, with its `node`, `phase`, `exception` and `inputs`; root cause first."""
        return self._report.failures

    @property
    def results(self) -> Mapping[str, Any]:
        """The requested outputs that did finish, by name."""
        return self._report.results

    def __repr__(self) -> str:
        return report_text(self._report, is_log=False)

    def __str__(self) -> str:
        return for_any_stream(report_text(self._report, is_log=True))

    def _repr_html_(self) -> str:
        return exportable(report_html(self._report), repr(self))


def failure_tree(exc: BaseException) -> FailureTree:
    """The tree of the run that raised `exc`, or whose exception `exc` was raised from.

    Any other exception gives a tree of itself, or of its members if it is a group.
    """
    if not isinstance(exc, BaseException):
        raise TypeError(
            f"failure_tree takes an exception, not a {type(exc).__name__}. "
            "Catch one with `except Exception as e`, and pass `e`."
        )
    return FailureTree(_report(exc))


def _report(error: BaseException) -> Report:
    if report := report_of(error):
        return report
    if isinstance(error, BaseExceptionGroup):
        return _joined([_report(member) for member in error.exceptions])
    return _inherited(error) or Report((Failure(None, "run", error),), {}, ())


def _joined(reports: list[Report]) -> Report:
    failures = {(id(f.exception), f.node, f.item): f for each in reports for f in each.failures}
    return Report(
        tuple(failures.values()),
        {name: value for each in reports for name, value in each.results.items()},
        tuple(dict.fromkeys(holding for each in reports for holding in each.holdings)),
    )


def _inherited(error: BaseException) -> Report | None:
    """The report of a run further down the chain of causes, with `error` added to it."""
    seen = {id(error)}
    cause = chained(error)
    while cause is not None and id(cause) not in seen:
        if report := report_of(cause):
            if cause is cancellation_behind(error):
                # `asyncio.timeout` made that cancellation, so the two are one failure.
                failures = tuple(
                    replace(f, exception=error) if f.exception is cause else f
                    for f in report.failures
                )
            else:
                failures = (*report.failures, Failure(None, "body", error))
            return replace(report, failures=failures)
        seen.add(id(cause))
        cause = chained(cause)
    return None
