"""Getting along with anyio's cancel scopes, without importing anyio."""

import contextlib
import sys


def is_from_cancel_scope(message: object) -> bool:
    """Whether anyio asked for the cancellation that has this message."""
    return "cancel scope" in str(message)


def shield() -> contextlib.AbstractContextManager[object]:
    """A cancelled scope cancels again on every pass of the loop, so a bare wait in it spins."""
    anyio = sys.modules.get("anyio")
    return anyio.CancelScope(shield=True) if anyio else contextlib.nullcontext()
