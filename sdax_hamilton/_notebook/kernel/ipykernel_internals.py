"""What we use of ipykernel beyond its public methods. `tests/notebook/test_internals.py` pins it.

A widget sends no further change until the kernel has reported "idle" for its last one. ipykernel
7.4 handles a change that arrives while a cell awaits, but reports no status for it. So we report
it, or a tab or a list that is used during a run would never reach the kernel again.
"""

import inspect
from collections.abc import Callable
from typing import Any

from sdax_hamilton._notebook.kernel.method_hooks import Undo, wrap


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


def acknowledge_widget_changes(shell: Any, is_in_a_cell: Callable[[], bool]) -> Undo:
    """Report "idle" for those changes. A kernel that handles one message at a time needs none."""
    kernel: Any = getattr(shell, "kernel", None)
    dispatch = getattr(kernel, "dispatch_shell", None)
    if dispatch is None or "concurrent" not in inspect.signature(dispatch).parameters:
        return lambda: None

    def around(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        handling = original(*args, **kwargs)
        return acknowledge(handling) if kwargs.get("concurrent") else handling

    async def acknowledge(handling: Any) -> None:
        cell = kernel.get_parent("shell")
        await handling
        message = kernel.get_parent("shell")
        data = message.get("content", {}).get("data")
        if isinstance(data, dict) and data.get("method") == "update":
            report("idle", message)
            if is_in_a_cell():
                # Front ends and the server's culler go by the last status of any message.
                report("busy", cell)

    def report(state: str, parent: object) -> None:
        kernel.session.send(kernel.iopub_socket, "status", {"execution_state": state}, parent)

    return wrap(kernel, "dispatch_shell", around)
