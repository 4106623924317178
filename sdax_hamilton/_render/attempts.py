"""What was slow, and why: a node's times, its failed attempts, and a fan-out's items."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from markupsafe import Markup

from sdax_hamilton._history import FailedItem, History, Timed, Track
from sdax_hamilton._plain_text import elided
from sdax_hamilton._render import style
from sdax_hamilton._render.outline import Branch, Line, as_html
from sdax_hamilton._render.style import duration
from sdax_hamilton._wording import counted, first_few, position

_MOST_UNFOLDED = 8
_MOST_POSITIONS = 40
_NOTICEABLE = 0.001
"""Seconds. A call passes through its queue even when that is empty, which is no wait."""


class Figures(NamedTuple):
    """One node's times, in words. The names of the fields are the headings of a table."""

    own_time: str
    """For how long at least one of its calls ran. A source is charged only for yielding."""
    calls: str
    typical: str
    longest: str
    waited: str


HEADINGS = tuple(name.replace("_", " ") for name in Figures._fields)


def figures(history: History, name: str, now: float) -> Figures:
    """The node's times so far."""
    node = history.nodes[name]
    times, slowest = node.times, node.times.slowest[:1]
    is_source = name in history.fan_outs
    return Figures(
        own_time=duration(node.seconds_at("yielding" if is_source else "running", now)),
        calls=counted(history.fan_outs[name].started, "item")
        if is_source
        else f"{node.attempts:,}",
        typical=duration(times.typical) if times.count else "",
        longest="".join(_timed(each) for each in slowest),
        waited="; ".join(_waits(history, name, now)),
    )


def troubles(history: History, name: str, *, is_alone: bool) -> list[Branch]:
    """The node's failed attempts and releases; for a source, its slowest and its failed items.

    Unless it `is_alone`, a source leaves the errors of its items to the nodes that raised them.
    """
    subject: Line = [("name", elided(history.selection.nodes[name].label))]
    node, resource = history.nodes[name], history.resources.get(name)
    branches = _failed_attempts(history, subject, node)
    if resource:
        releasing: Line = [("plain", "releasing "), *subject]
        branches += _failed_attempts(history, releasing, resource)
    if (items := history.fan_outs.get(name)) and items.times.count:
        slowest = ", ".join(
            f"{position(item)} ({duration(seconds)})" for seconds, item in items.times.slowest[:]
        )
        words = f": a typical item took {duration(items.times.typical)}; the slowest were {slowest}"
        branches.append(Branch([*subject, ("plain", words)]))
        if items.failed:
            title: Line = [*subject, ("plain", ": "), ("bad", f"{counted(items.failed, 'item')}")]
            lines = failed_items(history, items.failures.copy(), items.failed, errors=is_alone)
            branches.append(Branch([*title, ("bad", " failed")], lines))
    for branch in branches:
        branch.node = name
    return branches


def failed_items(
    history: History, kept: Sequence[FailedItem], count: int, *, errors: bool = True
) -> list[Branch]:
    """A line for each node and error, with the positions of its items. `count` may be more."""
    alike: dict[tuple[str, str], list[str]] = defaultdict(list)
    for each in sorted(kept):
        alike[each.node, f": {each.error}" if errors else ""].append(position(each.item))
    lines = [
        Branch(
            [
                ("plain", f"item{'s' * (len(at) > 1)} {first_few(at, _MOST_POSITIONS)} in "),
                ("name", elided(history.selection.nodes[node].label)),
                ("plain", error),
            ],
            node=node,
        )
        for (node, error), at in alike.items()
    ]
    return _folded(lines, count - len(kept), shown=3 * _MOST_UNFOLDED)


def attempts_html(history: History, name: str, now: float) -> Markup:
    """All of that for one node, as a side panel shows it. Empty if the node has not begun."""
    if name not in history.nodes or not history.nodes[name].spans:
        return Markup()
    facts = (
        (style.span(style.FAINT, heading, " "), words)
        for heading, words in zip(HEADINGS, figures(history, name, now), strict=True)
        if words
    )
    lines = style.joined(style.div("", *fact) for fact in facts)
    return style.panel("attempts", lines + as_html(troubles(history, name, is_alone=True)))


def _timed(timed: Timed) -> str:
    return duration(timed.seconds) + (f" (item {position(timed.item)})" if timed.item else "")


def _waits(history: History, name: str, now: float) -> Iterable[str]:
    node, policy = history.nodes[name], history.selection.nodes[name].policy
    if (queued := node.seconds_at("queued", now)) >= _NOTICEABLE:
        limits = {"concurrency": policy.concurrency, "rate": policy.rate}
        own = " and ".join(f"{kind}={most:g}" for kind, most in limits.items() if most)
        causes = (each or f"its limit{own and ', '}{own}" for each in node.waited_for.copy())
        yield f"{duration(queued)} queued for {first_few(causes, 3)}"
    if (backoff := node.seconds_at("backing off", now)) >= _NOTICEABLE:
        yield f"{duration(backoff)} between attempts"


def _failed_attempts(history: History, subject: Line, track: Track) -> list[Branch]:
    kept, count = track.failures.copy(), track.failed_attempts
    if not count:
        return []
    # Only the first few are unfolded, so the items that failed for good come first.
    lost = {each.item for items in history.fan_outs.values() for each in items.failures.copy()}
    lines = []
    for each in sorted(kept, key=lambda each: (each.item not in lost, each.item, each.start)):
        item = f"item {position(each.item)}, " if each.item else ""
        when = f"{item}attempt {each.number}, after {duration(each.seconds)}: "
        lines.append(Branch([("faint", when), ("plain", each.error)]))
    title: Line = [*subject, ("plain", ": "), ("bad", counted(count, "failed attempt"))]
    return [Branch(title, _folded(lines, count - len(kept), shown=_MOST_UNFOLDED))]


def _folded(lines: list[Branch], not_kept: int, *, shown: int) -> list[Branch]:
    rest = lines[shown:]
    folded = [Branch([("faint", f"and {len(rest):,} more")], rest, "on request")] if rest else []
    dropped = [Branch([("faint", f"{not_kept:,} later ones were counted, but not kept")])]
    return lines[:shown] + folded + (dropped if not_kept > 0 else [])
