"""The private names of IPython that we use. `tests/notebook/test_internals.py` pins each."""

import asyncio
from collections.abc import Callable
from typing import Any

from IPython.core import async_helpers

from sdax_hamilton._notebook.kernel.method_hooks import wrap


def wrap_terminal_exit(shell: Any, around: Callable[..., None]) -> None:
    """Put a function around the step of a terminal's exit that empties the user's namespace."""
    # IPython 7 has no such step. It empties it only after the runtime's own hook has run.
    if hasattr(shell, "_atexit_once"):
        wrap(shell, "_atexit_once", around)


def loop_of_cells() -> asyncio.AbstractEventLoop:
    """The loop on which a cell awaits: the running one, or the one that a terminal keeps."""
    helpers: Any = async_helpers
    loop: asyncio.AbstractEventLoop
    if hasattr(helpers, "get_asyncio_loop"):  # Since IPython 8.
        loop = helpers.get_asyncio_loop()
    else:
        loop = asyncio._get_running_loop() or helpers._asyncio_runner.loop
    return loop


def set_error_to_debug(shell: Any, error: BaseException) -> None:
    """Make `%debug` and `%pdb` enter this error's traceback."""
    shell._get_exc_info((type(error), error, error.__traceback__))  # Sets `sys.last_value`.
    shell.InteractiveTB.tb = error.__traceback__


def show_as_cell_error(shell: Any, error: BaseException, text: str) -> None:
    """Report the error to the front end, with the text in place of its traceback."""
    shell._showtraceback(type(error), error, [text])


def cell_numbers(shell: Any) -> dict[str, int]:
    """The execution count of each cell, by the file name of its code. It stays up to date."""
    # IPython 7 keeps none, so there it has only what we put in.
    numbers: dict[str, int] = vars(shell.compile).setdefault("_filename_map", {})
    return numbers
