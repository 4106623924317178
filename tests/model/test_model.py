import asyncio
import gc
import random

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sdax_hamilton._runtime.run import live
from sdax_hamilton._runtime.run.release_queue import ReleaseQueue
from sdax_hamilton._runtime.waiting import Waiters
from tests.model.scenario import random_scenario
from tests.model.schedules import explore

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@settings(
    max_examples=100,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.randoms(use_true_random=True), st.sampled_from([False, False, True]))
def test_every_schedule_keeps_the_invariants(source, in_a_row):
    assert explore(random_scenario(source, in_a_row)) > 1


@pytest.mark.parametrize("seed", [462, 779, 2162, 6918])
def test_rare_schedules(seed):
    """A source that cancels itself, and an interrupt in cleanup after a cancelled step."""
    assert explore(random_scenario(random.Random(seed))) > 1


def explore_until_it_fails():
    for seed in range(30):
        explore(random_scenario(random.Random(seed)))


def test_the_model_notices_a_broken_ordering_rule(monkeypatch):
    def start_all_at_once(releases, points, verdict):
        releases._blockers = [0] * len(releases._blockers)
        start(releases, points, verdict)

    start = ReleaseQueue.start
    monkeypatch.setattr(ReleaseQueue, "start", start_all_at_once)
    with pytest.raises(AssertionError, match=r"was released before|used released"):
        explore_until_it_fails()


# The tasks that the broken runtime leaves behind complain as they are collected.
@pytest.mark.filterwarnings("ignore")
def test_the_model_notices_a_broken_cancellation_shield(monkeypatch):
    async def give_way_to_cancellation(waiters, condition, on_cancel):
        cancelled = []

        def note(cancellation):
            cancelled.append(on_cancel(cancellation))

        is_caller = type(asyncio.current_task()) is asyncio.Task
        return await until(waiters, lambda: (cancelled and is_caller) or condition(), note)

    until = Waiters.until
    monkeypatch.setattr(live, "runs", {})
    monkeypatch.setattr(Waiters, "until", give_way_to_cancellation)
    with pytest.raises(AssertionError, match=r"tasks left|leaked"):
        explore_until_it_fails()
    live.runs.clear()
    gc.collect()
