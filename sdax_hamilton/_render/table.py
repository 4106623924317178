"""The resource table of a run, with its progress, as HTML and as text."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from markupsafe import Markup

from sdax_hamilton._history import History, NodeHistory, NodeState, ResourceHistory
from sdax_hamilton._plain_text import elided, one_line
from sdax_hamilton._render import style
from sdax_hamilton._render.cache_use import cache_words, reasons
from sdax_hamilton._render.picture import shutdown_name
from sdax_hamilton._render.states import resource_state, so_far, state_of
from sdax_hamilton._render.style import (
    GREY,
    MONO,
    RED,
    STATES,
    div,
    duration,
    span,
    state_pill,
    tag,
)
from sdax_hamilton._wording import counted

NOT_RECORDED = "Its nodes were not recorded, since its cell makes so many runs."

_HEADINGS = (
    *("resource", "state", "has_value", "is_valid", "type"),
    *("attempts", "time held", "shutdown", "error"),
)
_MOST_SHOWN = 15
_MOST_FOLDED = 200 - _MOST_SHOWN
_ABORTED = "CancelledError: "
_MOST_BUSY = 4
_MOST_FAN_OUTS = 8
_MOST_CACHED = 8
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


def table_html(history: History, now: float, *, live: bool = False) -> Markup:
    """The run's status and progress, then a row for each resource; the urgent ones if many.

    Unless the caller keeps it `live`, the table of a run that goes on says when it was made.
    """
    nodes = history.node_states()
    heading = (
        state_pill(_status(history), tag("b", _status(history))),
        _bar(nodes, len(history.nodes)),
        one_line(_progress(history, nodes, now, live), 400),
    )
    parts = [div("", style.joined(heading, " \N{NO-BREAK SPACE}"))]
    for state, name, words in _activity(history, now):
        mark, colour = STATES[state]
        subject = span(f"{MONO};font-weight:bold", elided(name)) + " " if name else ""
        line = span(f"color:{colour}", mark), " ", subject, one_line(words, 300)
        key = style.node_key(name) if name else None
        parts.append(tag("div", *line, style="margin:2px 0 0 8px", data_node=key))
    shown, rest = _split(history)
    if shown:
        parts.append(_table(history, shown, now))
    if rest and history.phase in ("running", "closing"):
        # No folded list yet: each update would fold it again, and be ten times the size.
        parts.append(div("margin-top:4px", _summary(history, rest, now)))
    elif rest:
        listed = _table(history, rest[:_MOST_FOLDED], now)
        cut = f" (the first {_MOST_FOLDED} are listed)" if len(rest) > _MOST_FOLDED else ""
        parts.append(style.collapsible(_summary(history, rest, now) + cut, listed, is_open=False))
    return style.panel("table", style.joined(parts), "padding:4px 0;overflow:auto")


def table_text(history: History, now: float) -> str:
    """The same for a terminal."""
    progress = _progress(history, history.node_states(), now, live=False)
    lines = [f"{style.marked(_status(history))}: {progress}"]
    for state, name, words in _activity(history, now):
        lines.append("  " + " ".join(filter(None, [STATES[state][0], elided(name), words])))
    shown, rest = _split(history)
    rows = [_row(history, name, now) for name in shown]
    cells = [_HEADINGS, *((r.name, f"{STATES[r.state][0]} {r.state_words}", *r[3:]) for r in rows)]
    if rows:
        lines += style.columns(cells)
    if rest:
        lines.append(_summary(history, rest, now))
    return "\n".join(lines)


def as_of(history: History, now: float, *, live: bool) -> str:
    """When a view of the history was true, or nothing if it will stay so."""
    if history.ended is None:
        return "" if live else style.as_of()
    # The call of a workspace may never hear what becomes of the resources that it leaves held.
    return style.as_of(now - history.ended) if _holds_any(history) else ""


def _holds_any(history: History) -> bool:
    return any(resource.count("held") for resource in history.resources.values())


def _status(history: History) -> str:
    """The call of a workspace ends with its resources still held, and so has closed nothing."""
    return "done" if history.status == "closed" and _holds_any(history) else history.status


def _progress(history: History, nodes: Counter[NodeState], now: float, live: bool) -> str:
    words = as_of(history, now, live=live)
    dated = [words] if words else []
    if not history.is_recorded:
        return " · ".join([history.error or NOT_RECORDED, *dated])
    terms = [f"{nodes['done']:,} of {counted(len(history.nodes), 'node')} done"]
    terms += [f"{number:,} {state}" for state, number in nodes.items() if state in _BAR_ORDER[1:]]
    if history.retries:
        terms.append(f"{history.retries:,} {'retry' if history.retries == 1 else 'retries'}")
    if tolerated := history.tolerated_count:
        terms.append(f"{counted(tolerated, 'failed item')} tolerated")
    finished = next((time for time in (history.opened, history.ended) if time is not None), now)
    if history.started is not None:
        terms.append(duration(finished - history.started))
    return " · ".join(terms + dated)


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
            state, words = state_of(history, name, now)
            yield state, name, words
    yield from _cache_use(history)
    busy = [
        (state, name, node)
        for name, node in history.nodes.items()
        if (state := node.state) not in ("waiting", "done", "cancelled")
        and not (name in history.fan_outs and history.fan_outs[name].started)
        and (name not in history.resources or state in ("queued", "backing off"))
    ]
    # Failures first, then the oldest, so that quick nodes cannot crowd out one that hangs.
    busy.sort(key=lambda each: (each[0] != "failed", each[0] == "queued", _began(each[2], now)))
    for state, name, _ in busy[:_MOST_BUSY]:
        yield state, name, _node_words(history, name, now)
    told = any(
        history.error in (node.error, getattr(history.resources.get(name), "release_error", None))
        for name, node in history.nodes.items()
        if history.error
    )
    if history.error and not told:
        yield "aborted" if history.cancelled else "failed", "", history.error.removeprefix(_ABORTED)


def _cache_use(history: History) -> Iterator[tuple[str, str, str]]:
    """A line for each node that has asked the cache. If there are many, misses come first."""
    asked = [(name, node) for name, node in history.nodes.items() if node.hits or node.misses]
    if len(asked) > _MOST_CACHED:
        asked.sort(key=lambda each: not each[1].misses)
    for name, node in asked[:_MOST_CACHED]:
        why = f": {'; '.join(reasons(node))}" if node.misses else ""
        yield "cached", name, cache_words([node]) + why
    if rest := [node for _, node in asked[_MOST_CACHED:]]:
        yield "cached", "", f"{counted(len(rest), 'more cached node')}: {cache_words(rest)}"


def _began(node: NodeHistory, now: float) -> float:
    return node.spans[0].start if node.spans else now


def _node_words(history: History, name: str, now: float) -> str:
    node = history.nodes[name]
    state = node.state
    if node.fan_out and state != "failed":
        return state_of(history, name, now).words
    words = state + so_far(node, now)
    if node.error and state != "failed":
        words += f", after {counted(node.attempts - (state == 'running'), 'failed attempt')}"
    return f"{words}: {node.error}" if node.error else words


def _split(history: History) -> tuple[list[str], list[str]]:
    """The resources that get a row at once, and the rest. A few keep the plan's order."""
    resources = history.resources

    def urgency(name: str) -> tuple[bool, int]:
        resource = resources[name]
        return not (resource.failed or resource.calls.failed), _URGENCY.index(resource.state)

    names = sorted(resources, key=urgency) if len(resources) > _MOST_SHOWN else list(resources)
    return names[:_MOST_SHOWN], names[_MOST_SHOWN:]


