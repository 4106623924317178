"""How much of a loop of runs is recorded, on a clock that the test turns."""

from sdax_hamilton import Driver
from sdax_hamilton._history import History
from sdax_hamilton._notebook.widget.allowance import Allowance


def one() -> int:
    return 1


def recorded(allowance, runs, *, seconds, events, start=100):
    history = History(Driver(one).prepare(["one"])._selection)
    history.started, history.ended, history.version = start, start + seconds, events
    count = 0
    for now in (start + number * seconds for number in range(runs)):
        if allowance.admits(now):
            allowance.take(history, now)
            count += 1
    return count


def test_few_of_a_tight_loop_are_recorded():
    assert 20 < recorded(Allowance(), 100_000, seconds=0.000_05, events=200) < 100


def test_every_run_that_waits_for_something_is_recorded():
    assert recorded(Allowance(), 1_000, seconds=0.02, events=25) == 1_000


def test_slow_runs_are_recorded_however_large():
    assert recorded(Allowance(), 10, seconds=0.5, events=1_000_000) == 10


def test_a_slow_run_makes_up_for_the_quick_ones_before_it():
    allowance = Allowance()
    recorded(allowance, 3, seconds=0.25, events=1_000_000)
    assert not allowance.admits(102)

    allowance.forgive()

    assert allowance.admits(102)
