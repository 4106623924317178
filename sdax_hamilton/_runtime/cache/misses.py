"""Says why a key was not found, by comparing it with that of the node's latest entry.

An entry's *origin* is the key of its recipe, then a short digest of each argument. A *recipe* is an
entry too, shared by all the results of one version of a node. It has the names of the arguments,
and the name and digest of each part of the code.
"""

import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property

from sdax_hamilton._fingerprint import Fingerprint, combine, differences
from sdax_hamilton._store.store import FAULTS, Store

_SHORT = 8
_MOST_NAMED = 3


class Misses:
    """For one node in one run."""

    def __init__(self, store: Store, label: str, code: Fingerprint, names: Sequence[str]) -> None:
        self._store = store
        self._label = label
        self.code = code
        self._names = names
        self._recipe = combine("recipe", code.digest, tuple(names))

    def origin(self, arguments: Sequence[bytes]) -> bytes:
        """What to store with a result, so that a later miss can be explained."""
        self._store.put_once(self._recipe, self._write_recipe)
        return b"".join([self._recipe, *[digest[:_SHORT] for digest in arguments]])

    def explain(
        self, arguments: Sequence[bytes], per_item: Collection[str], resources: Collection[str]
    ) -> str:
        """One item's arguments always differ from another's, so those are blamed last."""
        if self._latest is None:
            return "nothing was stored for it"
        in_code, then = self._latest
        now = dict(zip(self._names, arguments, strict=True))
        changed = [name for name in now if then.get(name) != now[name][:_SHORT]]
        found = in_code + [
            f"what `{name}` is made from changed"
            if name in resources
            else f"argument `{name}` changed"
            for name in changed
            if name not in per_item
        ]
        found += [f"argument `{name}` is gone" for name in then if name not in now and not found]
        found = found or [f"argument `{name}` changed or is new" for name in changed]
        more = f", and {len(found) - _MOST_NAMED} more" * (len(found) > _MOST_NAMED)
        return ", ".join(found[:_MOST_NAMED]) + more or "its entry is gone"

    def _write_recipe(self) -> bytes:
        parts = {label: digest[:_SHORT].hex() for label, digest in self.code.parts.items()}
        return json.dumps({"arguments": self._names, "code": parts}).encode()

    @cached_property
    def _latest(self) -> tuple[list[str], dict[str, bytes]] | None:
        """How its code differs, and its arguments. It is read before this run has stored any."""
        with suppress(*FAULTS):
            entry = self._store.latest(self._label)
            if entry and (recipe_entry := self._store.find(entry.origin[:16])):
                recipe = json.loads(bytes(self._store.read(recipe_entry)[0]))
                then = {label: bytes.fromhex(text) for label, text in recipe["code"].items()}
                now = {label: digest[:_SHORT] for label, digest in self.code.parts.items()}
                shorts = entry.origin[16:]
                return differences(then, now), {
                    name: shorts[n * _SHORT : (n + 1) * _SHORT]
                    for n, name in enumerate(recipe["arguments"])
                }
        return None
