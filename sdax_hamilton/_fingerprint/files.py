"""Counts a file by its size and time, and a folder by its files."""

import os
import re
import stat
import time
from collections.abc import Iterable

from sdax_hamilton._fingerprint.digests import Unreadable, combine

MOST_FILES = 100_000
_LONGEST_PATH = 4096
_URL = re.compile(r"^(?:file:|[\w+]+:///)([^?]*).*")


class LikelyFile(str):
    """A string that counts by a regular file, but never by a folder."""


def named_files(items: Iterable[object], only_likely: bool) -> list[str]:
    """The strings among the items that are worth looking up."""
    found: list[str] = []
    for item in items:
        if not issubclass(type(item), str):
            continue
        text = str.__str__(item)  # A subclass may say something else, as an enum does.
        if not only_likely:
            if may_name_file(text):
                found.append(text)
        elif _is_likely(text) and may_name_file(text):
            found.append(LikelyFile(text))
    return found


def _is_likely(text: str) -> bool:
    has_suffix = "." in text and text[-1] != "." and os.path.splitext(text)[1][1:].isalnum()
    return has_suffix or "/" in text or os.sep in text


def may_name_file(text: str) -> bool:
    """Whether a string is worth looking up. A lone "/" is taken for a separator."""
    return len(text) < _LONGEST_PATH and "\n" not in text and bool(text.strip("/\\"))


def found_from(path: str, folder: str) -> str | None:
    """What a relative path, by itself or as in "sqlite:///shop.db", leads to from there."""
    path = os.path.expanduser(_URL.sub(r"\1", path))
    is_relative = may_name_file(path) and not os.path.isabs(path)
    return place if is_relative and os.path.exists(place := os.path.join(folder, path)) else None


def stamp(path: str) -> bytes | None:
    """A digest of what is at the path, or `None` if nothing is.

    Raises:
        Unreadable: It is a folder with too many files.
    """
    try:
        place = os.path.expanduser(path) if path[:1] == "~" else path  # As pandas and polars do.
        found = os.stat(place)
    except (OSError, ValueError):
        return None
    if stat.S_ISDIR(found.st_mode) and type(path) is not LikelyFile:
        return combine(sorted(_listing(place)))
    return combine(found.st_size, found.st_mtime_ns) if stat.S_ISREG(found.st_mode) else None


def changed_at(path: str) -> int:
    """When what is at the path last changed, in nanoseconds. If nothing is there, the present."""
    try:
        path = os.path.expanduser(path)
        found = os.stat(path)
        names = [name for name, *_ in _listing(path)] if stat.S_ISDIR(found.st_mode) else []
        everything = [found, *(os.stat(os.path.join(path, name)) for name in names)]
    except (OSError, Unreadable):
        return time.time_ns()
    return max(max(each.st_mtime_ns, each.st_ctime_ns) for each in everything)


def _listing(root: str) -> list[tuple[str, int, int]]:
    listing: list[tuple[str, int, int]] = []
    pending, entered = [""], {os.path.realpath(root)}
    while pending:
        folder = pending.pop()
        try:
            names = sorted(os.listdir(os.path.join(root, folder)))
        except OSError:
            continue
        if len(listing) + len(names) > MOST_FILES:
            raise Unreadable(f"it names a folder of more than {MOST_FILES:,} files")
        for name in names:
            relative = os.path.join(folder, name)
            path = os.path.join(root, relative)
            try:
                found = os.stat(path)
            except OSError:  # A broken link, or a file that has just been removed.
                continue
            if not stat.S_ISDIR(found.st_mode):
                listing.append((relative, found.st_size, found.st_mtime_ns))
            elif not _is_scratch(path, name):
                listing.append((relative, -1, -1))
                if (real := os.path.realpath(path)) not in entered:
                    entered.add(real)
                    pending.append(relative)
    return listing


def _is_scratch(folder: str, name: str) -> bool:
    """Git, Jupyter and caches, ours among them, write to their folders all the time."""
    is_hidden = name.startswith(".") or name == "__pycache__"
    return is_hidden or os.path.exists(os.path.join(folder, "CACHEDIR.TAG"))
