"""The live part of `Progress`, which only a terminal shows. Only it needs rich."""

import sys
from collections.abc import Callable, Iterable
from typing import TextIO

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from sdax_hamilton._history import History
from sdax_hamilton._plain_text import elided
from sdax_hamilton._render.cache_use import hits_and_misses
from sdax_hamilton._render.states import state_of
from sdax_hamilton._render.style import duration
from sdax_hamilton._wording import counted

_MOST_ROWS = 12
_BAR_WIDTH = 20


class Display:
    """Shows what is running, from when it is made until `stop`."""

    def __init__(self, stream: TextIO, runs: Callable[[], Iterable[tuple[History, float]]]) -> None:
        """`runs` gives each run's history and clock. The display's own thread calls it too."""
        self._runs = runs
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

    def write(self, line: str) -> None:
        """Put a line above the display."""
        self._live.console.print(Text(line), soft_wrap=True)

    def stop(self) -> None:
        """Take the display away."""
        self._live.stop()

    def _table(self) -> Table:
        table = Table.grid(padding=(0, 2))
        for history, now in self._runs():
            if table.row_count < _MOST_ROWS:
                _add_rows(table, history, now)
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
