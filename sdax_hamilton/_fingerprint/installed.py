"""Tells installed libraries, which count by name, from the user's code, which is read."""

import functools
import importlib.util
import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any

FRAMEWORK = frozenset({"hamilton", "sdax", "sdax_hamilton"})
_STANDARD_FOLDER = os.path.dirname(functools.__file__) + os.sep


def library_of(namespace: Mapping[str, Any]) -> str | None:
    """The import name of the library that has these globals, or `None` if they are the user's."""
    name = namespace.get("__name__")
    if not isinstance(name, str) or name == "__main__":
        return None
    top = name.partition(".")[0]
    if top in FRAMEWORK or top in sys.builtin_module_names:
        return top
    place = _place(namespace) or _place(getattr(sys.modules.get(top), "__dict__", {}))
    return top if place and _is_installed(place, top) else None


def library_named(module: object) -> str | None:
    """As `library_of`, for the name of a module. It imports nothing."""
    if not isinstance(module, str):
        return None
    top = module.partition(".")[0]
    if loaded := sys.modules.get(module) or sys.modules.get(top):
        return library_of(vars(loaded))
    if top in sys.stdlib_module_names:
        return top
    spec = importlib.util.find_spec(top) if top.isidentifier() else None
    if spec is None:
        return None
    folders = spec.submodule_search_locations
    return library_of({"__name__": top, "__file__": spec.origin, "__path__": folders})


def has_version(library: str) -> bool:
    """Whether a library's version is worth recording."""
    return library not in FRAMEWORK and library not in sys.stdlib_module_names


def library_versions(libraries: Iterable[str]) -> dict[str, str]:
    """The installed version for each import name; an empty string where there is none."""
    return {library: _version(library) for library in sorted(libraries)}


def _place(namespace: Mapping[str, Any]) -> str | None:
    place = namespace.get("__file__") or next(iter(namespace.get("__path__") or ()), None)
    return place if isinstance(place, str) else None


@functools.lru_cache(maxsize=4096)
def _is_installed(place: str, top: str) -> bool:
    if {"site-packages", "dist-packages"}.intersection(place.split(os.sep)):
        return True
    is_standard = place.startswith(_STANDARD_FOLDER) or not place.endswith(".py")
    return is_standard and top in sys.stdlib_module_names


@functools.cache
def _version(library: str) -> str:
    """Remembered, because a process goes on running the version that it has imported."""
    from importlib import metadata

    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:  # As for `yaml`, which PyYAML installs.
        return " ".join(map(metadata.version, sorted(set(_distributions().get(library, ())))))


@functools.cache
def _distributions() -> Mapping[str, list[str]]:
    from importlib import metadata

    return metadata.packages_distributions()
