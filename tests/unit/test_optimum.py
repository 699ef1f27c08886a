"""How far a plan's bill is from the least that an exact solver finds, on small random clusters.

The solver may move any pod of a controller anywhere. Like the planner it keeps floors, puts no workload wholly on one
node, and pays for every spot node that is there. `pytest -s` prints the figures.
"""

import random
from collections import defaultdict
from statistics import mean

import highspy
import pytest

from extender.planning.planner import make_plan
from extender.sandbox import objects
from tests.unit import worlds

CLUSTERS = 60
SPOT_CPU, SPOT_PRICE, MOST_NEW = 4, 0.06, 10


def random_cluster(seed):
    """Nodes as (CPU, price) by name, pods as (app, CPU, node), and floors by app. A pod of no app is a bare one."""
    rng = random.Random(seed)
    nodes = {f"s{number}": (SPOT_CPU, SPOT_PRICE) for number in range(rng.randint(1, 3))}
    nodes |= {f"d{number}": rng.choice([(4, 0.2), (4, 0.2), (8, 0.4)]) for number in range(rng.randint(3, 5))}
    free, pods, floors = {name: cpu for name, (cpu, _) in nodes.items()}, [], {}
    for app in (*"abcde"[: rng.randint(3, 5)], *[None] * rng.randint(0, 1)):
        cpu, homes = rng.choice([0.25, 0.5, 1, 1.5]), []
        for _ in range(rng.randint(2, 5) if app else 1):
            if fitting := [name for name in nodes if free[name] >= cpu and [name] != homes]:
                homes.append(rng.choice(fitting))
                free[homes[-1]] -= cpu
        pods += [(app if len(homes) > 1 else None, cpu, home) for home in homes]
        floors[app] = min(rng.choice([0, 0, 1, 2]), sum(home.startswith("d") for home in homes))
    return nodes, pods, floors | {None: 0}


def planned_bill(nodes, pods, floors, regrow):
    items = [objects.node(name, cpu, cheap=name.startswith("s")) for name, (cpu, _) in nodes.items()]
    for raw, (_, price) in zip(items, nodes.values(), strict=True):
        raw["metadata"]["annotations"] = {"evenkeel/hourly-price": str(price)}
    for number, (app, cpu, node) in enumerate(pods):
        options = {"kind": app and "ReplicaSet", "annotations": {"evenkeel/min-on-demand": str(floors[app])}}
        items.append(worlds.replica(app or "bare", f"pod-{number}", node, cpu=cpu, **options))
    plan = make_plan(worlds.situation(items, consolidate="on", regrow=regrow))
    homes = {f"pod-{number}": node for number, (*_, node) in enumerate(pods)}
    used = set((homes | {move.pod.name: move.target for move in plan.moves}).values())
    paid = (price for name, (_, price) in nodes.items() if name in used or name.startswith("s"))
    return sum(paid) + SPOT_PRICE * len(plan.added)


def least_bill(nodes, pods, floors, regrow):
    solver = highspy.Highs()
    solver.silent()
    solver.setOptionValue("threads", 1)
    nodes = nodes | {f"new{number}": (SPOT_CPU, SPOT_PRICE) for number in range(MOST_NEW if regrow == "on" else 0)}
    paid = {name: solver.addIntegral(lb=name.startswith("s"), ub=1) for name in nodes}
    load, sizes = defaultdict(float), defaultdict(list)
    for app, cpu, node in pods:
        if app:
            sizes[app].append(cpu)
        else:
            load[node] += cpu
    for app, each in sizes.items():
        count = {name: solver.addIntegral(ub=len(each) - 1) for name in nodes}
        solver.addConstr(sum(count.values()) == len(each))
        solver.addConstr(sum(count[name] for name in nodes if name.startswith("d")) >= floors[app])
        load = {name: each[0] * count[name] + load[name] for name in nodes}
    for name, (cpu, _) in nodes.items():
        solver.addConstr(load[name] <= cpu * paid[name])
    solver.minimize(sum(price * paid[name] for name, (_, price) in nodes.items()))
    assert solver.getModelStatus() == highspy.HighsModelStatus.kOptimal
    return solver.getObjectiveValue()


@pytest.mark.parametrize("regrow", ["off", "on"])
def test_a_plans_bill_is_near_the_optimum(regrow):
    clusters = map(random_cluster, range(CLUSTERS))
    ratios = [round(planned_bill(*each, regrow) / least_bill(*each, regrow), 6) for each in clusters]
    print(f"\nregrow {regrow}: {ratios.count(1)} optimal; mean {mean(ratios):.3f}, worst {max(ratios):.2f}")
    assert min(ratios) >= 1 and mean(ratios) < 1.1
