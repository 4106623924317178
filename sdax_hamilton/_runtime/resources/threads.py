"""Finds the thread of an exclusive threaded resource, for the threaded calls that take it."""

from collections.abc import Awaitable, Iterable
from functools import partial
from typing import Any

from sdax_hamilton._runtime.call.executors import OwnThread
from sdax_hamilton._runtime.call.step import Arguments, Step
from sdax_hamilton._runtime.run.parts import Part
from sdax_hamilton._runtime.run.state import Run


class Threads(Part):
    """The thread of each threaded resource of one run."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.by_name: dict[str, OwnThread] = {}


def thread_for(run: Run, step: Step) -> OwnThread | None:
    """A way to call on the thread of what the step takes, if any of that has one."""
    host = _find(run, step.takes_turns_on)
    return OwnThread(step.node.name, host) if host else None


def call_on_thread_of_resource(step: Step, run: Run, arguments: Arguments) -> Awaitable[Any]:
    """The centre of the layers of a threaded node that takes such a resource."""
    thread = thread_for(run, step)
    assert thread is not None
    call = partial(step.function, *arguments)
    return thread.call("Node", step.node.policy.timeout, call, step.may_finish)


def _find(run: Run, names: Iterable[str]) -> OwnThread | None:
    for name in names:
        if run.program.selection.exclusive[name].has_thread:
            home = run.home_of(name)
            made_from = home.program.selection.exclusive[name].made_from
            return home.part(Threads).by_name.get(name) or _find(home, made_from)
    return None
