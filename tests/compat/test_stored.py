"""Today's code opens and honours what the release stored. It wrote `released/cluster.json` in this scene:

stopped   Three moves to s-stopped have missed.
limited   Its one replica has had its two moves for the hour.
moved     It has left d-moved for a cheap node.
crowded   Both replicas are on one node, and d-moved is the only other one that admits them.
flying    A move is in flight, and the replacement is not Ready.
surging   A surge is open, and the replacement is not Ready.
"""

import json

import pytest

from extender.sandbox import objects
from tests.compat.outside import MOVING_POD, named, run_json, saved_objects, verdicts

HOUR = 3600
SURGE, COST_MARK, COST = "evenkeel/surge", "evenkeel/deletion-cost", "controller.kubernetes.io/pod-deletion-cost"
RELEASED_POD = "surging-6c8f676f44-ln7tj"


@pytest.fixture
def items():
    return saved_objects()


def test_the_published_settings_are_used(items):
    (state,) = named(items, "ConfigMap", "evenkeel-state")
    published = json.loads(state["data"]["settings"])
    assert published["EVENKEEL_WEIGHT_POOL"] == "500"
    assert published.items() <= run_json("plan", items=items)["settings"].items()


@pytest.mark.parametrize("later", [0, 48 * HOUR], ids=["at once", "days later"])
def test_a_workload_that_missed_three_times_stays_stopped(items, later):
    assert verdicts("stopped", items, later=later) == {"back-off"}


def test_a_stopped_workload_moves_again_once_its_target_changes(items):
    (target,) = named(items, "Node", "s-stopped")
    target["metadata"]["labels"]["repaired"] = "yes"
    assert "move" in verdicts("stopped", items)


def test_a_stopped_workload_moves_again_once_its_template_changes(items):
    (replica_set,) = named(items, "ReplicaSet", "stopped")
    replica_set["spec"]["template"]["spec"]["containers"][0]["image"] = "app:2"
    assert "move" in verdicts("stopped", items)


@pytest.mark.parametrize(("app", "code"), [("limited", "move-limit"), ("crowded", "emptying")])
def test_the_last_hours_moves_and_emptied_nodes_count_until_the_hour_is_over(items, app, code):
    assert verdicts(app, items) == {code}
    assert "move" in verdicts(app, items, later=HOUR)


def test_a_move_in_flight_keeps_its_workloads_place_in_the_plan(items):
    assert "move" in verdicts("flying", items)
    assert "move" not in verdicts("flying", [item for item in items if item["kind"] != "ConfigMap"])


def test_a_pod_with_an_open_surge_is_known_as_one(items):
    explanation = run_json("explain", RELEASED_POD, items=items)
    assert "surge" in explanation["reason"]
    assert [note for note in explanation["notes"] if SURGE in note] == []


def test_a_deletion_cost_is_still_ours(items):
    assert run_json("explain", MOVING_POD, items=items)["deletionCost"].items() >= {("value", 999000), ("ours", True)}


async def test_undo_closes_the_surge_and_removes_the_deletion_costs(cluster, items):
    cluster.plane.controller_manager.freeze()  # The pods' owners are not here, so it would collect them as garbage.
    pods = named(items, "Pod", RELEASED_POD) + named(items, "Pod", MOVING_POD)
    for pod in pods:
        del pod["metadata"]["resourceVersion"], pod["metadata"]["uid"]
    await cluster.add(*pods)

    result = await cluster.command("undo")

    assert result.returncode == 0, result.stderr
    (replacement,) = [pod for pod in named(items, "Pod", "surging") if objects.name_of(pod) != RELEASED_POD]
    restored = await cluster.api.get("pods", RELEASED_POD)
    for part in ("labels", "annotations", "ownerReferences"):
        assert restored["metadata"][part] == replacement["metadata"][part]
    assert not {COST, COST_MARK} & set((await cluster.api.get("pods", MOVING_POD))["metadata"].get("annotations", ()))
