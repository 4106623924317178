"""Lets a running event loop be entered again."""

import asyncio


def allow_nesting(loop: asyncio.AbstractEventLoop) -> None:
    """Patch the loop, but leave `asyncio.run` as it is."""
    import nest_asyncio2

    stock_run, was_patched = asyncio.run, hasattr(asyncio, "_nest_patched")
    nest_asyncio2.apply(loop)
    if not was_patched:
        # Its `asyncio.run` cancels no task at the end, so open scopes would not be aborted.
        asyncio.run = stock_run
        del asyncio._nest_patched  # type: ignore[attr-defined]
