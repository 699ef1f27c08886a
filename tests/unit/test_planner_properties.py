import dataclasses
from collections import Counter

import pytest

from extender.model import kinds
from extender.model.pods import parse_pod
from extender.planning.checks import PlanInput
from extender.planning.planner import Planner, finish, make_plan
from extender.planning.state import RebalancerState
from extender.policy.fit import Fit, FullGroups
from extender.sandbox import objects
from extender.server.placer import Placer
from tests.unit import worlds


def carry_out(move, store, chosen, raw):
    """Evicts the pod and lets the extender place its replacement among the nodes that fit. Returns where it landed."""
    store.remove(kinds.POD, move.pod.uid)
    del raw["spec"]["nodeName"]
    pod = parse_pod(raw)
    fit = Fit(FullGroups(store.cluster, store.catalog), pod)
    hosts = store.cluster.node_infos
    feasible = [name for name, host in hosts.items() if not fit.refusal(host) and not fit.held_by_terminating(host)]
    landed = Placer(store, chosen).prioritize(pod, feasible, 0.0)
    raw["spec"]["nodeName"] = move.target
    store.apply(kinds.POD, raw)
    return landed, bool(pod.shape.spec.anti_affinity or pod.shape.spec.affinity)


@pytest.mark.parametrize("batch", range(4))
def test_a_plan_that_is_carried_out_leaves_nothing_to_plan_and_no_node_overfull(batch):
    moves = 0
    for seed in range(batch * 200, batch * 200 + 200):
        rng, items = worlds.random_world(seed)
        chosen = worlds.configured(**worlds.random_variables(rng))
        store = worlds.stored(items, chosen)
        situation = PlanInput(store.cluster, store.catalog, chosen, worlds.NOW)
        before = dict(store.cluster.pods)
        plan = make_plan(situation)
        assert store.cluster.pods == before, seed

        by_uid = {raw["metadata"].get("uid"): raw for raw in items}
        for move in plan.moves:
            assert store.cluster.pods[move.pod.uid].node == move.pod.node, seed
            landed, feels_old_pod = carry_out(move, store, chosen, by_uid[move.pod.uid])
            assert landed == move.target or feels_old_pod, seed
            assert worlds.overfull(store.cluster) == [], seed
            spread = store.cluster.owners[move.pod.shape.owner.uid].by_node
            assert len(spread) > 1, seed
        moves += len(plan.moves)

        remembered = RebalancerState(emptied=dict.fromkeys(plan.emptying, worlds.NOW))
        again = make_plan(dataclasses.replace(situation, ledger=remembered))
        assert again.moves == [], seed
        assert {stay.pod.uid for stay in plan.stays} <= {stay.pod.uid for stay in again.stays}, seed
    assert moves > 200


def test_a_plan_ends_and_overfills_nothing_when_templates_differ_from_their_pods():
    for seed in range(200):
        rng, items = worlds.random_world(seed)
        for app in worlds.APPS:
            pods = [raw for raw in items if raw["kind"] == "Pod" and objects.app_of(raw) == app]
            for raw in pods:
                raw["metadata"]["annotations"]["evenkeel/rebalance"] = "downtime"
            controller = objects.replica_set(app, sum(map(objects.is_live, pods)), **worlds.random_options(rng, app))
            controller["metadata"]["uid"] = f"uid-{app}"
            items.append(controller)
        situation = worlds.inputs(items, **worlds.random_variables(rng))
        finish(Planner(situation).steps())
        assert worlds.overfull(situation.cluster) == [], seed


def test_remembering_content_workloads_changes_no_plan():
    for seed in range(100):
        rng, items = worlds.random_world(seed)
        situation, content = worlds.inputs(items, **worlds.random_variables(rng)), {}
        plans = []
        for _ in range(2):
            planner = Planner(situation, content)
            finish(planner.steps())
            finish(planner.draft.undo())
            plans.append((planner.plan.moves, {(stay.pod.uid, stay.block) for stay in planner.plan.stays}))
        assert plans[0] == plans[1], seed


def test_with_ample_room_a_plan_makes_the_fewest_moves_that_reach_its_result():
    for seed in range(200):
        rng, _ = worlds.random_world(seed)
        names = [f"{rng.choice('sd')}{number}" for number in range(rng.randint(2, 7))]
        items = [raw for name in names for raw in worlds.nodes(name, cpu=100, zone=rng.choice("xyz"))]
        start = Counter(rng.choices(names[: rng.randint(1, len(names))], k=rng.randint(2, 14)))
        plan = worlds.plan(items, worlds.replicas("web", start))
        end = start.copy()
        for source, target in worlds.routes(plan):
            end.update({source: -1, target: 1})
        assert len(plan.moves) == (start - end).total(), seed
