"""What we use of ipykernel beyond its public methods. `test_internals.py` pins it."""

from collections.abc import Callable
from typing import Any


def hear_at_once(comm: Any, callback: Callable[[Any], object]) -> None:
    """Also pass the data of each message of the comm to the callback, even while a cell blocks.

    ipykernel 7.4 asks a comm, on the thread that receives all messages, which subshell is to get
    one. That is mostly the main shell, where a click would wait behind the very node that it is to
    stop, and lose the race with the commit. On an older kernel this does nothing.
    """
    route: Any = getattr(comm, "_reply_subshell_for", None)

    def hear_and_route(data: Any, default: object) -> Any:
        callback(data)
        return route(data, default)

    if route:
        comm._reply_subshell_for = hear_and_route
