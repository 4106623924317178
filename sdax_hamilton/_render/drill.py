"""A drill's report, as HTML and as text."""

import re
from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

from sdax_hamilton._plain_text import describe, one_line
from sdax_hamilton._render.style import (
    FAINT,
    MONO,
    div,
    escaped,
    exportable,
    panel,
    state_pill,
    table,
)
from sdax_hamilton._wording import counted, listing

if TYPE_CHECKING:
    from sdax_hamilton.testing.report import CleanupReport, Finding

_CHANGES_FROM_RUN_TO_RUN = re.compile(r"0x[0-9a-f]+|A drill's .*")
_A_NAME_OR_A_NUMBER = re.compile(r"'.*'|\d+")


class _Row(NamedTuple):
    culprit: str
    problem: str
    error: str
    place: str
    under: str


def report_text(report: "CleanupReport") -> str:
    """The summary, each problem with the faults that brought it out, and what was not tested."""
    lines = [_summary(report)]
    for row in _rows(report):
        lines.append(f"  {row.culprit} {row.problem}: {row.error}")
        lines += [f"    at {row.place}"] if row.place else []
        lines.append(f"    under {row.under}")
    return "\n".join(lines + _untested(report))


def report_html(report: "CleanupReport") -> str:
    """The same as a table."""
    markup = div("", state_pill("done" if report.ok else "failed", _summary(report)))
    if rows := _rows(report):
        styles = (f"{MONO};font-weight:bold", "", "", MONO, "")
        cells = (zip(styles, (escaped(text, 400) for text in row), strict=True) for row in rows)
        markup += table(("what", "problem", "detail", "where", "under"), cells)
    for line in _untested(report):
        markup += div(FAINT, line)
    return exportable(panel("drill", markup), report_text(report))


def likeness(finding: "Finding") -> object:
    """Equal for two findings that one fix would end."""
    error = finding.exception
    if type(error).__module__.startswith("sdax_hamilton"):
        gist = ""  # Ours differ only in how they tell of the fault.
    elif finding.problem == "left behind":
        gist = _A_NAME_OR_A_NUMBER.sub("", str(error))
    else:
        gist = _CHANGES_FROM_RUN_TO_RUN.sub("", describe(error))
    return finding.node, finding.problem, finding.place, type(error), gist


def _summary(report: "CleanupReport") -> str:
    runs = counted(report.runs, "drilled run")
    if report.ok:
        return f"Cleanup held in all {runs}."
    return f"{counted(len(report.findings), 'finding')} in {runs}."


def _untested(report: "CleanupReport") -> list[str]:
    return [one_line(f"Not tested: {'; '.join(report.untested)}.", 600)] if report.untested else []


def _rows(report: "CleanupReport") -> list[_Row]:
    alike: dict[object, list[Finding]] = defaultdict(list)
    for finding in report.findings:
        alike[likeness(finding)].append(finding)
    return [_row(findings) for findings in alike.values()]


def _row(findings: "list[Finding]") -> _Row:
    first = findings[0]
    culprit = f"{first.shutdown} (of {first.node})" if first.shutdown else first.node or "the run"
    faults = []
    for fault in ("failure", "cancellation"):
        places = dict.fromkeys(each.at for each in findings if each.fault == fault)
        if nodes := listing(place for place in places if place is not None):
            faults.append(f"a {fault} in {nodes}")
        if None in places:
            faults.append(f"a {fault} after the last node")
    if any(each.fault == "success" for each in findings):
        faults.append("success")
    is_our_words = first.problem in ("hung", "left behind", "never reached")
    error = one_line(str(first.exception)) if is_our_words else describe(first.exception)
    place = one_line(first.place or "")
    return _Row(one_line(culprit, 120), first.problem, error, place, "; ".join(faults))
