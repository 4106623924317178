"""What a run contains: its values, and the records of its resources. `state` adds its life."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from sdax_hamilton._runtime.run.program import UNSET, Missing, Program
from sdax_hamilton._runtime.run.release_queue import ReleaseQueue
from sdax_hamilton._runtime.variables import Settings
from sdax_hamilton._wording import listing
from sdax_hamilton.acquisition import Acquisition
from sdax_hamilton.errors import Holding


@dataclass(slots=True, weakref_slot=True, eq=False, repr=False)
class Contents:
    """The base of `Run`."""

    program: Program
    values: list[Any]
    item: tuple[int, ...] = field(default=(), kw_only=True)
    """Its position in each enclosing fan-out."""
    settings: dict[str, Settings] = field(default_factory=dict, init=False)
    """The context variables that each value's node, and those before it, have set."""
    records: dict[str, Acquisition[Any]] = field(default_factory=dict, init=False)
    releases: ReleaseQueue = field(init=False)
    """Only a program that has resources has one."""
    _readers_left: dict[int, int] = field(init=False)
    _item_holdings: tuple[Holding, ...] = field(default=(), init=False)

    def __post_init__(self) -> None:
        program = self.program
        self._readers_left = program.readers.copy()
        if program.labels:
            self.records = {label: Acquisition(label) for label in program.labels}
            self.releases = ReleaseQueue(program.level.release)

    def note_settings(self, name: str, settings: Settings) -> None:
        """Keep the context variables that the consumers of a value are to see."""
        if settings:
            self.settings[name] = settings

    def holding(self) -> str:
        """A clause for a log line about a wait, with what the waiter holds."""
        held = [label for label, record in self.records.items() if record.state == "held"]
        who = "item" if self.item else "run"
        return f", while its {who} holds {listing(held) or 'nothing'}"

    def count_reads(self, slots: Iterable[int]) -> None:
        """A segment is done with these values: drop those that no other needs."""
        readers = self._readers_left
        for slot in slots:
            readers[slot] -= 1
            if not readers[slot]:
                self.values[slot] = None

    def finished_results(self) -> dict[str, Any]:
        """The outputs that have a value. They are gone once the run has closed."""
        return {
            name: value
            for name, slot in self.program.result_slots
            if (value := self.values[slot]) is not UNSET and type(value) is not Missing
        }

    def plain_results(self) -> dict[str, Any]:
        """The finished outputs that are of use after cleanup."""
        return {}

    def renew_record(self, label: str) -> None:
        """Give a resource a blank record for its next attempt."""
        self.records[label] = Acquisition(label)

    def add_holdings(self, holdings: Iterable[Holding]) -> None:
        """Keep what became of the resources of items, which have closed."""
        self._item_holdings += tuple(holdings)

    def holdings(self) -> list[Holding]:
        """The state of each resource, for a report."""
        own = [Holding.of(label, record, self.item) for label, record in self.records.items()]
        return [*own, *self._item_holdings]

    def _drop_values(self) -> None:
        self.settings.clear()
        self.values.clear()
        if self.program.labels:
            self.releases.forget_errors()
