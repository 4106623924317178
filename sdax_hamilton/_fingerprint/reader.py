"""Takes the fingerprints of nodes, functions and values."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from types import FunctionType
from typing import Any, Literal

from sdax_hamilton._fingerprint.bytecode import parameters_of
from sdax_hamilton._fingerprint.checksums import checksum
from sdax_hamilton._fingerprint.contents import Contents, Given
from sdax_hamilton._fingerprint.definitions import defaults_of
from sdax_hamilton._fingerprint.digests import ATOMS, Fingerprint, combine
from sdax_hamilton._fingerprint.files import named_files
from sdax_hamilton._fingerprint.installed import FRAMEWORK, has_version, library_of
from sdax_hamilton._fingerprint.parts import Part, Parts, joined
from sdax_hamilton._graph.model import Node


class Reader:
    """Remembers code, and the globals that it reads, as it first saw them. Make one for a run."""

    def __init__(
        self,
        *,
        ignore: Iterable[str] = (),
        substitute: Callable[[Any], Any] | None = None,
        by_identity: bool = False,
        is_watching: bool = False,
    ) -> None:
        """With `is_watching`, the part of each definition is watched from the time it is read."""
        self._ignore = frozenset(ignore)
        self._rules = self._ignore, substitute, by_identity, is_watching
        self._common = Parts(*self._rules)
        self._parts: dict[tuple[str | None, object], Parts] = {(None, None): self._common}
        self._code_of_values: dict[tuple[tuple[Part, ...], bool], Fingerprint] = {}
        self._libraries: dict[int, tuple[str | None, object]] = {}
        """By the address of a module's globals, which are kept so that no others can get it."""

    def value(
        self,
        value: object,
        label: str = "the value",
        *,
        files: bool | Literal["likely"] = False,
        names_only: bool = False,
    ) -> Fingerprint:
        """With `names_only`, as for what a resource is made from, no file is looked at."""
        files = False if names_only else files
        if (digest := plain_digest(value, files)) is not None:
            return Fingerprint(digest, {label: digest})
        root = self._common.read(label, value, Given(value, files == "likely") if files else value)
        digest = root.digest(not names_only)
        libraries, paths = self._versioned(root.libraries), tuple(root.paths)
        found = root.files if paths and not names_only else {}
        own = Fingerprint(digest, {label: digest}, libraries, tuple(root.held), paths, found)
        if not root.definitions:
            return own
        # The items of a fan-out mostly have the same classes, which are joined only once.
        key = tuple(map(self._common.definition, root.definitions)), names_only
        code = self._code_of_values.get(key)
        if code is None:
            reached = self._common.reached_from(Part("", None, b"", root.definitions))
            code = self._code_of_values[key] = self._fingerprint(reached, not names_only)
        return Fingerprint(
            combine(digest, code.digest),
            {**own.parts, **code.parts},
            own.libraries | code.libraries,
            own.held + code.held,
            paths,
            found,
        )

    def checksum(self, value: object) -> bytes | None:
        """While this is the same, so is the value. It is quicker to take than a fingerprint."""
        return checksum(value, self._common.kinds, ())

    def function(self, function: Callable[..., Any]) -> Fingerprint:
        """Of anything that can be called."""
        parts = self._parts_for(function)
        reached = parts.reached_from(parts.read("the callable", function, function))
        return self._fingerprint(reached, True, innermost(function))

    def node(self, node: Node, parts: Sequence[Part] = ()) -> Fingerprint:
        """Of what a node calls, with all that Hamilton's decorators bind. Not of its policy."""
        parts = parts or self.node_parts(node)
        return self._fingerprint(parts, reads_files(node), innermost(node.function))

    def node_parts(self, node: Node, seen: set[Part] | None = None) -> list[Part]:
        """All the parts of a node's fingerprint. The first is the node's own."""
        function = innermost(node.function)
        defaults = defaults_of(function) if function and node.role == "function" else {}
        needs = [(need.source, need.collects) for need in node.needs]
        # The wrappers are read as they will run, so one binding of many changes only its own node.
        items = (
            combine(node.name, needs, node.fans_out, node.cleanup is not None),
            node.function,
            node.decorate,
            *(Given(v) for k, v in defaults.items() if type(v) is str and k not in self._ignore),
        )
        parts = self._parts_for(node.function)
        label = f"the declaration of `{node.label}`"
        return parts.reached_from(parts.read(label, node, Contents("node", items)), seen)

    def set_aside(self, node: Node, seen: set[Part]) -> list[Part] | None:
        """Read only what a node's function may reach, so that `node_parts` can be put off.

        It will then find the node as it is now. `None` says that it cannot be put off.
        """
        function = node.function
        if node.decorate or type(function) is not FunctionType or "__wrapped__" in vars(function):
            return None
        has_defaults = function.__defaults__ or function.__kwdefaults__
        if has_defaults and str in map(type, defaults_of(function).values()):
            return None  # It may name a file.
        if self._library_of(function) in FRAMEWORK:
            return None
        return self._parts_for(function).set_aside(function, seen)

    def are_as_set_aside(self) -> bool:
        """Whether no function that was set aside has been changed itself."""
        return all(parts.definitions.are_as_set_aside() for parts in self._parts.values())

    def value_parts(
        self,
        value: object,
        label: str,
        seen: set[Part] | None = None,
        *,
        files: bool | Literal["likely"] = True,
    ) -> list[Part]:
        """All the parts of a value's fingerprint but those in `seen`. The first is its own."""
        return self._common.reached_from(self.value_part(value, label, files=files), seen)

    def value_part(
        self, value: object, label: str, *, files: bool | Literal["likely"] = True
    ) -> Part:
        """A value's own part. The definitions in it are not followed."""
        if type(value) in ATOMS:
            paths = list(named_files([value], files == "likely")) if files else ()
            return Part(label, value, combine(value), paths=paths, is_value=True)
        root = self._common.read(label, value, Given(value, files == "likely") if files else value)
        root.is_value = True
        return root

    def _library_of(self, function: FunctionType) -> str | None:
        namespace = function.__globals__
        if id(namespace) not in self._libraries:
            self._libraries[id(namespace)] = library_of(namespace), namespace
        return self._libraries[id(namespace)][0]

    def _parts_for(self, callable_: object) -> Parts:
        """Most functions share their parts. One that is read by rules of its own cannot."""
        function = innermost(callable_)
        if function is None:
            return self._common
        own = self._library_of(function)
        is_ignoring = self._ignore and self._ignore.intersection(parameters_of(function.__code__))
        key = None if own in FRAMEWORK else own, function if is_ignoring else None
        if key not in self._parts:
            self._parts[key] = Parts(*self._rules, *key)
        return self._parts[key]

    def _fingerprint(
        self, reached: Sequence[Part], with_files: bool, main: object = None
    ) -> Fingerprint:
        by_label: dict[str, set[bytes]] = {}
        for part in reached:
            if part.label:
                by_label.setdefault(label_of(part, main), set()).add(part.digest(with_files))
        return Fingerprint(
            joined(reached, with_files),
            {label: combine(sorted(digests)) for label, digests in by_label.items()},
            self._versioned(library for part in reached for library in part.libraries),
            tuple(each for part in reached for each in part.held),
        )

    def _versioned(self, libraries: Iterable[str]) -> frozenset[str]:
        return frozenset(filter(has_version, libraries)) - self._ignore


def plain_digest(value: object, files: object = True) -> bytes | None:
    """That of a number or the like. A string needs a reader if it may name one of the `files`."""
    kind = type(value)
    return combine(value) if kind in ATOMS and not (files and kind is str) else None


def reads_files(node: Node) -> bool:
    """A resource and a saver write to the files that they name, so only the names count."""
    return node.cleanup is None and node.role != "saver"


def label_of(part: Part, main: object) -> str:
    """A part's label, in the fingerprint of the function `main`."""
    if part.subject is main and main is not None:
        return f"function {part.label.partition(' ')[2]}"
    return part.label


def innermost(function: Any) -> FunctionType | None:
    """The plain function under any wrappers, if there is one."""
    function = inspect.unwrap(function) if hasattr(function, "__wrapped__") else function
    return function if type(function) is FunctionType else None
