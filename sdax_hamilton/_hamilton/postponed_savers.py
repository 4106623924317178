"""Lets `@datasaver()` accept a postponed `-> dict`. The one thing that we change in Hamilton.

Hamilton 1.90 compares the unresolved annotation with `dict` as the decorator is applied. That is
while the user's module is being imported, before a Driver could show it a stand-in.
"""

import functools
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

import wrapt


def accept_postponed_savers() -> None:
    """Take effect once Hamilton is imported, without importing it."""
    wrapt.register_post_import_hook(_relax, "hamilton.function_modifiers.adapters")


def _relax(adapters: ModuleType) -> None:
    strict = adapters.datasaver.validate

    @functools.wraps(strict)
    def validate(decorator: object, fn: Callable[..., Any]) -> None:
        if inspect.signature(fn).return_annotation != "dict":
            strict(decorator, fn)

    adapters.datasaver.validate = validate
