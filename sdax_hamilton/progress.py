"""The command line's progress display, for any script."""

import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple, TextIO

from sdax_hamilton import _run_view
from sdax_hamilton._history import History
from sdax_hamilton._render.job_log import JobLog, stamped
from sdax_hamilton.events import Event, RunEnded, RunOpened, RunStarted, RunStopping

if TYPE_CHECKING:
    from sdax_hamilton._terminal import Display

__all__ = ["Progress"]

_CHANGES_OF_PHASE = (RunStarted, RunOpened, RunStopping, RunEnded)


class _Followed(NamedTuple):
    run: _run_view.RunView
    history: History
    log: JobLog


class Progress:
    """An observer that shows how runs are going: `Driver(flow, observers=[Progress()])`.

    It writes a line as each node ends, and one as the run does. Below those, a terminal also
    shows what is running now. It shows no value.

    Args:
        stream: Where to write. The default is standard error.
    """

    def __init__(self, stream: TextIO | None = None) -> None:
        self._stream = stream
        self._runs: dict[int, _Followed] = {}
        self._busy: set[int] = set()
        """The runs that are not just standing open."""
        self._display: Display | None = None
        self._lock = threading.RLock()

    def __call__(self, event: Event) -> None:
        if isinstance(event, RunStarted):
            run = _run_view.live_run(event.run)
            if run and run.mode != "workspace":
                history = History(run.selection)
                self._runs[event.run] = _Followed(run, history, JobLog(history))
        if (followed := self._runs.get(event.run)) is None:
            return
        followed.history.record(event)
        if isinstance(event, _CHANGES_OF_PHASE):
            self._set_busy(event.run, isinstance(event, RunStarted | RunStopping))
            if isinstance(event, RunEnded):
                del self._runs[event.run]
        if line := followed.log.line(event):
            self._write(stamped(line))

    def _write(self, line: str) -> None:
        with self._lock:
            if self._display:
                self._display.write(line)
            else:
                print(line, file=self._stream or sys.stderr, flush=True)

    def _set_busy(self, number: int, is_busy: bool) -> None:
        with self._lock:
            (self._busy.add if is_busy else self._busy.discard)(number)
            stream = self._stream or sys.stderr
            if self._display and not self._busy:
                self._display.stop()
                self._display = None
            elif self._busy and not self._display and stream.isatty():
                from sdax_hamilton._terminal import Display

                self._display = Display(stream, self._busy_runs)

    def _busy_runs(self) -> Iterator[tuple[History, float]]:
        """Called on the display's own thread too, so it takes no lock and walks only copies."""
        for number, (run, history, _) in self._runs.copy().items():
            if number in self._busy:
                yield history, run.loop.time()
