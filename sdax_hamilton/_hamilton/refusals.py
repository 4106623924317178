"""Turns what Hamilton raises for a bad declaration into a `TypeError` or a `ValueError`."""

import contextlib
import traceback
from collections.abc import Iterator

from sdax_hamilton._frames import is_ours


@contextlib.contextmanager
def refusing(subject: str) -> Iterator[None]:
    """Say that `subject` cannot be applied, unless the error is one of our own refusals."""
    try:
        yield
    except Exception as error:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        if is_ours(frame) and isinstance(error, TypeError | ValueError):
            raise
        refusal = TypeError if isinstance(error, TypeError) else ValueError
        raise refusal(f"{subject} cannot be applied. {type(error).__name__}: {error}") from error
