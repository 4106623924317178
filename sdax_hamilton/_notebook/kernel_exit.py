"""Aborts what is open when the kernel is shut down or restarted.

Interpreter exit is too late for that: by then the kernel has killed its child processes, which may
be resources. `exit()` does not come this way, and is left to the runtime's own hook.
"""

import asyncio
from collections.abc import Callable
from typing import Any

from sdax_hamilton._notebook.wrapping import result_of, wrap
from sdax_hamilton._runtime import live

_GRACE = 2.0
"""Jupyter terminates a kernel 2.5 seconds after it asked it to shut down."""


def abort_before_shutdown(kernel: Any) -> None:
    """Have the kernel drain cleanup before it answers a request to shut down."""

    async def shut_down(original: Callable[..., Any], restart: bool) -> Any:
        await _abort_everything()
        for warning in _unfinished():
            # This is the server's console. No notebook is listening any more.
            kernel.log.warning("sdax-hamilton: %s", warning)
        return await result_of(original, restart)

    wrap(kernel, "do_shutdown", shut_down)


async def _abort_everything() -> None:
    loops = {run.loop for run in list(live.runs.values()) if run.loop.is_running()}
    endings = [
        asyncio.run_coroutine_threadsafe(live.abort_all("the kernel is shutting down"), loop)
        for loop in loops
    ]
    if endings:
        await asyncio.wait(map(asyncio.wrap_future, endings), timeout=_GRACE)


def _unfinished() -> list[str]:
    warnings = []
    for run in list(live.runs.values()):
        for name, record in list(run.records.items()):
            if record.state in ("acquiring", "held", "releasing"):
                warnings.append(f"{name!r} is still {record.state} as the kernel shuts down.")
    return warnings
