"""Runs one scenario under every placing of the caller's cancellation."""

import asyncio
import logging
import random
import sys
import warnings
from dataclasses import dataclass, field

from sdax_hamilton import Driver
from sdax_hamilton.events import AttemptEnded, AttemptStarted, ReleaseEnded, ReleaseStarted
from tests.flows import build
from tests.model.clock import Deadlock, VirtualLoop
from tests.model.invariants import check
from tests.model.scenario import source_of
from tests.model.world import Connection, Expected, Token, World

CANCELLATIONS = {
    "once": lambda since: since == 0,
    "twice": lambda since: since in (0, 3),
    "continuously": lambda since: 0 <= since < 150 and since % 5 != 4,
}
PACES = (1, 2, 3)


@dataclass
class Outcome:
    raised: list = field(default_factory=list)
    """By the caller first, if it raised; then by inner runs and steps, or logged."""
    caller_raised: BaseException | None = None
    cancelled_at: float | None = None
    inner_succeeded: bool = False
    results: dict = field(default_factory=dict)
    complaints: list = field(default_factory=list)

    def summary(self):
        return self.caller_raised is None and (self.inner_succeeded, self.results)


def explore(scenario):
    """Check every schedule of the scenario, and return how many there were."""
    stage = _Stage(scenario)
    try:
        steps = stage.play(None, None)
        first = stage.outcome
        for pace in PACES:
            stage.play(None, None, pace)
            same = first.summary() == stage.outcome.summary()
            assert same, f"the result depends on the schedule, at pace {pace}\n{stage.describe()}"
        for pattern in CANCELLATIONS:
            for step in range(2, steps + 1):
                stage.play(pattern, step)
    finally:
        stage.strike()
    return 1 + len(PACES) + len(CANCELLATIONS) * (steps - 1)


class _Stage(logging.Handler):
    def __init__(self, scenario):
        super().__init__(logging.ERROR)
        self.scenario = scenario
        self.loop = VirtualLoop()
        self.worlds = [None]
        self.module = build(
            source_of(scenario),
            Token=Token,
            Connection=Connection,
            Expected=Expected,
            WORLD=self.worlds,
        )
        self.driver = Driver(self.module, observers=[self._count_threads] * scenario.observed)
        specs = [spec for spec in scenario.specs.values() if not spec.per_item]
        outer = [spec.name for spec in specs if not spec.inner]
        self.plan = self._prepare(outer[-1:] if scenario.ending == "execute" else outer)
        self.inner_output = specs[-1].name
        self.log = logging.getLogger("sdax_hamilton")
        self.log.addHandler(self)
        self.log.propagate = False

    def _prepare(self, outputs, **options):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The items of .* take turns")
            return self.driver.prepare(outputs, **options)

    def strike(self):
        self.log.removeHandler(self)
        self.log.propagate = True
        del sys.modules[self.module.__name__]
        self.loop.close()

    def emit(self, record):
        if "Observer" in record.msg:
            self.outcome.complaints.append(record.getMessage())
        elif "nobody awaited" in record.msg:
            self.outcome.raised.append(record.exc_info[1])

    def play(self, pattern, first_step, pace=0):
        loop = self.loop
        world = self.worlds[0] = World(self.scenario, loop, pace)
        outcome = self.outcome = Outcome()
        loop.steps, loop.now = 0, 0.0
        loop.set_exception_handler(lambda _, context: outcome.complaints.append(context))
        random.seed(0)
        self.inner_tasks = []
        caller = loop.create_task(self._call(world))

        def on_step(step):
            if pattern and CANCELLATIONS[pattern](step - first_step) and not caller.done():
                if outcome.cancelled_at is None:
                    outcome.cancelled_at = loop.time()
                return caller.cancel(f"at step {step}")
            return False

        loop.on_step = on_step
        try:
            loop.run_until_complete(caller)
            if left := asyncio.all_tasks(loop) - set(self.inner_tasks):
                outcome.complaints.append(f"tasks left: {left}")
            steps = loop.steps
            for task in self.inner_tasks:
                loop.run_until_complete(task)
        except Deadlock as deadlock:
            outcome.complaints.append(repr(deadlock))
        violations = check(world, outcome)
        assert not violations, (
            f"{violations}\nwhen cancelled {pattern} at step {first_step}, at pace {pace}\n"
            + self.describe()
        )
        return steps

    def describe(self):
        specs = "\n".join(map(repr, self.scenario.specs.values()))
        return f"ending with {self.scenario.ending}, body {self.scenario.body}\n{specs}"

    def _keep(self, values):
        self.outcome.results.update({name: token.digest for name, token in values.items()})

    async def _call(self, world):
        try:
            await self._use_plan(world)
        except BaseException as raised:
            self.outcome.caller_raised = raised
            self.outcome.raised.insert(0, raised)

    async def _use_plan(self, world):
        ending = self.scenario.ending
        if ending == "execute":
            self._keep(await self.plan.execute())
        elif ending == "block":
            async with self.plan.open() as values:
                self._keep(values)
                await world.body()
        elif ending in ("aclose", "abort"):
            await getattr(await self.plan.open(), ending)()
        else:
            async with await self.plan.open() as scope:
                if ending == "step":
                    await self._step(world, scope)
                else:
                    inner = self._prepare([self.inner_output], within=scope)
                    self.inner_tasks.append(asyncio.create_task(self._run_inner(inner)))
                    await asyncio.sleep(0)
                await world.body()

    async def _step(self, world, scope):
        world.in_body = True
        try:
            await scope.step()
            for name in scope.release_order[1:2]:
                await scope.release(name)
        except BaseExceptionGroup as group:
            self.outcome.raised.append(group)
        finally:
            world.in_body = False

    async def _run_inner(self, plan):
        try:
            await (plan.execute() if self.scenario.ending == "within" else plan.open())
            self.outcome.inner_succeeded = self.scenario.ending == "within"
        except BaseException as raised:
            self.outcome.raised.append(raised)

    def _count_threads(self, event):
        change = {AttemptStarted: 1, ReleaseStarted: 1, AttemptEnded: -1, ReleaseEnded: -1}
        spec = self.scenario.specs.get(event.node) if type(event) in change else None
        if spec and spec.call.style == "thread":
            self.loop.busy_threads += change[type(event)]
