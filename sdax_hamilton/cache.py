"""The folder in which the results of `@cached` nodes are kept."""

import logging
import math
import numbers
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from sdax_hamilton._policy import DEFAULT_CACHE
from sdax_hamilton._store.store import store_at
from sdax_hamilton._wording import did_you_mean

__all__ = ["Cache", "Summary", "Usage"]

_log = logging.getLogger("sdax_hamilton")


class Usage(NamedTuple):
    """What a cache holds for one node."""

    entries: int
    bytes: int
    """The size of the pickled results."""
    seconds_saved: float
    """How long the results took to make, which each run that uses them all is spared."""


class Summary(Mapping[str, Usage]):
    """The `Usage` of each node that has entries. It prints as a table."""

    def __init__(self, usages: Mapping[str, Usage]) -> None:
        self._usages = usages

    def __getitem__(self, node: str) -> Usage:
        return self._usages[node]

    def __iter__(self) -> Iterator[str]:
        return iter(self._usages)

    def __len__(self) -> int:
        return len(self._usages)

    def __repr__(self) -> str:
        if not self:
            return "The cache is empty."
        rows = [("node", "entries", "bytes", "time saved")]
        rows += [
            (node, f"{entries:,}", f"{size:,}", f"{seconds:,.2f} s")
            for node, (entries, size, seconds) in self.items()
        ]
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        return "\n".join(
            "  ".join([node.ljust(first), *map(str.rjust, figures, widths)])
            for node, *figures in rows
        )


class Cache:
    """A folder of results, which any number of Drivers and processes may share.

    Args:
        path: The folder. It is made when the first result is stored.
        everything: Also keep the results of nodes that are not marked `@cached`, except those that
            take a resource, loaders, savers and those that return `None`.

    Raises:
        ValueError: Other users can write to the folder, or it is in a newer format.
    """

    def __init__(
        self, path: str | os.PathLike[str] = DEFAULT_CACHE, *, everything: bool = False
    ) -> None:
        if not isinstance(everything, bool):
            raise TypeError(f"everything must be True or False, not {everything!r}.")
        self._everything = everything
        self._store = store_at(Path(path).expanduser().resolve())
        self._store.folder.check()

    @property
    def path(self) -> Path:
        """The folder, as an absolute path."""
        return self._store.folder.path

    @property
    def everything(self) -> bool:
        """Whether the results of unmarked nodes are kept too."""
        return self._everything

    def summary(self) -> Summary:
        """The entries, bytes and time saved, by node."""
        return Summary({node: Usage(*figures) for node, *figures in self._store.totals()})  # type: ignore[arg-type]

    def clear(self, *nodes: str, older_than: float | None = None) -> int:
        """Remove the entries of these nodes, or of all, and return how many there were.

        Args:
            *nodes: Names as `summary` gives them.
            older_than: Remove only what was stored more than so many seconds ago.
        """
        for node in nodes:
            if not isinstance(node, str):
                raise TypeError(f'clear takes names, as in clear("a", "b"), not {node!r}.')
        is_number = isinstance(older_than, numbers.Real) and not isinstance(older_than, bool)
        if older_than is not None and not (is_number and older_than >= 0):
            raise ValueError(f"older_than must be seconds, 0 or more, not {older_than!r}.")
        held = self.summary()
        if not nodes and older_than is None:
            self._store.remove_all()
            return sum(usage.entries for usage in held.values())
        for node in nodes:
            if node not in held and (hint := did_you_mean(node, held)):
                _log.warning("The cache has no entry of node %r to clear.%s", node, hint)
        chosen = [node for node in nodes or held if node in held]
        before = math.inf if older_than is None else time.time() - older_than
        return self._store.remove(chosen, before) if chosen else 0

    def __repr__(self) -> str:
        return f"Cache({str(self.path)!r}{', everything=True' * self._everything})"
