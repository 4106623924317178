"""Counts a file by its size and time, and a folder by its files."""

import os
import stat

from sdax_hamilton._fingerprint.digests import Unreadable, combine

MOST_FILES = 100_000
_LONGEST_PATH = 4096


def may_name_file(text: str) -> bool:
    """Whether a string is worth looking up. A lone "/" is taken for a separator."""
    return len(text) < _LONGEST_PATH and "\n" not in text and bool(text.strip("/\\"))


def stamp(path: str) -> bytes | None:
    """A digest of what is at the path, or `None` if nothing is.

    Raises:
        Unreadable: It is a folder with too many files.
    """
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return None
    if stat.S_ISDIR(found.st_mode):
        return combine(sorted(_listing(path)))
    return combine(found.st_size, found.st_mtime_ns) if stat.S_ISREG(found.st_mode) else None


def _listing(root: str) -> list[tuple[str, int, int]]:
    """Hidden folders are left out: git, Jupyter and our own cache write to theirs all the time."""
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
            elif not name.startswith(".") and name != "__pycache__":
                listing.append((relative, -1, -1))
                if (real := os.path.realpath(path)) not in entered:
                    entered.add(real)
                    pending.append(relative)
    return listing
