"""Every fault once, during a burst and during moves, with two replicas running. `Rig.play` holds the invariants."""

import pytest

from tests.support.chaos import faults
from tests.support.chaos.rig import Rig

pytestmark = pytest.mark.slow

ROUNDS = [
    [faults.leader_is_frozen, faults.token_rotates, faults.stateful_set_reuses_a_name],
    [faults.watch_hangs, faults.node_is_recreated, faults.scheduler_restarts],
    [faults.watch_is_late, faults.node_flaps, faults.requests_are_throttled],
    [faults.permission_is_withdrawn, faults.another_scheduler_takes_the_room],
    [faults.leader_is_killed, faults.requests_fail],
    [faults.etcd_is_compacted],
]


async def test_every_fault_leaves_workloads_whole_the_cache_true_and_the_cluster_quiet(cluster):
    # The compaction restarts the API server.
    assert {fault for played in ROUNDS for fault in played} | {faults.api_server_restarts} == set(faults.FAULTS)
    async with Rig.start(cluster, seed=1) as rig:
        for played in ROUNDS:
            print("playing", *(fault.__name__ for fault in played))
            await rig.play(*played)
