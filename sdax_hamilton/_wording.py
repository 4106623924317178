"""Phrases that error messages share."""

from collections.abc import Iterable

_MOST_LISTED = 8


def listing(names: Iterable[object]) -> str:
    """Quote the names, cutting a long list short."""
    return first_few(map(repr, names), _MOST_LISTED)


def first_few(words: Iterable[str], most: int) -> str:
    """`a, b and 3 more`."""
    every = list(words)
    hidden = len(every) - most
    return ", ".join(every[:most]) + (f" and {hidden:,} more" if hidden > 0 else "")


def did_you_mean(name: object, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers near names; empty if none is near."""
    import difflib

    near = difflib.get_close_matches(str(name), list(known), n=3)
    return f" Did you mean {' or '.join(map(repr, near))}?" if near else ""


def how_to_fake(name: str) -> str:
    """The last sentence of every refusal to replace a resource."""
    argument = f"{name}=..." if name.isidentifier() else f"**{{{name!r}: ...}}"
    return f"In a test, use sdax_hamilton.testing.faked(driver, {argument})."


def counted(number: int, noun: str) -> str:
    """`1 node`, `2 nodes`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def position(item: tuple[int, ...]) -> str:
    """`3`, or `3.0` for an item of a fan-out inside another."""
    return ".".join(map(str, item))
