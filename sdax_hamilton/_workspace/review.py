"""Says which entries are stale and why, and what a call has to redo.

The same rules serve the top level and each item of a fan-out. An item is reviewed as it starts,
since only then is it known what the source has yielded for it.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from sdax_hamilton._fingerprint import Fingerprint, differences
from sdax_hamilton._fingerprint.reader import reads_files
from sdax_hamilton._graph.model import Graph, Node
from sdax_hamilton._graph.selection import Selection
from sdax_hamilton._workspace import classes
from sdax_hamilton._workspace.entries import Entries, Entry, Kind
from sdax_hamilton._workspace.reading import Given, Reading

CHANGED_IN_PLACE = "it was changed in place"
_MOST_REASONS = 3

Version = Callable[[str, bool], Any]
"""Takes a name, and whether its files count."""


def versions_of_given(graph: Graph, inputs: Mapping[str, Any], reading: Reading) -> Version:
    """Those of the inputs and the config. An input that takes its default has `None`."""
    known: dict[str, Given] = {}

    def version(name: str, with_files: bool) -> Fingerprint | None:
        if name not in known:
            given, kind = (graph.config, "config") if name in graph.config else (inputs, "input")
            if name not in given:
                return None
            known[name] = reading.given(given[name], f"{kind} `{name}`", strings=True)
            classes.move_all(given[name], classes.successors_of(known[name].classes, reading))
        return known[name].of(with_files)

    return version


class Review:
    """The entries of one level, held against the code as it now stands."""

    def __init__(
        self, entries: Entries, nodes: Mapping[str, Node], reading: Reading, outside: Version
    ) -> None:
        """`nodes` are those whose entries are here. `outside` has the version of any other name."""
        self.entries = entries
        self.nodes = nodes
        self.reading = reading
        self._outside = outside
        self.stale: dict[str, str] = {}
        """The reason for each."""
        for name, entry in entries.items():
            if reason := self._why_stale(name, entry):
                self.stale[name] = reason

    def version(self, name: str, with_files: bool) -> Any:
        """What differs once the value does: a fingerprint, or an entry's serial and its files."""
        if name not in self.nodes:
            return self._outside(name, with_files)
        entry = self.entries.get(name)
        if entry is None:
            return ()
        paths = entry.content.paths if entry.content and with_files else ()
        return entry.serial, self.reading.files(paths) if paths else ()

    def versions_for(self, node: Node) -> dict[str, Any]:
        """Those of a node's arguments."""
        with_files = reads_files(node)
        return {need.source: self.version(need.source, with_files) for need in node.needs}

    def why_unusable(self, name: str) -> str | None:
        """Why an entry that is not stale has nothing to hand on, if that is so."""
        entry = self.entries[name]
        if entry.owner and entry.owner.state == "held":
            # A resource may be large and is never copied, so it is looked into only if need be.
            successors = classes.successors_of(entry.classes, self.reading)
            if classes.move_all(entry.value, successors):
                return "a class that it uses was defined again"
            entry.classes = [successors.get(each, each) for each in entry.classes]
            return None
        if entry.content is None:
            return "it is not kept"
        if (now := self.reading.content(entry.value)).digest != entry.content.digest:
            return CHANGED_IN_PLACE
        if not all(map(os.path.exists, entry.content.existing)):
            return "a file that it names is gone"
        successors = classes.successors_of(now.classes, self.reading)
        if stuck := classes.move_all(entry.value, successors):
            shared = (*now.unreadable, *self.reading.resources())
            try:
                entry.value = classes.with_new_members(entry.value, stuck, successors, shared)
            except Exception:
                return "a class that it uses was defined again"
        return None

    def _why_stale(self, name: str, entry: Entry) -> str | None:
        node = self.nodes.get(name)
        if node is None:
            return "it is no longer a node"
        recipe = self.reading.recipe(node)
        if recipe.digest != entry.recipe.digest:
            return _changes(entry.recipe, recipe) or "its code changed"
        record = entry.record
        has_gone_early = record and node.policy.release and record.released_as_success
        if record and record.state != "held" and not has_gone_early:
            return "it was released"
        for source, now in self.versions_for(node).items():
            then = entry.taken.get(source)
            if type(now) is Fingerprint and type(then) is Fingerprint:
                if now.digest != then.digest:
                    return _changes(then, now) or f"`{source}` changed"
            elif source in self.stale:
                return f"it needs `{source}`, which is stale"
            elif now != then:
                return _how_it_differs(source, then, now)
        return None


class Work:
    """What has to be done at one level so that the wanted names have their values."""

    def __init__(
        self,
        review: Review,
        selection: Selection,
        names: Collection[str],
        wanted: Iterable[str],
        depth: int = 0,
    ) -> None:
        """`names` are the selected nodes of the level, which lies inside `depth` fan-outs."""
        self.redo: set[str] = set()
        """The nodes to call."""
        self.outdated: dict[str, str] = dict(review.stale)
        """The entries, selected or not, that are no good once those have been called, and why."""
        self._review = review
        self._selection = selection
        self._names = names
        self._depth = depth
        self._examined: set[str] = set()
        self._needed = list(wanted)
        self._consumers: dict[str, list[str]] | None = None
        for name in names:
            if name in review.stale or name not in review.entries:
                self._add(name)
        self._meet_needs()

    def discard(self, name: str, reason: str) -> None:
        """Count an entry as stale although it is not, with all that follows from that."""
        self._outdate(name, reason)
        self._meet_needs()

    def _add(self, name: str) -> None:
        if name in self._names and name not in self.redo:
            self.redo.add(name)
            self._needed += [need.source for need in self._selection.nodes[name].needs]
            if nesting := self._selection.nesting.get(name, ())[self._depth :]:
                self._needed.append(nesting[0])

    def _meet_needs(self) -> None:
        entries = self._review.entries
        while self._needed:
            name = self._needed.pop()
            if name in self._names and name not in self.redo and name not in self._examined:
                self._examined.add(name)
                if entries[name].kind is Kind.ITERATOR:
                    self._add(name)
                elif self._selection.nodes[name].fans_out:
                    self._outdate(name, "its items are needed again")
                elif reason := self._review.why_unusable(name):
                    self._outdate(name, reason)

    def _outdate(self, first: str, reason: str) -> None:
        if self._consumers is None:
            self._consumers = defaultdict(list)
            for name, entry in self._review.entries.items():
                for source in entry.taken:
                    self._consumers[source].append(name)
        pending = [(first, reason)]
        while pending:
            name, reason = pending.pop()
            if name not in self.outdated:
                self.outdated[name] = reason
                self._add(name)
                reason = f"it needs `{name}`, which is made again"
                pending += [(each, reason) for each in self._consumers.get(name, ())]


def _changes(then: Fingerprint, now: Fingerprint) -> str:
    found = differences(then.parts, now.parts)
    # A class's special attributes, such as a dataclass's fields, change along with the class.
    found = [each for each in found if not each.endswith("__` changed")] or found
    more = f", and {len(found) - _MOST_REASONS} more" * (len(found) > _MOST_REASONS)
    return ", ".join(found[:_MOST_REASONS]) + more


def _how_it_differs(source: str, then: Any, now: Any) -> str:
    if type(then) is not tuple or type(now) is not tuple:
        return f"`{source}` changed"
    if not now:
        return f"it needs `{source}`, which is not kept"
    if then[:1] == now[:1]:
        return f"a file that `{source}` names changed"
    return f"it needs `{source}`, which was made again"
