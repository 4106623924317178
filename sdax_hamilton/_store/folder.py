"""Where a cache keeps things, and which folders may be used for one."""

import os
import re
import stat
from contextlib import suppress
from pathlib import Path

FORMAT = 1

_HOME = re.compile(r"sdax-format-(\d+)")
_PRIVATE = 0o700
# Backup tools leave out a folder that has this file: see https://bford.info/cachedir/.
_TAG = "Signature: 8a477f597d28d172789f06886806bc55\n"


class RefusedFolder(ValueError):
    """The folder is not safe to use as a cache."""


class Folder:
    """The folder that the user named. All that is ours is in one subfolder, named for the format.

    So the user's own files may lie beside it, and no damaged byte can change the version.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.home = path / f"sdax-format-{FORMAT}"

    def check(self) -> None:
        """Raise `RefusedFolder` unless it is safe to use, or is yet to be made."""
        try:
            names = os.listdir(self.path)
        except NotADirectoryError:
            raise RefusedFolder(
                f"The cache {str(self.path)!r} is a file, or lies under one. Name a folder."
            ) from None
        except OSError:
            return  # Whoever goes on to read or write there reports what is wrong.
        newest = max((int(m[1]) for name in names if (m := _HOME.fullmatch(name))), default=0)
        if newest > FORMAT:
            raise RefusedFolder(
                f"The cache {str(self.path)!r} is in format {newest}, and this version of "
                f"sdax-hamilton reads format {FORMAT}. It was left as it is. Upgrade, or name "
                "another folder."
            )
        for path in (self.path, self.home):
            with suppress(OSError):
                _refuse_if_shared(path)

    def make(self) -> None:
        """Make whatever is missing."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            self.path.mkdir(_PRIVATE)
            (self.path / ".gitignore").write_text("*\n")
        self.check()
        self.home.mkdir(_PRIVATE, exist_ok=True)
        (self.home / ".gitignore").write_text("*\n")
        (self.home / "CACHEDIR.TAG").write_text(_TAG)


def _refuse_if_shared(path: Path) -> None:
    if os.name != "posix":
        return  # Windows has access lists, and reports every folder as open to all.
    status = path.stat()
    if status.st_uid not in (os.geteuid(), 0):
        fault, way_out = "belongs to another user", "Name a folder of your own"
    elif status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        fault, way_out = "can be written by other users", "Run `chmod go-w` on it, or name another"
    else:
        return
    raise RefusedFolder(
        f"The cache {str(path)!r} {fault}. Reading a result can run code, so whoever writes there "
        f"could run theirs as you. {way_out}."
    )
