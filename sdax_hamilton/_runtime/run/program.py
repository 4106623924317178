"""What `prepare` makes for a run to execute."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sdax_hamilton._graph.levels import Level
from sdax_hamilton._graph.selection import Selection
from sdax_hamilton._runtime.libraries.sdax_ import Processor, Work
from sdax_hamilton._runtime.run.baseline import Baselines

UNSET = object()


@dataclass(slots=True, eq=False, repr=False)
class Missing:
    """Takes the place of a value that a failure kept from being made, in a run that goes on."""

    error: BaseException
    is_tolerated: bool = True
    """Whether collectors take the error. If not, the run keeps going, and raises it at its end."""


@dataclass(frozen=True, slots=True, eq=False, repr=False, weakref_slot=True)
class Program:
    """All that the runs of one level share: of a whole plan, or of a fan-out's body."""

    selection: Selection
    level: Level
    processor: Processor | None
    """Starts the jobs that call the nodes. An item whose jobs cannot overlap needs none."""
    chain: Sequence[Work]
    """Where there is no processor, the jobs, to be called one after another."""
    segment_count: int
    slots: Mapping[str, int]
    """A run keeps its values in a list. This is the position of each."""
    result_slots: Sequence[tuple[str, int]]
    """The outputs of a plan, or what is collected from an item."""
    results: Collection[str]
    """Their names."""
    from_outside: Collection[str]
    """What an item shares with the run around it, or a plan borrows from a scope."""
    commits_first: Collection[int]
    """The points of the release order that are connections, or depend on one."""
    transactions_around: Mapping[str, Collection[str]]
    """For each unit, the resources of this level that would undo what it writes."""
    readers: dict[int, int]
    """For each slot that several segments read, how many do."""
    labels: tuple[str, ...]
    """The users' names for the resources."""
    raises_first: bool
    uses_cache: bool
    baselines: Baselines

    def blank_values(self) -> list[Any]:
        """A list with every slot unset."""
        return [UNSET] * len(self.slots)
