"""What the values of each scope of one plan were made from, with as little reading as is safe.

The scopes share one set of recipes, for as long as every name in it stands for the same object.
Each scope only adds how the data in them stood when it had opened, and its own inputs.
"""

from collections.abc import Collection, Mapping
from typing import Any

from sdax_hamilton._fingerprint.parts import Part
from sdax_hamilton._fingerprint.reader import Reader, reads_files
from sdax_hamilton._fingerprint.recipes import Recipes
from sdax_hamilton._graph.model import Node


class Past:
    """What one scope's values were made from."""

    def __init__(self, recipes: Recipes, are_new: bool) -> None:
        """Make it when the nodes have run. `are_new` says that the recipes were read for them."""
        self._recipes = recipes
        self.supplied: dict[str, Part] = {}
        self._standing = recipes.standing()
        self.changed, self.files = dict(self._standing.changed), dict(self._standing.files)
        """As in a `Standing`, but for the inputs too."""
        self.changed_by_nodes = set(self.changed) if are_new else set()
        """The parts that are known to have been as in the recipes when the nodes started."""

    def root(self, name: str) -> Part:
        """The first part of a node, a config value, an input or an override."""
        return self.supplied.get(name) or self._recipes.root(name)

    def has(self, node: Node) -> bool:
        """Whether it is the very node that the scope ran."""
        return self._recipes.has(node)

    def is_untouched(self) -> bool:
        """True only if nothing has changed that the scope's own nodes reach."""
        return self._recipes.are_untouched(self._standing)


class Pasts:
    """Makes those of one plan."""

    def __init__(self, nodes: Collection[Node], config: Mapping[str, Any]) -> None:
        self._nodes = nodes
        self._config = config
        self._with_files = {need.source for n in nodes if reads_files(n) for need in n.needs}
        self._recipes: Recipes | None = None
        self._classes: dict[str, Recipes] = {}
        """For each input, the user's classes that were last found in it."""

    def recipes(self) -> tuple[Recipes, bool]:
        """Those for nodes that are about to run, and whether they are new."""
        if (recipes := self._recipes) and recipes.are_current():
            return recipes, False
        recipes = self._recipes = Recipes(self._nodes, self._config, self._with_files)
        return recipes, True

    def settle(self, recipes: Recipes, are_new: bool, supplied: Mapping[str, Any]) -> Past:
        """The nodes have run. What they changed in place, in objects and files, does not count."""
        past, reader = Past(recipes, are_new), Reader(by_identity=True)
        for name, value in supplied.items():
            part = past.supplied[name] = reader.value_part(value, f"`{name}`")
            if part.paths and name in self._with_files:
                past.files[part] = part.files
            if part.definitions:
                self._follow(name, part, past)
        return past

    def forget(self) -> None:
        """Have the next scope read everything afresh."""
        self._recipes, self._classes = None, {}

    def _follow(self, name: str, part: Part, past: Past) -> None:
        """To read the class of a request takes far longer than to read the request."""
        wanted = {id(each): each for each in part.definitions}
        recipes = self._classes.get(name)
        if not (recipes and list(_followed(recipes, name)) == [*wanted] and recipes.are_current()):
            recipes = Recipes((), {name: tuple(wanted.values())}, self._with_files)
            # A function would keep alive all that it has closed over.
            if all(isinstance(each, type) for each in wanted.values()):
                self._classes[name] = recipes
        followed, standing = _followed(recipes, name), recipes.standing()
        part.followed = [followed[id(each)] for each in part.definitions]
        past.changed.update(standing.changed)
        past.files.update(standing.files)


def _followed(recipes: Recipes, name: str) -> dict[int, Part]:
    return {id(part.subject): part for part in recipes.root(name).followed or ()}
