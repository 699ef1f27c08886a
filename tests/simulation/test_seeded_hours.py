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
