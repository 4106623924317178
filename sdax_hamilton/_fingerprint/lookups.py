"""Ways to look up again the names by which a definition was found."""

import functools
import operator
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import Any

from sdax_hamilton._fingerprint.bytecode import Chain, read_code
from sdax_hamilton._fingerprint.contents import UNSET, Variable
from sdax_hamilton._fingerprint.definitions import defaults_of

Lookup = tuple[Callable[[], object], object]
"""What looks a name up, and the object that it found."""

code_of = operator.attrgetter("__code__")
"""A function's code can be replaced too: `%autoreload` does that."""


def lookups_of(subject: Any) -> Iterator[Lookup]:
    """Those of a function, a class, a module or a variable that has just been read."""
    if type(subject) is FunctionType:
        yield functools.partial(code_of, subject), subject.__code__
        for chain in read_code(subject.__code__).chains:
            yield from _modules_on(chain, subject.__globals__)
    elif isinstance(subject, type | ModuleType):
        members, count = vars(subject), len(vars(subject))
        yield (lambda: len(members) == count), True
    elif type(subject) is Variable:
        kind, name, holder, value = subject
        if kind == "variable" and value is not UNSET:
            yield functools.partial(getattr, holder, "cell_contents"), value
        elif kind == "global":
            yield functools.partial(holder.get, name, UNSET), value
        elif kind == "attribute" and vars(holder).get(name) is value:
            yield functools.partial(vars(holder).get, name), value
        elif kind == "environment variable":
            yield (lambda: holder.get(name) == value), True
        elif kind == "default":
            yield (lambda: defaults_of(holder).get(name)), value


def _modules_on(chain: Chain, namespace: dict[str, Any]) -> Iterator[Lookup]:
    """In `helpers.clean`, only `clean` is a part, but `helpers` can be replaced too."""
    for name in chain[:-1]:
        module = namespace.get(name)
        if type(module) is not ModuleType:
            return
        yield functools.partial(namespace.get, name), module
        namespace = vars(module)
