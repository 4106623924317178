"""The resource table of a run, with its progress, as HTML and as text."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from markupsafe import Markup

from sdax_hamilton._history import History, NodeHistory, NodeState, ResourceHistory, Track
from sdax_hamilton._plain_text import one_line
from sdax_hamilton._render import style
from sdax_hamilton._render.picture import shutdown_name
from sdax_hamilton._render.style import GREY, MONO, RED, STATES, duration, escaped, span, state_pill
from sdax_hamilton._wording import counted

SLOW = 1.0
"""Seconds after which a call or a release says for how long it has gone on."""
NOT_RECORDED = "Its nodes were not recorded, since its cell makes so many runs."

_HEADINGS = (
    *("resource", "state", "has_value", "is_valid", "type"),
    *("attempts", "time held", "shutdown", "error"),
)
_MOST_SHOWN = 15
_MOST_FOLDED = 200 - _MOST_SHOWN
_MOST_BUSY = 4
_MOST_FAN_OUTS = 8
_URGENCY = ("release failed", "releasing", "acquiring", "held", "released", "pending")
_BAR_ORDER = ("done", "failed", "cancelled", "running", "backing off", "queued")


class _Row(NamedTuple):
    name: str
    state: str
    state_words: str
    has_value: str
    is_valid: str
    type: str
    attempts: str
    held: str
    shutdown: str
    error: str


def table_html(history: History, now: float) -> str:
    """The run's phase and progress, then a row for each resource; the urgent ones if many."""
    state, words = _phase(history)
    nodes = history.node_states()
    parts = [
        f"<div>{state_pill(state, style.tag('b', words))} &nbsp;{_bar(nodes, len(history.nodes))}"
        f" &nbsp;{escaped(_progress(history, nodes, now))}</div>"
    ]
    for state, name, words in _activity(history, now):
        mark, colour = STATES[state]
        subject = span(f"{MONO};font-weight:bold", escaped(name, 60)) + " " if name else ""
        parts.append(
            f'<div style="margin:2px 0 0 8px">{span(f"color:{colour}", mark)} '
            f"{subject}{escaped(words, 300)}</div>"
        )
    shown, rest = _split(history)
    if shown:
        parts.append(_table(history, shown, now))
    if rest and history.phase in ("running", "closing"):
        # No folded list yet: each update would fold it again, and be ten times the size.
        parts.append(f'<div style="margin-top:4px">{_summary(history, rest)}</div>')
    elif rest:
        listed = _table(history, rest[:_MOST_FOLDED], now)
        cut = f" (the first {_MOST_FOLDED} are listed)" if len(rest) > _MOST_FOLDED else ""
        parts.append(style.collapsible(_summary(history, rest) + cut, listed, is_open=False))
    return style.panel("table", Markup("".join(parts)), "padding:4px 0;overflow:auto")


def table_text(history: History, now: float) -> str:
    """The same for a terminal."""
    state, words = _phase(history)
    lines = [f"{STATES[state][0]} {words}: {_progress(history, history.node_states(), now)}"]
    for state, name, words in _activity(history, now):
        lines.append("  " + " ".join(filter(None, [STATES[state][0], one_line(name, 60), words])))
    shown, rest = _split(history)
    rows = [_row(history, name, now) for name in shown]
    cells = [_HEADINGS, *((r.name, f"{STATES[r.state][0]} {r.state_words}", *r[3:]) for r in rows)]
    if rows:
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    if rest:
        lines.append(_summary(history, rest))
    return "\n".join(lines)


def _phase(history: History) -> tuple[str, str]:
    if history.phase != "closed" or history.error is None:
        return history.phase, history.phase
    return ("cancelled", "aborted") if history.cancelled else ("failed", "failed")


def _progress(history: History, nodes: Counter[NodeState], now: float) -> str:
    if not history.is_recorded:
        return history.error or NOT_RECORDED
    terms = [f"{nodes['done']:,} of {counted(len(history.nodes), 'node')} done"]
    terms += [f"{number:,} {state}" for state, number in nodes.items() if state in _BAR_ORDER[1:]]
    if history.retries:
        terms.append(f"{history.retries:,} {'retry' if history.retries == 1 else 'retries'}")
    finished = next((time for time in (history.opened, history.ended) if time is not None), now)
    if history.started is not None:
        terms.append(duration(finished - history.started))
    return " · ".join(terms)


def _bar(nodes: Counter[NodeState], total: int) -> str:
    if not total:
        return ""
    shares = sorted((_BAR_ORDER.index(s), s, n / total) for s, n in nodes.items() if s != "waiting")
    parts = style.joined(
        span(f"float:left;height:6px;width:{share:.2%};background-color:{STATES[state][1]}", "")
        for _, state, share in shares
    )
    return span(
        "display:inline-block;width:140px;height:6px;border-radius:3px;overflow:hidden;"
        f"vertical-align:middle;background-color:{GREY.tint(0.25)}",
        parts,
    )


