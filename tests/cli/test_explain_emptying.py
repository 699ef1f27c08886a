"""What `explain` says where whole nodes are emptied."""

import re

import pytest

from tests.cli.scenes import as_list, being_emptied, priced, scarce_spot_room, spot_is_back, thin_floor
from tests.unit.worlds import replica, replicas


@pytest.fixture
def explain(evenkeel):
    return lambda pod, items, *flags: evenkeel("explain", pod, "-", *flags, stdin=as_list(*items))


def test_it_says_whether_the_pods_node_goes_and_what_keeps_it(explain):
    assert "The plan empties d2" in explain("web-0", scarce_spot_room()).out
    assert "d1 is not emptied, because of default/debug: it is a bare pod" in explain("api-0", scarce_spot_room()).out
    assert "d1 is not emptied, because of this pod." in explain("debug", scarce_spot_room()).out
    found = explain("api-0", scarce_spot_room(), "-o", "json").json
    assert (found["nodeGoes"], found["nodeKeptBy"]["pod"]) == (False, "default/debug")


def test_a_pending_pod_keeps_off_a_node_that_is_being_emptied(explain):
    items = [priced("d1"), priced("d2"), replica("big", "big", "d2", kind=None), replica("web", "web")]
    assert "it would go to d1" in explain("web", items).out
    text = explain("web", [*items, being_emptied("d1")]).out
    assert "it would go to d2" in text and re.search(r"d1 +on-demand +healthy +being emptied", text)


def test_a_pod_left_on_such_a_node_is_not_said_to_stay_for_load(explain):
    items = [priced("d1"), priced("d2"), priced("d3"), *replicas("web", ["d1", "d2"]), being_emptied("d1")]
    assert "It will not move: it fits on no cheaper node." in explain("web-0", items).out


def test_a_consolidating_move_is_told_from_one_to_a_better_node(explain, plan_of, monkeypatch):
    monkeypatch.setenv("EVENKEEL_CONSOLIDATE", "on")
    move = plan_of(thin_floor())["moves"][0]
    text = explain(move["pod"], thin_floor()).out
    assert f"would move to {move['to']}: consolidation" in text
    assert "even if the pod's own node ranks higher" in text and "highest load wins" in text


@pytest.mark.parametrize(("rebalance", "winner"), [("dry-run", "d1"), ("on", "d2")])
def test_a_pending_pod_is_packed_only_while_the_rebalancer_acts(explain, monkeypatch, rebalance, winner):
    monkeypatch.setenv("EVENKEEL_CONSOLIDATE", "on")
    monkeypatch.setenv("EVENKEEL_REBALANCE", rebalance)
    items = [priced("d1"), priced("d2"), replica("big", "big", "d2", kind=None), replica("web", "web")]
    assert f"it would go to {winner}" in explain("web", items).out


def test_a_target_that_does_not_exist_yet_is_said_not_to(explain, monkeypatch):
    monkeypatch.setenv("EVENKEEL_REGROW", "on")
    assert "a cheap node that the autoscaler has yet to add" in explain("web-0", spot_is_back()).out
    found = explain("web-0", spot_is_back(), "-o", "json").json
    assert found["toNewNode"] and found["to"] not in [row["node"] for row in found["nodes"]]
