"""The node that is chosen in the explorer, and all that is told of it. None of this is saved."""

import inspect
import time
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import chain
from typing import Any

from markupsafe import Markup

from sdax_hamilton._graph.selection import Selection
from sdax_hamilton._notebook.widget import previews
from sdax_hamilton._notebook.widget.buttons import Button, button
from sdax_hamilton._notebook.widget.waiting import waiting_for
from sdax_hamilton._plain_text import one_line
from sdax_hamilton._render.attempts import attempts_html
from sdax_hamilton._render.cache_use import cache_words, reasons
from sdax_hamilton._render.drawing import Subject
from sdax_hamilton._render.labels import shortened
from sdax_hamilton._render.paints import Progress
from sdax_hamilton._render.picture import given_box, node_box, policy_notes, shutdown_name
from sdax_hamilton._render.states import state_of
from sdax_hamilton._render.style import (
    FAINT,
    GREY,
    MONO,
    WRAPS,
    div,
    joined,
    node_key,
    panel,
    pill,
    span,
    state_pill,
    tag,
)

_MOST_NEIGHBOURS = 24
_MOST_CHARACTERS = 1_000


class SidePanel:
    """Messages may change it from any thread while the painter reads it."""

    def __init__(self, subject: Subject, wake: Callable[[], None]) -> None:
        self._subject = subject
        self._wake = wake
        self._chosen: _Chosen | None = None

    @property
    def name(self) -> str | None:
        """The chosen node's."""
        chosen = self._chosen
        return chosen.name if chosen else None

    @property
    def value(self) -> Markup | None:
        """The chosen node's value, if that was asked for."""
        chosen = self._chosen
        return chosen.value if chosen else None

    def choose(self, key: str | None) -> None:
        """Choose the node with that key, or none."""
        name = None if key is None else self._names.get(key)
        if name != self.name:
            self._chosen = None if name is None else _Chosen(self._subject.selection, name)

    def toggle_value(self) -> None:
        """Show the chosen node's value, or hide it again."""
        chosen, values = self._chosen, self._subject.values
        if chosen and chosen.value:
            chosen.value = None
        elif chosen and values:

            def read() -> None:
                chosen.value = previews.value_html(values, chosen.name)
                self._wake()

            # Some resources, such as SQLite's, may be used only on the thread that made them.
            loop = self._subject.loop
            loop.call_soon_threadsafe(read) if loop and loop.is_running() else read()

    def details(self, buttons: list[Button]) -> dict[str, Any] | None:
        """The message that fills the panel."""
        chosen, progress = self._chosen, self._subject.progress
        if chosen is None:
            return None
        if self._subject.values:
            is_kept = self._has_value(chosen.name)
            label = "Hide value" if chosen.value else "Show value"
            tip = "It is never saved" if is_kept else "Only outputs and held resources are kept"
            buttons = [button("value", label, tip, is_kept or bool(chosen.value)), *buttons]
        state, doings = _doings(progress, chosen.name) if progress else ("", "")
        parts = (chosen.title, div("margin:3px 0", state, " ", chosen.roles), chosen.summary)
        html = joined([*parts, _section("value", chosen.value), doings, chosen.facts])
        return {"node": node_key(chosen.name), "html": str(panel("node", html)), "buttons": buttons}

    @cached_property
    def _names(self) -> dict[str, str]:
        selection = self._subject.selection
        return {node_key(name): name for name in chain(selection.consumers, selection.nodes)}

    def _has_value(self, name: str) -> bool:
        try:
            return bool(self._subject.values and (self._subject.values(name),))
        except KeyError:
            return False


class _Chosen:
    """What does not change as a run goes on, and so is worked out once."""

    def __init__(self, selection: Selection, name: str) -> None:
        self.name = name
        self.value: Markup | None = None
        node, is_output = selection.nodes.get(name), name in selection.outputs
        box = (
            node_box(selection, node, is_output) if node else given_box(selection, name, is_output)
        )
        self.title = div(f"{MONO};font-size:14px;font-weight:bold;{_BREAKS}", _whole(name))
        self.roles = joined((pill(GREY, each) for each in [box.kind] + ["output"] * is_output), " ")
        function = node and (node.origin or node.function)
        docstring = inspect.getdoc(function) if inspect.isfunction(function) else None
        self.summary = div(f"{MONO};{FAINT};{_BREAKS}", _whole(box.subtitle)) + div(
            f"margin-top:6px;{WRAPS}", previews.printable(docstring or "")
        )
        users = (n.name for n in selection.nodes.values() if any(x.source == name for x in n.needs))
        sections = {
            "policy": _whole(" · ".join(box.notes)),
            "needs": _links(need.source for need in node.needs) if node else "",
            "feeds": _links(users),
            "source": previews.source_html(function),
        }
        if node and node.cleanup:
            rules = " · ".join([shutdown_name(node), *policy_notes(node.cleanup.policy)])
            sections["shutdown"] = div("", _whole(rules)) + previews.source_html(
                node.cleanup.shutdown
            )
        self.facts = joined(_section(heading, each) for heading, each in sections.items())


_BREAKS = "overflow-wrap:anywhere"


def _doings(progress: Progress, name: str) -> tuple[str, str]:
    """The node's state, and what it has done and waits for."""
    history, now = progress.history, time.monotonic()
    state, sections = "", {}
    if history and name in history.nodes:
        state = state_pill(*state_of(history, name, now))
        sections["waiting for"] = waiting_for(history, name)
        if resource := history.resources.get(name):
            record = f"has_value={resource.has_value}, is_valid={resource.is_valid}"
            sections["record"] = span(MONO, _whole(f"{record}, error={resource.reason}"))
        calls = history.nodes[name]
        sections["cache"] = joined(
            div("", _whole(each)) for each in (cache_words([calls]), *reasons(calls)) if each
        )
        sections["attempts"] = attempts_html(history, name, now)
    if name in progress.states:
        word, reason = progress.states[name]
        state, sections = state_pill(word), {"why": _whole(reason), **sections}
    return state, joined(_section(heading, each) for heading, each in sections.items())


def _section(heading: str, content: str | None) -> Markup:
    look = f"margin-top:10px;font-size:11px;letter-spacing:0.04em;text-transform:uppercase;{FAINT}"
    # An empty one stays as an empty element, so that the page can tell which is which.
    return div(_BREAKS, *((div(look, heading), " ", content) if content else ()))


def _links(names: Iterable[str]) -> Markup:
    every = list(names)
    shown = (tag("button", shortened(n), data_node=node_key(n)) for n in every[:_MOST_NEIGHBOURS])
    hidden = len(every) - _MOST_NEIGHBOURS
    return joined(shown) + (f" and {hidden:,} more" if hidden > 0 else "")


def _whole(text: str) -> str:
    return one_line(text, _MOST_CHARACTERS)
