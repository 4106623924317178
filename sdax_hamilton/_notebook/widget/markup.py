"""The HTML that only the inspector and `%scopes` need."""

import inspect
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

from markupsafe import Markup

from sdax_hamilton._graph.model import Node
from sdax_hamilton._history import History
from sdax_hamilton._plain_text import describe
from sdax_hamilton._render import style
from sdax_hamilton._render.picture import policy_notes, shutdown_name
from sdax_hamilton._render.style import FAINT, GREY, MONO, RED, escaped, panel, span, state_pill
from sdax_hamilton._wording import first_few
from sdax_hamilton.acquisition import Acquisition

_MOST_NAMES = 12
_MOST_LINES = 40
_MOST_CHARACTERS = 4_000


def names(each: Iterable[str], most: int = _MOST_NAMES) -> str:
    """Users' names in code type, cutting a long list short."""
    return Markup(first_few((span(MONO, escaped(name, 60)) for name in each), most))


def remark(words: str) -> str:
    """A quiet line in place of a tab's content."""
    return panel("remark", escaped(words), f"{FAINT};padding:4px 0")


def title(outputs: Iterable[str], aside: str = "", notice: str = "") -> str:
    """What the run computes. `aside` is markup, and `notice` a refusal."""
    line = f"<b>{names(outputs, 4)}</b>{span(f'{FAINT};margin-left:12px', Markup(aside))}"
    warning = f'<div style="color:{RED}">{escaped(notice)}</div>' if notice else ""
    return panel("title", Markup(line + warning), "padding:3px 0")


def resource(history: History, name: str, error: str | None, value: str = "") -> str:
    """One resource: its record, its users, what it waits for, and its shutdown."""
    selection = history.selection
    node, track = selection.nodes[name], history.resources[name]
    assert node.cleanup is not None
    facts = f"has_value={track.has_value}, is_valid={track.is_valid}, error={error}"
    users = (n.label for n in selection.nodes.values() if any(x.source == name for x in n.needs))
    rules = "".join(f" · {escaped(note)}" for note in policy_notes(node.cleanup.policy))
    rows = {
        "record": f"{state_pill(track.state)} &nbsp;{span(MONO, escaped(facts, 300))}",
        "used by": names(dict.fromkeys(users)) or "no node",
        "waiting for": _waiting_for(history, name),
        "policy": escaped(" · ".join(policy_notes(node.policy))),
        "shutdown": span(MONO, shutdown_name(node)) + Markup(rules + _source(node)),
        "value": value and _code(value),
    }
    looks = f"border:none;{FAINT};{style.NO_WRAP}", "border:none"
    cells = (zip(looks, map(Markup, row), strict=True) for row in rows.items() if row[1])
    return panel("resource", style.table((), cells), "padding:4px 0")


def value_of(record: Acquisition[Any]) -> str:
    """The resource's `repr`, even if that raises."""
    try:
        return repr(record.raw_value)[: _MOST_CHARACTERS + 1] if record.has_value else "no value"
    except Exception as error:
        return f"repr() raised {describe(error)}"


def sections(pages: Mapping[str, str], expanded: str | None = None) -> str:
    """Pages that fold, and need neither a kernel nor a script."""
    return style.joined(
        style.collapsible(escaped(heading, 60), page, is_open=heading == expanded)
        for heading, page in pages.items()
    )


def _waiting_for(history: History, name: str) -> str:
    selection, state = history.selection, history.resources[name].state
    if state == "pending" and history.phase == "running":
        sources = (need.source for need in selection.nodes[name].needs)
        late = [s for s in sources if s in history.nodes and history.nodes[s].state != "done"]
        return names(selection.nodes[source].label for source in late)
    if state != "held":
        return {"releasing": "its shutdown to return", "acquiring": "its function to return"}.get(
            state, ""
        )
    order = selection.top.release
    if name not in order.point_of:
        return "its item to end"
    above = (order.resource_at[point] for point in sorted(order.with_all_above(name), reverse=True))
    ahead = [
        selection.nodes[other].label
        for other in above
        if other and other != name and history.resources[other].state in ("held", "releasing")
    ]
    if ahead:
        return f"the release of {names(ahead)}"
    if history.phase == "open":
        return "nothing: it can be released now"
    return "the run's nodes and borrowers to end"


def _source(node: Node) -> str:
    function = (node.cleanup and node.cleanup.shutdown) or node.origin or node.function
    try:
        return _code(textwrap.dedent(inspect.getsource(function)))
    except (OSError, TypeError):
        return ""


def _code(text: str) -> str:
    lines = text[:_MOST_CHARACTERS].expandtabs(4).splitlines()
    if len(lines) > _MOST_LINES or len(text) > _MOST_CHARACTERS:
        lines[_MOST_LINES:] = ["…"]
    look = f"margin:4px 0;padding:6px 10px;border-radius:4px;background-color:{GREY.tint(0.12)}"
    flow = "line-height:1.4;white-space:pre-wrap;overflow-wrap:break-word;max-width:760px"
    body = "\n".join(escaped(line, _MOST_CHARACTERS) for line in lines)
    return f'<div style="{MONO};{look};{flow}">{body}</div>'
