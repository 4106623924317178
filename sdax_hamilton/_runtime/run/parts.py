"""How a feature that only some runs use keeps its state in a run, and hears of its ending."""

from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sdax_hamilton._runtime.run.state import Run


class Part:
    """`run.part(cls)` makes one on first use, and the run drops it when it closes."""

    def __init__(self, run: "Run") -> None:
        self.run = run

    def on_failure(self, error: BaseException) -> None:
        """The run's verdict has become this error."""

    def has_half_done_work(self) -> bool:
        """Whether the run has made a change that its own releases could not undo if it failed."""
        return False

    def objection(self) -> BaseException | None:
        """Why the run must neither commit nor lend, though nothing of its own has failed.

        The exception's `__cause__` becomes the resources' `error`.
        """
        return None

    def last_work(self) -> Coroutine[Any, Any, None] | None:
        """What must still be done before the verdict is settled. Asked until it gives `None`."""
        return None

    def on_release(self, name: str) -> None:
        """One of the run's resources has been released."""

    def on_close(self) -> None:
        """Cleanup has drained."""
