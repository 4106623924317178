"""Lets `@datasaver()` accept a postponed `-> dict`. The one thing that we change in Hamilton.

Hamilton 1.90 compares the unresolved annotation with `dict` as the decorator is applied. That is
while the user's module is being imported, before a Driver could show it a stand-in.
"""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

_ADAPTERS = "hamilton.function_modifiers.adapters"


def accept_postponed_savers() -> None:
    """Take effect once Hamilton is imported, without importing it."""
    if _ADAPTERS in sys.modules:
        _relax(sys.modules[_ADAPTERS])
    else:
        sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == _ADAPTERS else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _relax(module)


def _relax(adapters: ModuleType) -> None:
    strict = adapters.datasaver.validate

    def validate(decorator: object, fn: Callable[..., Any]) -> None:
        if fn.__annotations__.get("return") != "dict":
            strict(decorator, fn)

    adapters.datasaver.validate = validate
