"""A report as an outline: by phase, then node, then attempt."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import get_args

from markupsafe import Markup

from sdax_hamilton._history import History
from sdax_hamilton._plain_text import describe, one_line
from sdax_hamilton._render import tracebacks
from sdax_hamilton._render.attempts import failed_items
from sdax_hamilton._render.outline import Branch, Line, Piece, as_html, as_text, line_html
from sdax_hamilton._render.shell_terms import Askable, hint
from sdax_hamilton._render.style import AMBER, FAINT, RED, Colour, div, panel
from sdax_hamilton._wording import counted, first_few, position
from sdax_hamilton.acquisition import NoValidValue, NoValue
from sdax_hamilton.errors import Failure, Holding, Phase, Report, report_of

_MOST_IN_FULL = 8
"""Distinct failures of one phase. The rest get a line each."""
_MOST_LINES = 1_000
_MOST_LOGGED = 5
"""Of such lines, where they cannot be folded."""
_MOST_ATTEMPTS = 5
_MOST_NAMES = 12
_PHASES = {"run": "Run", "body": "Body", "cleanup": "Cleanup"}
_FIXES: dict[type[BaseException], str] = {NoValidValue: "is_valid", NoValue: "has_value"}
_FATES: dict[str, Line] = {
    "release failed": [("bad", "✗ "), ("strong", "Not released: ")],
    "held": [("plain", "● "), ("strong", "Still held: ")],
    "success": [("good", "✓ "), ("strong", "Released as a success: ")],
    "released": [("faint", "⊘ "), ("strong", "Released: ")],
    "pending": [("faint", "○ Never acquired: ")],
}


def report_text(report: Report, *, is_log: bool) -> str:
    """At a prompt it says what to type for more. Whoever reads a log has nothing left to ask."""
    return as_text([Branch(_summary(report)), *_Outline(report, is_log=is_log).branches()])


def report_html(report: Report) -> Markup:
    """For a notebook."""
    return _framed(RED, _summary(report), _Outline(report, is_log=False).branches())


def failures_html(history: History, report: Report | None) -> Markup:
    """All that has failed in a run: the report, and the items whose errors collectors took."""
    page = report_html(report) if report else Markup()
    for name, items in history.fan_outs.items():
        if items.tolerated:
            tolerated = [each for each in items.failures.copy() if each.is_tolerated]
            title: Line = [
                ("strong", f"{counted(items.tolerated, 'item')} of "),
                _name(history.selection.nodes[name].label),
                ("strong", " failed"),
                ("plain", ", tolerated by a collector"),
            ]
            page += _framed(AMBER, title, failed_items(history, tolerated, items.tolerated))
    return page or panel("remark", _nothing_failed(history), f"{FAINT};padding:4px 0")


def _nothing_failed(history: History) -> str:
    if history.error:
        return f"No node or release has failed. The run was stopped by {history.error}"
    if history.retries:
        attempts = counted(history.retries, "failed attempt")
        return f"Nothing has failed for good. The timeline lists {attempts}."
    return "Nothing has failed." if history.is_recorded else "Nothing has stopped the run."


def _framed(colour: Colour, title: Line, branches: list[Branch]) -> Markup:
    frame = (
        f"margin:2px 0;padding:8px 12px;border-left:3px solid {colour};border-radius:4px;"
        f"background-color:{colour.tint(0.06)}"
    )
    heading = div("font-size:14px;margin-bottom:4px", line_html(title))
    return panel("tree", heading + as_html(branches), frame)


def _summary(report: Report) -> Line:
    root, *others = report.failures
    line: Line = [("bad", "✗ "), ("strong", one_line(type(root.exception).__name__))]
    if root.node is not None:
        line += [("plain", " releasing " if root.phase == "cleanup" else " in "), _name(root.node)]
    elif root.phase == "body":
        line.append(("plain", " in the body"))
    if others:
        line.append(("plain", f", and {counted(len(others), 'more failure')}"))
    return line


class _Outline:
    def __init__(self, report: Report, *, is_log: bool) -> None:
        self._report = report
        self._is_log = is_log
        self._failures = report.failures
        self._ids = {id(failure.exception) for failure in report.failures}

    def branches(self) -> list[Branch]:
        alike: dict[Phase, dict[object, list[int]]] = defaultdict(lambda: defaultdict(list))
        for index, failure in enumerate(self._failures):
            error = failure.exception
            likeness = (failure.node, type(error), tracebacks.origin(error))
            alike[failure.phase][likeness if failure.item else index].append(index)
        phases = [
            Branch([("strong", _PHASES[phase])], self._phase(list(alike[phase].values())))
            for phase in get_args(Phase)
            if phase in alike
        ]
        remarks = [
            Branch([("strong", "! "), ("plain", one_line(each, 600))])
            for each in self._report.remarks
        ]
        return phases + remarks + _resource_states(self._report.holdings) + self._results()

    def _phase(self, groups: list[list[int]]) -> list[Branch]:
        branches = [self._alike_failures(group) for group in groups[:_MOST_IN_FULL]]
        rest = [index for group in groups[_MOST_IN_FULL:] for index in group]
        if rest:
            branches.append(self._list(f"{counted(len(rest), 'more failure')}", rest))
        return branches

    def _alike_failures(self, indices: list[int]) -> Branch:
        branch = self._failure(indices[0])
        if len(indices) == 1:
            return branch
        first = self._failures[indices[0]]
        title: Line = [
            ("bad", one_line(type(first.exception).__name__)),
            ("plain", " in "),
            _name(str(first.node)),
            ("plain", f", {counted(len(indices), 'item')}"),
        ]
        items = _some(position(self._failures[index].item) for index in indices)
        return Branch(title, [branch, self._list(f"items {items}", indices)], node=first.node)

    def _list(self, words: str, indices: list[int]) -> Branch:
        lines, most = [], _MOST_LOGGED if self._is_log else _MOST_LINES
        for index in indices[:most]:
            failure = self._failures[index]
            what = f"{describe(failure.exception)}  "
            lines.append(Branch([*_subject(failure), ("plain", what), ("faint", f"[{index}]")]))
        if len(indices) > most:
            lines.append(Branch([("faint", f"and {len(indices) - most:,} more")]))
        title: Line = [("faint", words), *self._hint(", in ", "list")]
        return Branch(title, lines, "open" if self._is_log else "on request")

    def _failure(self, index: int) -> Branch:
        failure = self._failures[index]
        error = failure.exception
        title: Line = [*_subject(failure), *tracebacks.headline(error)]
        # With no node to name, the runtime's note is all that says where it came from.
        body = tracebacks.details(error, self._ids, our_notes=_is_unplaced(failure))
        fix = _FIXES.get(type(error)) if failure.phase == "cleanup" else None
        if fix:
            title += [("plain", "  "), ("aside", "consequence")]
            advice = "a shutdown also runs after a failed acquisition, so first check "
            body.append(Branch([("strong", "Fix: "), ("plain", advice), ("name", fix)]))
        elif index == 0:
            title += [("plain", "  "), ("alarm", "root cause")]
        body += self._attempts(failure)
        if failure.inputs and failure.phase == "run":
            body.append(self._inputs(failure, index))
        return Branch(title, body, node=failure.node)

    def _attempts(self, failure: Failure) -> list[Branch]:
        total = len(failure.earlier) + 1
        branches = [
            Branch(
                [("faint", f"attempt {number} of {total}: "), *tracebacks.headline(error)],
                tracebacks.details(error, self._ids, our_notes=False),
                "on request",
            )
            for number, error in enumerate(failure.earlier[:_MOST_ATTEMPTS], 1)
        ]
        if (hidden := len(failure.earlier) - _MOST_ATTEMPTS) > 0:
            branches.append(Branch([("faint", f"and {counted(hidden, 'more earlier attempt')}")]))
        return branches

    def _inputs(self, failure: Failure, index: int) -> Branch:
        typed = (f"{name}: {type(value).__name__}" for name, value in failure.inputs.items())
        where = self._hint(" are in ", "inputs", index)
        return Branch([("faint", "inputs "), ("code", f"({_some(typed)})"), *where])

    def _results(self) -> list[Branch]:
        if not self._report.results:
            return []
        branch = _names([("good", "✓ "), ("strong", "Finished: ")], list(self._report.results))
        branch.title += self._hint(", in ", "results")
        return [branch]

    def _hint(self, words: str, part: Askable, index: int = 0) -> Line:
        return [] if self._is_log else [("faint", words), ("code", hint(self._report, part, index))]


def _is_unplaced(failure: Failure) -> bool:
    return failure.node is None and report_of(failure.exception) is None


def _subject(failure: Failure) -> Line:
    if failure.node is None:
        return []
    line = [_name(failure.node)]
    if failure.phase == "cleanup":
        line.insert(0, ("plain", "releasing "))
    if failure.item:
        line.append(("plain", f" item {position(failure.item)}"))
    if failure.earlier:
        line.append(("plain", f" attempt {len(failure.earlier) + 1}"))
    return [*line, ("plain", " raised ")]


def _resource_states(holdings: Sequence[Holding]) -> list[Branch]:
    names: dict[str, list[str]] = {fate: [] for fate in _FATES}
    for holding in holdings:
        item = f"[{position(holding.item)}]" if holding.item else ""
        others = f" of {counted(holding.other_items, 'other item')}" if holding.other_items else ""
        fate = "success" if holding.as_success else holding.state
        names[fate if fate in _FATES else "held"].append(holding.name + item + others)
    branches = {fate: _names(_FATES[fate], each) for fate, each in names.items() if each}
    if "released" in branches:
        branches["released"].title.append(("faint", " (not as a success)"))
    if any(holding.state == "releasing" for holding in holdings):
        branches["held"].title.append(("faint", " (cleanup had not ended when this was made)"))
    return list(branches.values())


def _names(heading: Line, names: list[str]) -> Branch:
    rest = ", ".join(map(one_line, names[_MOST_NAMES:_MOST_LINES]))
    more = [Branch([("code", rest + " …" * (len(names) > _MOST_LINES))])] if rest else []
    return Branch([*heading, ("code", _some(names))], more, "on request")


def _some(names: Iterable[str]) -> str:
    return first_few((one_line(name, 80) for name in names), _MOST_NAMES)


def _name(node: str) -> Piece:
    return ("name", one_line(node))
