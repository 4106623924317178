"""`python -m tests.model SCHEDULES [FIRST_SEED]` checks at least that many schedules."""

import itertools
import sys
import warnings

from sdax_hamilton._runtime.run import baseline, lending
from tests.model.scenario import scenario_of
from tests.model.schedules import explore


def main(wanted, first_seed=0):
    # No schedule edits any code, and looking for edits would be nearly half of the time.
    baseline.Baselines.take = lending.refuse_if_stale = lambda *_: None
    checked = 0
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        for seed in itertools.count(first_seed):
            try:
                checked += explore(scenario_of(seed))
                assert not warned, [str(warning.message) for warning in warned]
            except AssertionError as violation:
                sys.exit(f"Seed {seed}, after {checked:,} schedules: {violation}")
            if checked >= wanted:
                print(f"{checked:,} schedules of {seed - first_seed + 1:,} dataflows held.")
                return


main(*map(int, sys.argv[1:]))