def _activity(history: History, now: float) -> Iterator[tuple[str, str, str]]:
    """A state, a node's name and some words, for each thing that the rows do not tell."""
    for name, items in list(history.fan_outs.items())[:_MOST_FAN_OUTS]:
        if items.started:
            ended = items.ended
            flying = items.started - ended
            tally = _tally(
                {"in flight": flying, "failed": items.failed, "cancelled": items.cancelled}
            )
            words = f"{ended:,} of {counted(items.started, 'item')} ended{tally and ' · '}{tally}"
            yield history.nodes[name].state, name, words
    busy = [
        (state, name, node)
        for name, node in history.nodes.items()
        if (state := node.state) not in ("waiting", "done", "cancelled")
        and not (name in history.fan_outs and history.fan_outs[name].started)
        and (name not in history.resources or state in ("queued", "backing off"))
    ]
    # Failures first, then the oldest, so that quick nodes cannot crowd out one that hangs.
    busy.sort(key=lambda each: (each[0] != "failed", each[0] == "queued", _began(each[2], now)))
    for state, name, node in busy[:_MOST_BUSY]:
        yield state, name, _node_words(node, state, now)
    told = history.cancelled or any(
        history.error in (node.error, getattr(history.resources.get(name), "release_error", None))
        for name, node in history.nodes.items()
        if history.error
    )
    if history.error and not told:
        yield "failed", "", history.error


def _began(node: NodeHistory, now: float) -> float:
    return node.spans[0].start if node.spans else now


def _node_words(node: NodeHistory, state: str, now: float) -> str:
    if node.fan_out and state != "failed":
        counts = {each: node.count(each) for each in ("running", "queued", "backing off")}
        return _tally({"done": node.succeeded, **counts, "failed": node.failed})
    words = state + _so_far(node, now)
    if node.error and state != "failed":
        words += f", after {counted(node.attempts - (state == 'running'), 'failed attempt')}"
    return f"{words}: {node.error}" if node.error else words


def _tally(counts: dict[str, int]) -> str:
    return " · ".join(f"{number:,} {what}" for what, number in counts.items() if number)


def _so_far(track: Track, now: float) -> str:
    last = track.spans[-1] if track.spans else None
    slow = last and last.end is None and now - last.start >= SLOW
    return f" for {duration(now - last.start)}" if last and slow else ""


def _split(history: History) -> tuple[list[str], list[str]]:
    """The resources that get a row at once, and the rest. A few keep the plan's order."""
    resources = history.resources

    def urgency(name: str) -> tuple[bool, int]:
        resource = resources[name]
        return not (resource.failed or resource.calls.failed), _URGENCY.index(resource.state)

    names = sorted(resources, key=urgency) if len(resources) > _MOST_SHOWN else list(resources)
    return names[:_MOST_SHOWN], names[_MOST_SHOWN:]


def _summary(history: History, names: list[str]) -> str:
    states = Counter(history.resources[name].state for name in names)
    tally = " · ".join(f"{STATES[state][0]} {number:,} {state}" for state, number in states.items())
    return f"{counted(len(names), 'more resource')}: {tally}"


def _row(history: History, name: str, now: float) -> _Row:
    node, resource = history.selection.nodes[name], history.resources[name]
    state = resource.state
    hold = resource.latest("held")
    return _Row(
        name=one_line(node.label, 60),
        state=state,
        state_words=_state_words(resource, state, now),
        has_value=_yes_or_no(resource.has_value) if hold else "",
        is_valid=_yes_or_no(resource.is_valid) if hold else "",
        type=one_line(resource.value_type or "", 40),
        attempts=f"{resource.calls.attempts:,}" if resource.calls.attempts else "",
        held=duration((now if hold.end is None else hold.end) - hold.start) if hold else "",
        shutdown=one_line(shutdown_name(node), 40),
        error=_error(resource),
    )


def _state_words(resource: ResourceHistory, state: str, now: float) -> str:
    if resource.calls.fan_out:
        counts = {"held": resource.count("held"), "releasing": resource.count("releasing")}
        ended = {"released": resource.released, "not released": resource.failed}
        return _tally(counts | ended) or state
    if state == "releasing":
        return state + _so_far(resource, now)
    return state + _so_far(resource.calls, now) if state == "acquiring" else state


def _error(resource: ResourceHistory) -> str:
    """What still matters: an error that a later attempt made good is left out."""
    calls = resource.calls
    errors = [
        calls.error if calls.failed or not calls.succeeded else None,
        resource.release_error if resource.failed or not resource.released else None,
    ]
    return "; then ".join(filter(None, errors))


def _yes_or_no(answer: bool) -> str:
    return "yes" if answer else "no"


def _table(history: History, names: list[str], now: float) -> str:
    return style.table(_HEADINGS, (_cells(_row(history, name, now)) for name in names), names)


def _cells(row: _Row) -> list[tuple[str, str]]:
    cells = [
        span(f"{MONO};font-weight:bold", escaped(row.name)),
        state_pill(row.state, row.state_words),
        *(span(f"color:{RED};font-weight:bold", a) if a == "no" else a for a in row[3:5]),
        span(MONO, escaped(row.type)),
        row.attempts,
        row.held,
        span(MONO, escaped(row.shutdown)),
    ]
    error = f"color:{RED};max-width:420px;overflow-wrap:break-word", escaped(row.error, 420)
    return [*((style.NO_WRAP, cell) for cell in cells), error]
