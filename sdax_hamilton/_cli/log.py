"""Sends logging and warnings to standard error, in the form of the progress lines."""

import logging
import sys
import warnings
from collections import Counter
from collections.abc import Iterable
from types import ModuleType

from sdax_hamilton._render.job_log import stamped
from sdax_hamilton.tree import failure_tree

_MOST_ALIKE = 5


def set_up(talkative: Iterable[ModuleType]) -> None:
    """Show warnings, and these modules' `info` too, unless the dataflow has set up logging."""
    if logging.root.handlers:
        return
    logging.root.addHandler(_Handler())
    for module in talkative:
        logger = logging.getLogger(module.__name__)
        logger.setLevel(logger.level or logging.INFO)
    warnings.showwarning = _log_warning


def _log_warning(message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
    logging.getLogger("py.warnings").warning("%s: %s", category.__name__, message)


class _Handler(logging.Handler):
    """Keeps our own messages few and short: 400 items may each be retried."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: Counter[object] = Counter()

    def emit(self, record: logging.LogRecord) -> None:
        try:
            if text := self._text(record):
                level = f"{record.levelname.lower()}: " * (record.levelno > logging.INFO)
                # The stream is looked up each time, as the progress display replaces it.
                print(stamped(level + text), file=sys.stderr)
        except Exception:
            self.handleError(record)

    def _text(self, record: logging.LogRecord) -> str | None:
        if record.name.partition(".")[0] != "sdax_hamilton":
            return self.format(record)
        self._seen[record.msg] += 1
        if self._seen[record.msg] > _MOST_ALIKE:
            return None
        text = record.getMessage()
        if self._seen[record.msg] == _MOST_ALIKE:
            text += " (no more of these are shown)"
        error = record.exc_info[1] if record.exc_info else None
        return text if error is None else f"{text}\n{failure_tree(error)}"
