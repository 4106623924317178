"""Works out after which step each computed value can be dropped, to free its memory."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import zip_longest
from typing import NamedTuple

from sdax_hamilton._graph.levels import Level
from sdax_hamilton._graph.model import Node
from sdax_hamilton._runtime.compile.fusion import Group


class LastUses(NamedTuple):
    """The slots that a step is the last of its segment to read."""

    alone: list[int]
    shared: list[int]
    """Those that other segments read too, so that a run has to count their readers down."""
    only_feeds_next: bool
    """Whether the step's own value is read by the next step, and by nothing else."""


def find_last_uses(
    level: Level, groups: Sequence[Group], slots: Mapping[str, int], kept: Collection[str]
) -> tuple[dict[str, LastUses], dict[int, int]]:
    """The last uses of each unit, and the number of segments that read each shared slot."""
    last_readers = [
        {read: name for name in group.names for read in level.depends[name]} for group in groups
    ]
    segments_reading = Counter(read for readers in last_readers for read in readers)
    reads = Counter(read for sources in level.depends.values() for read in sources)

    def only_feeds(name: str, after: str) -> bool:
        # A fan-out may read it for only some of its nodes.
        is_read_next = isinstance(level.units.get(after), Node) and name in level.depends[after]
        return is_read_next and reads[name] == 1 and name not in kept

    uses = {
        name: LastUses([], [], only_feeds(name, after))
        for group in groups
        for name, after in zip_longest(group.names, group.names[1:], fillvalue="")
    }
    counts: dict[int, int] = {}
    for readers in last_readers:
        for read, name in readers.items():
            if read in kept:
                continue
            if segments_reading[read] == 1:
                uses[name].alone.append(slots[read])
            else:
                uses[name].shared.append(slots[read])
                counts[slots[read]] = segments_reading[read]
    return uses, counts
