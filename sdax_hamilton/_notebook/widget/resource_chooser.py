"""The part of the inspector in which one resource is chosen and looked at."""

from collections.abc import Callable
from itertools import islice
from typing import Any

import ipywidgets

from sdax_hamilton._notebook.widget import markup
from sdax_hamilton._notebook.widget.cell_output import CellOutput
from sdax_hamilton._notebook.widget.watch import Watch
from sdax_hamilton._plain_text import one_line
from sdax_hamilton.acquisition import Acquisition

_MOST_CHOICES = 2_000


class ResourceChooser:
    """A list of the resources, the chosen one's details, and its two buttons."""

    def __init__(self, output: CellOutput, watch: Watch, on_change: Callable[[], None]) -> None:
        self._output = output
        self._on_change = on_change
        self.show(watch)
        make = output.make
        self._list = make(
            ipywidgets.Dropdown, css="width:220px;margin:2px 4px 2px 0", options=self._options()
        )
        tooltip = "Release it as a success, after whatever depends on it"
        self._release = output.button(
            "Release this", self._release_chosen, css="width:auto", tooltip=tooltip
        )
        self._reveal = output.button("Show value", self._toggle_value, css="width:auto")
        self._details = make(ipywidgets.HTML, css="margin:0")
        row = make(ipywidgets.HBox, self._list, self._release, self._reveal)
        self.widget = make(ipywidgets.VBox, row, self._details)
        self._list.observe(lambda _: on_change(), "index")

    @property
    def chosen(self) -> str | None:
        """The name of the chosen resource's node."""
        name: str | None = self._list.value
        return name if name in self._watch.history.resources else None

    @property
    def state(self) -> object:
        """Differs whenever the user has changed what it shows."""
        return self.chosen, self._value

    def show(self, watch: Watch) -> None:
        """Follow another run."""
        self._watch = watch
        self._value: tuple[str, str] | None = None

    def paint(self, may_release: bool) -> None:
        """Bring the widgets up to date."""
        history, change = self._watch.history, self._output.change
        if self._list.options != (options := self._options()):
            change(self._list, options=options, index=0)
        name, record = self.chosen, self._record()
        value = self._value[1] if self._value and self._value[0] == name else ""
        is_held = record is not None and record.state == "held"
        change(self._release, disabled=not (may_release and is_held))
        change(
            self._reveal,
            description="Hide value" if value else "Show value",
            disabled=not (is_held or value),
        )
        details = name and markup.resource(
            history, name, self._watch.shutdown_errors.get(name), value
        )
        change(self._details, value=details or "")

    def _options(self) -> tuple[tuple[str, str], ...]:
        history = self._watch.history
        nodes, listed = history.selection.nodes, islice(history.resources, _MOST_CHOICES)
        prompt = "Choose a resource…" if history.resources else "No resources"
        prompt = prompt if history.is_recorded else "Not recorded"
        return (prompt, ""), *((one_line(nodes[name].label, 60), name) for name in listed)

    def _record(self) -> Acquisition[Any] | None:
        run, name = self._watch.run, self.chosen
        return run.records.get(run.selection.nodes[name].label) if run and name else None

    def _release_chosen(self) -> None:
        if name := self.chosen:
            self._watch.act("release", name)

    def _toggle_value(self) -> None:
        name, record, run = self.chosen, self._record(), self._watch.run
        if self._value and self._value[0] == name:
            self._value = None
        elif name and record and run:
            # Some resources, such as SQLite's, may be used only on the thread that made them.
            run.loop.call_soon_threadsafe(self._read_value, name, record)

    def _read_value(self, name: str, record: Acquisition[Any]) -> None:
        self._value = name, markup.value_of(record)
        self._on_change()
