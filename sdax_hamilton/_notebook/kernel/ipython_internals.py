"""The private names of IPython that we use. `tests/notebook/test_internals.py` pins each."""

from collections.abc import Callable, Mapping
from typing import Any

from sdax_hamilton._notebook.kernel.method_hooks import wrap


def wrap_terminal_exit(shell: Any, around: Callable[..., None]) -> None:
    """Put a function around the step of a terminal's exit that empties the user's namespace."""
    wrap(shell, "_atexit_once", around)


def set_error_to_debug(shell: Any, error: BaseException) -> None:
    """Make `%debug` and `%pdb` enter this error's traceback."""
    shell._get_exc_info((type(error), error, error.__traceback__))  # Sets `sys.last_value`.
    shell.InteractiveTB.tb = error.__traceback__


def show_as_cell_error(shell: Any, error: BaseException, text: str) -> None:
    """Report the error to the front end, with the text in place of its traceback."""
    shell._showtraceback(type(error), error, [text])


def cell_numbers(shell: Any) -> Mapping[str, int]:
    """The execution count of each cell, by the file name of its code. It stays up to date."""
    numbers: Mapping[str, int] = getattr(shell.compile, "_filename_map", {})  # Since IPython 8.
    return numbers
