"""Random clusters live through random faults under the auditor."""

from collections import Counter

import pytest

from tests.simulation.draw import live_through

SEEDS_A_TEST = 25


@pytest.mark.parametrize("batch", [0, *(pytest.param(batch, marks=pytest.mark.slow) for batch in range(1, 11))])
def test_the_promises_hold_through_random_faults_and_then_the_cluster_goes_quiet(batch, record_property):
    counts = sum(map(live_through, range(batch * SEEDS_A_TEST, (batch + 1) * SEEDS_A_TEST)), Counter())
    record_property("counts", dict(counts))
    assert counts["hours"] >= 200 and counts["evictions"] >= 50
    assert counts["misses"] >= 10 and counts["surges"] >= 10 and counts["rescues"] >= 1


@pytest.mark.parametrize("batch", [0, *(pytest.param(batch, marks=pytest.mark.slow) for batch in range(1, 5))])
def test_they_hold_and_it_goes_quiet_beside_an_autoscaler_with_every_strategy_on(batch, record_property):
    seeds = range(batch * SEEDS_A_TEST, (batch + 1) * SEEDS_A_TEST)
    counts = sum((live_through(seed, autoscaled=True) for seed in seeds), Counter())
    record_property("counts", dict(counts))
    assert counts["hours"] >= 200 and counts["Emptied"] >= 15
    assert counts["Regrown"] >= 5 and counts["RegrowthMissed"] >= 5
