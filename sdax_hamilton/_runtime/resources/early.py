"""Releases a resource with `release="early"` as soon as the nodes that take it have ended."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any, cast

from sdax_hamilton._graph.levels import Level
from sdax_hamilton._runtime.call.failing import tolerates
from sdax_hamilton._runtime.call.step import Arguments, Around, Call, Step
from sdax_hamilton._runtime.resources.holder import Holder
from sdax_hamilton._runtime.run.parts import Part
from sdax_hamilton._runtime.run.state import Run


class EarlyReleases:
    """For one level: which early resources each unit uses, directly or through a stream."""

    def __init__(self, level: Level, borrowing: Collection[str], results: Collection[str]) -> None:
        self._resources = level.resources
        self._used_by: dict[str, set[str]] = {}
        self._users = Counter[str]()
        carries: dict[str, set[str]] = {}
        has_any = any(node.policy.release for node in level.resources.values())
        for name, sources in level.depends.items() if has_any else ():
            used = self._used_by[name] = {each for s in sources for each in carries.get(s, ())}
            if name in level.resources:
                carries[name] = {name} if level.resources[name].policy.release else set()
            elif name in borrowing:
                carries[name] = used
            self._users.update(used)
            if name in results:  # Whoever gets the result is a user that never ends.
                self._users.update(carries.get(name, ()))

    def layer(self, step: Step) -> Around | None:
        """A resource goes on using what it took, until it is itself released."""
        name = step.node.name
        return self._call if self._used_by.get(name) and name not in self._resources else None

    async def _call(self, step: Step, inner: Call, run: Run, arguments: Arguments) -> Any:
        value = await inner(run, arguments)
        ended, finished = run.part(_EndedUsers).counts, [step.node.name]
        while finished and not run.stopping:
            used = Counter(name for user in finished for name in self._used_by[user])
            ended.update(used)
            finished = sorted(name for name in used if ended[name] == self._users[name])
            if finished:
                await _release(run, step, finished)
        return value


class _EndedUsers(Part):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.counts = Counter[str]()


async def _release(run: Run, step: Step, names: Sequence[str]) -> None:
    """What comes after the step waits for the release, so it never builds on a failed commit."""
    holders = run.releases.holders
    run.release_now(run.program.level.release.with_all_above(*names, besides=run.releases.due))
    for name in () if run.stopping else names:
        if holder := cast(Holder | None, holders.get(name)):
            await holder.until(partial(_has_gone, holders, name), lambda _: None)
    failure = run.releases.failure
    if failure is not None and not tolerates(step.tolerance, failure):
        run.stop(failure)


def _has_gone(holders: Collection[str], name: str) -> bool:
    return name not in holders
