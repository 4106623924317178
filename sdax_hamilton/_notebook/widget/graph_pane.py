"""The explorer's graph: what is folded and in focus, and its layout, which a thread makes."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from sdax_hamilton._notebook.widget.buttons import Button, button
from sdax_hamilton._plain_text import message_of
from sdax_hamilton._render.drawing import Subject
from sdax_hamilton._render.frames import Frames
from sdax_hamilton._render.layout import Layout
from sdax_hamilton._render.paints import Progress
from sdax_hamilton._render.viewpoint import Viewpoint

_FIRST_DEPTH = 2

_of_plans: WeakKeyDictionary[object, Future[Layout]] = WeakKeyDictionary()
_one_at_a_time = threading.Lock()


def layout_of_plan(plan_key: object, subject: Subject) -> Future[Layout]:
    """One layout for all the runs of a plan. It is kept as long as the key is."""
    future = _of_plans.get(plan_key)
    # A failed layout is tried again, since the stop button may have killed its child process.
    if future is None or (future.done() and future.exception()):
        future = _of_plans[plan_key] = _begin_layout(subject, subject.viewpoint)
    return future


class GraphPane:
    """It keeps showing one layout until the next is ready, and for good if that is refused."""

    def __init__(
        self,
        subject: Subject,
        first: Callable[[], Future[Layout]] | None,
        *,
        is_shown: bool = True,
        may_hide: bool = False,
    ) -> None:
        """`first` begins the subject's own layout, and is `None` if there is nothing to draw."""
        self._subject = subject
        self._first = first
        self._may_hide = may_hide
        self.is_shown = is_shown and first is not None
        self.layout: Layout | None = None
        self.notice = ""
        self._viewpoint = self._wanted = subject.viewpoint
        self._coming: tuple[Viewpoint, Future[Layout]] | None = None
        self._scene: dict[str, Any] = {}

    @property
    def is_busy(self) -> bool:
        """Whether a layout is on its way to the screen."""
        return self.is_shown and self._coming is not None

    @property
    def is_ready(self) -> bool:
        """Whether that layout has been made."""
        return self._coming is not None and self._coming[1].done()

    def answer(self, ask: str, frame: str | None, chosen: str | None) -> None:
        """Do what the page asks, if it is a matter for the graph."""
        now = self._viewpoint
        self.notice = ""
        if ask == "graph":
            self.is_shown = not self.is_shown
        elif ask == "focus" and chosen:
            self._wanted = Viewpoint(now.view, (chosen,), _FIRST_DEPTH)
        elif ask == "widen" and now.depth is not None:
            self._wanted = replace(now, depth=now.depth + 1)
        elif ask == "all":
            self._wanted = Viewpoint(now.view)
        elif ask == "fold all":
            self._wanted = replace(now, folded=self._folded() | self._open_frames())
        elif ask == "fold" and self.layout and frame in self.layout.frames:
            self._wanted = replace(now, folded=self._folded() ^ {self.layout.frames[frame]})

    def show(self, progress: Progress | None) -> tuple[dict[str, Any], dict[str, Any]]:
        """The scene and its paints."""
        if not self.is_shown:
            return {}, {}
        self.catch_up()
        if self.layout is None:
            return {"remark": "Laying out the graph…"}, {}
        return self._scene, self.layout.paints(progress) if progress else {}

    def catch_up(self) -> None:
        """Begin the layout that is wanted, or take it if it is ready."""
        wanted = self._wanted
        if self._first and not self._coming and (not self.layout or wanted != self._viewpoint):
            is_own = wanted == self._subject.viewpoint
            self._coming = wanted, self._first() if is_own else _begin_layout(self._subject, wanted)
        if self._coming and self.is_ready:
            (viewpoint, future), self._coming = self._coming, None
            if error := future.exception():
                self.notice, self._wanted = message_of(error), self._viewpoint
                self.is_shown = self.layout is not None
            else:
                self.layout, self._viewpoint = future.result(), viewpoint
                self._scene = self.layout.scene()

    def buttons(self, chosen: str | None) -> list[Button]:
        """The tools above the graph, as far as they apply."""
        now, offered = self._viewpoint, []
        if self.is_shown and self.layout:
            if chosen:
                offered.append(button("focus", "Focus", "Draw only what is near the chosen node"))
            if now.depth is not None:
                offered.append(button("widen", "Wider", f"Go further than {now.depth} away"))
            if self._open_frames():
                offered.append(button("fold all", "Fold all", "Draw each frame as one box"))
            if now.focus or now.folded:
                offered.append(button("all", "Show all", "Undo the focus and the folds"))
        for each in offered:
            each["enabled"] = not self.is_busy
        if self._first and self._may_hide:
            label = "Hide graph" if self.is_shown else "Show graph"
            offered.append(button("graph", label, "The plan, marked by state"))
        return offered

    def _folded(self) -> frozenset[Frames]:
        """With those that were folded unasked, because the drawing is so large."""
        boxes = self.layout.picture.boxes.values() if self.layout else ()
        return frozenset(box.folds for box in boxes if box.folds).union(
            self._viewpoint.folded or ()
        )

    def _open_frames(self) -> frozenset[Frames]:
        return frozenset(self.layout.frames.values() if self.layout else ()) - self._folded()


def _begin_layout(subject: Subject, viewpoint: Viewpoint) -> Future[Layout]:
    future: Future[Layout] = Future()
    selection, has_states = subject.selection, subject.progress is not None

    def lay_out() -> None:
        try:
            with _one_at_a_time:
                layout = Layout.of(viewpoint.picture(selection), has_states=has_states)
        except Exception as error:
            future.set_exception(error.with_traceback(None))
        else:
            future.set_result(layout)

    # A pool's thread would make the kernel wait for a large layout before it could exit.
    threading.Thread(target=lay_out, daemon=True).start()
    return future
