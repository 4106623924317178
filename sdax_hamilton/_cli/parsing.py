"""Reads a value from the command line by its annotations. pydantic does the reading."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic_core import ValidationError

from sdax_hamilton._cli import BadUsage
from sdax_hamilton._plain_text import one_line
from sdax_hamilton._types import compile_check, type_name


def parse(flag: str, text: str, hints: Sequence[Any]) -> Any:
    """The first reading that fits every annotation. With none, it is JSON, or else the text."""
    hints = [hint for hint in hints if hint not in (Any, object)]
    if not hints:
        try:
            return json.loads(text)
        except ValueError:
            return text
    checks = [compile_check(hint) for hint in hints]
    complaints: list[str] = []
    for hint in hints:
        for value in _readings(text, hint, complaints):
            if all(check.fits(value) for check in checks):
                return value
    wanted = " and ".join(dict.fromkeys(map(type_name, hints)))
    why = f": {complaints[0]}" if complaints else ""
    raise BadUsage(f"{flag}: cannot read {one_line(text, 60)!r} as {wanted}{why}.")


def _readings(text: str, hint: Any, complaints: list[str]) -> Iterator[Any]:
    """As it stands and as JSON; the other way round if it looks like a list or an object."""
    from pydantic import PydanticUserError, TypeAdapter

    try:
        adapter = TypeAdapter(hint)
    except PydanticUserError:
        complaints.append("that type has no form as text. Let a node make it, from a path perhaps")
        yield text  # It may fit all the same, as it does `str | DataFrame`.
        return
    looks_like_json = text.lstrip().startswith(("[", "{"))
    for as_json in (looks_like_json, not looks_like_json):
        try:
            value = adapter.validate_json(text) if as_json else adapter.validate_python(text)
            if not isinstance(value, Iterator):
                yield value
            elif as_json:  # pydantic reads an `Iterable` lazily, and takes a text for its letters.
                yield list(value)
        except ValidationError as error:
            complaints.append(_complaint(error))


def _complaint(error: ValidationError) -> str:
    first = error.errors()[0]
    place = f" (at {'.'.join(map(str, first['loc']))})" if first["loc"] else ""
    is_container = first["type"].removesuffix("_type") in ("list", "tuple", "set", "dict", "model")
    return first["msg"] + place + (", written as JSON" if is_container else "")
