"""A drill's report, as HTML and as text."""

from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

from sdax_hamilton._plain_text import describe, one_line
from sdax_hamilton._render.style import MONO, div, escaped, panel, state_pill, table
from sdax_hamilton._wording import counted, listing

if TYPE_CHECKING:
    from sdax_hamilton.testing.drill import CleanupReport, Finding


class _Row(NamedTuple):
    culprit: str
    problem: str
    under: str
    error: str


def report_text(report: "CleanupReport") -> str:
    """The summary, then each problem with the faults that brought it out."""
    lines = [_summary(report)]
    for row in _rows(report):
        lines += [f"  {row.culprit} {row.problem}: {row.error}", f"    under {row.under}"]
    return "\n".join(lines)


def report_html(report: "CleanupReport") -> str:
    """The same as a table."""
    markup = div("", state_pill("done" if report.ok else "failed", _summary(report)))
    if rows := _rows(report):
        styles = (f"{MONO};font-weight:bold", "", "", "")
        cells = (zip(styles, (escaped(text, 400) for text in row), strict=True) for row in rows)
        markup += table(("what", "problem", "under", "error"), cells)
    return panel("drill", markup)


def _summary(report: "CleanupReport") -> str:
    runs = counted(report.runs, "drilled run")
    if report.ok:
        return f"Cleanup held in all {runs}."
    return f"{counted(len(report.findings), 'finding')} in {runs}."


def _rows(report: "CleanupReport") -> list[_Row]:
    alike: dict[object, list[Finding]] = defaultdict(list)
    for finding in report.findings:
        alike[finding.node, finding.problem, type(finding.exception)].append(finding)
    return [_row(findings) for findings in alike.values()]


def _row(findings: "list[Finding]") -> _Row:
    first = findings[0]
    culprit = f"{first.shutdown} (of {first.node})" if first.shutdown else first.node
    faults = []
    for fault in ("failure", "cancellation"):
        places = [each.at for each in findings if each.fault == fault]
        if nodes := listing(place for place in places if place is not None):
            faults.append(f"a {fault} in {nodes}")
        if None in places:
            faults.append(f"a {fault} after the last node")
    error = str(first.exception) if first.problem == "hung" else describe(first.exception)
    return _Row(one_line(culprit, 120), first.problem, "; ".join(faults), error)
