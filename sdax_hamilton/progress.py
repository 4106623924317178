"""The command line's progress display, for any script."""

import sys
import threading
from typing import NamedTuple, TextIO

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from sdax_hamilton import _run_view
from sdax_hamilton._history import History
from sdax_hamilton._plain_text import elided
from sdax_hamilton._render.cache_use import hits_and_misses
from sdax_hamilton._render.job_log import JobLog, stamped
from sdax_hamilton._render.states import state_of
from sdax_hamilton._render.style import duration
from sdax_hamilton._wording import counted
from sdax_hamilton.events import Event, RunEnded, RunOpened, RunStarted, RunStopping

__all__ = ["Progress"]

_MOST_ROWS = 12
_BAR_WIDTH = 20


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
        self._live: Live | None = None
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
        if isinstance(event, RunStarted | RunOpened | RunStopping | RunEnded):
            self._set_busy(event.run, isinstance(event, RunStarted | RunStopping))
        if isinstance(event, RunEnded):
            del self._runs[event.run]
        if line := followed.log.line(event):
            self._write(stamped(line))

    def _write(self, line: str) -> None:
        with self._lock:
            if self._live:
                self._live.console.print(Text(line), soft_wrap=True)
            else:
                print(line, file=self._stream or sys.stderr, flush=True)

    def _set_busy(self, number: int, is_busy: bool) -> None:
        with self._lock:
            (self._busy.add if is_busy else self._busy.discard)(number)
            stream = self._stream or sys.stderr
            if self._live and not self._busy:
                self._live.stop()
                self._live = None
            elif self._busy and not self._live and stream.isatty():
                self._live = Live(
                    console=Console(file=stream, force_jupyter=False),
                    get_renderable=self._table,
                    transient=True,
                    # What nodes print goes above the display, if it was bound for the terminal.
                    redirect_stdout=sys.stdout.isatty(),
                    redirect_stderr=sys.stderr.isatty(),
                )
                self._live.start()
                # A signal may end the process at any time, and would leave the cursor hidden.
                self._live.console.show_cursor()

    def _table(self) -> Table:
        """Called on the display's own thread too, so it takes no lock and walks only copies."""
        table = Table.grid(padding=(0, 2))
        for number, (run, history, _) in self._runs.copy().items():
            if number in self._busy and table.row_count < _MOST_ROWS:
                _add_rows(table, history, run.loop.time())
        return table


def _add_rows(table: Table, history: History, now: float) -> None:
    done, total = history.node_states()["done"], len(history.nodes)
    words = f"{done:,} of {counted(total, 'node')} · {duration(now - (history.started or now))}"
    table.add_row(Text(history.status, "bold"), ProgressBar(total, done, _BAR_WIDTH), Text(words))
    for name, node in history.nodes.items():
        resource = history.resources.get(name)
        is_active = node.state in ("running", "queued", "backing off") or (
            resource and resource.state == "releasing"
        )
        if is_active and table.row_count < _MOST_ROWS:
            items = history.fan_outs.get(name)
            bar = ProgressBar(items.total, items.ended, _BAR_WIDTH) if items else ""
            terms = state_of(history, name, now).words, hits_and_misses([node])
            table.add_row(Text(f"  {elided(name, 30)}"), bar, Text(" · ".join(filter(None, terms))))
