"""Lays out each plan's graph once, on a thread of its own."""

import threading
from concurrent.futures import Future
from weakref import WeakKeyDictionary

from sdax_hamilton._graph.selection import Selection
from sdax_hamilton._render.layout import Layout
from sdax_hamilton._render.viewpoint import Viewpoint

_layouts: WeakKeyDictionary[object, Future[Layout]] = WeakKeyDictionary()
_one_at_a_time = threading.Lock()


def layout_of(plan_key: object, selection: Selection) -> Future[Layout]:
    """The layout, which is begun now if it was not before. It is kept as long as the key is."""
    future = _layouts.get(plan_key)
    # A failed layout is tried again, since the stop button may have killed its child process.
    if future is None or (future.done() and future.exception()):
        future = _layouts[plan_key] = Future()
        # A pool's thread would make the kernel wait for a large layout before it could exit.
        threading.Thread(target=_lay_out, args=(selection, future), daemon=True).start()
    return future


def _lay_out(selection: Selection, future: Future[Layout]) -> None:
    with _one_at_a_time:
        try:
            future.set_result(Layout.of(Viewpoint().picture(selection), has_states=True))
        except Exception as error:
            future.set_exception(error.with_traceback(None))