def _summary(history: History, names: list[str], now: float) -> str:
    states = Counter(resource_state(history, name, now).state for name in names)
    tally = " · ".join(
        f"{STATES[state][0]} {number:,} {state}{' as a success' * (state == 'released')}"
        for state, number in states.items()
    )
    return f"{counted(len(names), 'more resource')}: {tally}"


def _row(history: History, name: str, now: float) -> _Row:
    node, resource = history.selection.nodes[name], history.resources[name]
    state, words = resource_state(history, name, now)
    hold, last_known = resource.latest("held"), now if history.ended is None else history.ended
    # A workspace may have held it since long before this call, which is all that is recorded.
    over = "over " if resource.calls.reused else ""
    return _Row(
        name=elided(node.label),
        state=state,
        state_words=words,
        has_value=_yes_or_no(resource.has_value) if hold else "",
        is_valid=_yes_or_no(resource.is_valid) if hold else "",
        type=one_line(resource.value_type or "", 40),
        attempts=f"{resource.calls.attempts:,}" if resource.calls.attempts else "",
        held=over + duration((last_known if hold.end is None else hold.end) - hold.start)
        if hold and resource.has_value
        else "",
        shutdown=one_line(shutdown_name(node), 40),
        error=_error(resource),
    )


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


def _table(history: History, names: list[str], now: float) -> Markup:
    return style.table(_HEADINGS, (_cells(_row(history, name, now)) for name in names), names)


def _cells(row: _Row) -> list[tuple[str, str]]:
    cells = [
        span(f"{MONO};font-weight:bold", row.name),
        state_pill(row.state, row.state_words),
        *(span(f"color:{RED};font-weight:bold", a) if a == "no" else a for a in row[3:5]),
        span(MONO, row.type),
        row.attempts,
        row.held,
        span(MONO, row.shutdown),
    ]
    error = f"color:{RED};max-width:420px;overflow-wrap:break-word", row.error
    return [*((style.NO_WRAP, cell) for cell in cells), error]
