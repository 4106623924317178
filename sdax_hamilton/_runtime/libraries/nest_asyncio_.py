"""Lets a running event loop be entered again. `tests/runtime/test_libraries.py` pins this."""

import contextlib
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def nesting_in(loop: Any) -> Iterator[None]:
    """Patch this one loop, for good. The block may then run it."""
    import nest_asyncio2

    if not hasattr(loop, "_nest_patched"):
        # The patch is made to a class. The public `apply` would also replace `asyncio.run`,
        # `asyncio.Task` and the policy, and through the policy patch other loops.
        loop.__class__ = type(type(loop).__name__, (type(loop),), {})
        nest_asyncio2._patch_loop(loop)
    counted = len(loop._ready)
    try:
        yield
    finally:
        # The pass of the loop that we are in may have begun before the patch. It has counted its
        # callbacks, and fails with "pop from an empty deque" if the block has run them.
        for _ in range(counted - len(loop._ready)):
            loop.call_soon(int)
