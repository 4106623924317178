"""Turns what Hamilton raises for a bad declaration into a `TypeError` or a `ValueError`."""

import contextlib
import traceback
from collections.abc import Iterator

_OUR_PACKAGE = __name__.partition(".")[0]


@contextlib.contextmanager
def refusing(subject: str) -> Iterator[None]:
    """Say that `subject` cannot be applied, unless the error is one of our own refusals."""
    try:
        yield
    except Exception as error:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        is_ours = frame.f_globals.get("__name__", "").startswith(f"{_OUR_PACKAGE}.")
        if is_ours and isinstance(error, TypeError | ValueError):
            raise
        refusal = TypeError if isinstance(error, TypeError) else ValueError
        raise refusal(f"{subject} cannot be applied. {type(error).__name__}: {error}") from error
