import asyncio
import gc
import random

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sdax_hamilton._runtime.compile import segment
from sdax_hamilton._runtime.connections import layers, turns
from sdax_hamilton._runtime.fanout.collectors import Collected
from sdax_hamilton._runtime.run import live
from sdax_hamilton._runtime.run.release_queue import ReleaseQueue
from sdax_hamilton._runtime.waiting import Waiters
from tests.model.scenario import random_scenario, scenario_of, with_right_results
from tests.model.schedules import explore

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@settings(
    max_examples=100,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.randoms(use_true_random=True), st.sampled_from([False, False, True]), st.booleans())
def test_every_schedule_keeps_the_invariants(source, in_a_row, is_rich):
    scenario = random_scenario(source, in_a_row)
    assert explore(with_right_results(scenario, source) if is_rich else scenario) > 1


@pytest.mark.parametrize("seed", [462, 779, 2162, 6918])
def test_rare_schedules(seed):
    """A source that cancels itself, and an interrupt in cleanup after a cancelled step."""
    assert explore(random_scenario(random.Random(seed))) > 1


def test_a_borrowed_connection_commits_first_whatever_its_consumers_declare():
    assert explore(scenario_of(100_277)) > 1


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


@pytest.mark.parametrize(
    ("owner", "name", "broken", "seeds", "complaint"),
    [
        (layers, "note_write", lambda *_: None, [82], "half in the store"),
        (turns.Claim, "is_free", lambda _: True, range(30), "overlapped"),
        (segment, "_inherited", lambda *_: {}, range(30), "saw the variables"),
    ],
    ids=["half-done work", "turns", "context variables"],
)
def test_the_model_notices_a_wrong_result(monkeypatch, owner, name, broken, seeds, complaint):
    monkeypatch.setattr(owner, name, broken)
    with pytest.raises(AssertionError, match=complaint):
        for seed in seeds:
            explore(scenario_of(seed))


def test_the_model_notices_a_result_that_depends_on_the_schedule(monkeypatch):
    def in_order_of_ending(collected, item):
        error = take(collected, item)
        ended.setdefault(collected, []).append(collected.lists[0][item.item[-1]])
        return error

    take, ended = Collected.take, {}
    monkeypatch.setattr(Collected, "take", in_order_of_ending)
    monkeypatch.setattr(Collected, "results", lambda collected: [ended.get(collected, [])])
    with pytest.raises(AssertionError, match="depends on the schedule"):
        explore(scenario_of(102))
