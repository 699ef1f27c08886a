"""Draws a cluster, its settings and a few bad hours from a seed."""

import asyncio
import random
from collections import Counter
from contextlib import suppress

from extender.sandbox.objects import is_live, name_of
from tests.simulation.kubelets import WELL, Fault
from tests.simulation.simulation import Simulation
from tests.simulation.virtual_time import HOUR, MINUTE
from tests.support.autoscaler import on_demand_group, spot_group

STORM = 7 * HOUR
_BUDGETS = [None] * 6 + [{"maxUnavailable": 1}] * 3 + [{"minAvailable": 1}, {"maxUnavailable": 0}]


def live_through(seed, *, autoscaled=False):
    """Hours of disturbances, and then hours with none until the cluster is quiet. Returns what was counted."""
    rng = random.Random(seed)
    every_strategy = {"consolidate": "on", "regrow": "on"} if autoscaled else {}
    with Simulation(seed, **_variables(rng), **every_strategy) as sim:
        (_populate_groups if autoscaled else _populate)(sim, rng)
        sim.install()
        began, storm = sim.world.now, sim.world.spawn(_storm(sim, rng))
        try:
            sim.run(STORM)
            storm.cancel()
            if autoscaled:  # The autoscaler cannot see such a node, and would fill and drain it by itself for ever.
                sim.scheduler.refused = set()
                sim.scheduler.wake()
            sim.run_until_quiet()
        except Exception as error:
            error.add_note(f"To repeat it: tests.simulation.draw.live_through({seed}, {autoscaled=})")
            raise
        events = Counter(event.reason for event in sim.auditor.events)
        return sim.auditor.counts + events + Counter(hours=(sim.world.now - began) / HOUR)


def _variables(rng):
    return {
        "surge": rng.choice(["on", "on", "off", "annotated"]),
        "max_moves": rng.choice([1, 2, 5]),
        "settle_time": rng.choice(["1m", "1m", "2m"]),
        "move_timeout": rng.choice(["2m", "2m", "2m", "5m"]),
        "start_timeout": rng.choice(["1m", "3m"]),
        "backoff": rng.choice(["1m", "5m"]),
        "rebalance_interval": rng.choice(["10s", "1m", "1m", *["3m"] * 7]),
        "deletion_cost": rng.choice(["on", "off", "off", "off"]),
    }


def _populate(sim, rng):
    for number in range(rng.randint(2, 3)):
        sim.add_nodes(f"d{number}", cpu=rng.choice([8, 16]), zone=rng.choice("ab"))
    for number in range(rng.randint(2, 4)):
        sim.deploy(
            f"app{number}",
            rng.randint(1, 4),
            cpu=rng.choice([0.5, 1]),
            budget=rng.choice(_BUDGETS),
            strategy={"type": "Recreate"} if rng.random() < 0.1 else None,
            annotations={"evenkeel/rebalance": "surge"} if rng.random() < 0.15 else None,
        )
    if rng.random() < 0.2:
        sim.add_pod("bare", cpu=0.5)
        for number in range(2):
            sim.add_pod(f"job-{number}", app="job", owner_kind="Job", cpu=0.5)


def _populate_groups(sim, rng):
    """The autoscaler adds the nodes, on-demand ones at first."""
    zones = "ab"[: rng.randint(1, 2)]
    groups = [spot_group(f"s-{zone}", zone=zone, cpu=rng.choice([2, 4, 8]), maximum=5) for zone in zones]
    groups += [on_demand_group(f"d-{zone}", zone=zone, maximum=5, minimum=rng.choice([0, 0, 1])) for zone in zones]
    sim.autoscale(*groups, scan=30).out_of_stock.update(f"s-{zone}" for zone in zones)
    for number in range(rng.randint(2, 4)):
        floor = {"evenkeel/min-on-demand": "1"} if rng.random() < 0.25 else {}
        annotations = floor | ({"evenkeel/rebalance": "surge"} if rng.random() < 0.3 else {})
        sim.deploy(
            f"app{number}",
            rng.randint(2, 5),
            cpu=rng.choice([0.5, 0.9]),
            budget=rng.choice(_BUDGETS),
            annotations=annotations,
        )
    if rng.random() < 0.2:
        sim.add_pod("bare", cpu=0.5)


async def _storm(sim, rng):
    """Some disturbances come by the clock. Others follow a move, where they can do most harm."""
    disturbances = DISTURBANCES | (OF_THE_CLOUD if sim.autoscaler else {})
    (the_stock_changes if sim.autoscaler else a_node_joins)(sim, rng)
    while True:
        sim.auditor.moved.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(rng.expovariate(1 / (70 * MINUTE))):
                await sim.auditor.moved.wait()
            await asyncio.sleep(rng.choice([0, 10, 60, 150]) * rng.random())
        rng.choices(list(disturbances), list(disturbances.values()))[0](sim, rng)


def _fault(rng):
    if (kind := rng.random()) < 0.3:
        return Fault(starts_nothing=True)
    if kind < 0.65:
        return Fault(crashes_after=rng.choice([5, 30, 30, 50, 110, 600]))
    return Fault(memory_for=rng.randint(0, 2), pressure_after=rng.choice([40, 200]), sheds_pods=rng.random() < 0.3)


def _any_app(sim, rng):
    """More often than not, the one that moved last."""
    if sim.auditor.moves and rng.random() < 0.6:
        return sim.auditor.moves[-1].app
    return name_of(rng.choice(sim.world.all("Deployment")))


def _any_node(sim, rng):
    return rng.choice([*sim.world.objects["Node"]] or ["none"])


def a_node_joins(sim, rng):
    if not sim.autoscaler and (count := len(sim.world.all("Node"))) < 7:
        fault = _fault(rng) if rng.random() < 0.6 else WELL
        sim.add_nodes(f"{rng.choice('sssd')}{count}", cpu=rng.choice([2, 4, 8]), zone=rng.choice("ab"), fault=fault)


def a_node_goes_bad(sim, rng):
    sim.kubelets.set_fault(_any_node(sim, rng), _fault(rng))


def a_node_is_mended(sim, rng):
    if faulty := [name for name, fault in sim.kubelets.faults.items() if fault != WELL]:
        sim.kubelets.set_fault(rng.choice(faulty), WELL)


def the_scheduler_refuses_a_node(sim, rng):
    sim.scheduler.refused = {_any_node(sim, rng)} if rng.random() < 0.6 else set()
    sim.scheduler.wake()


def a_workload_is_scaled(sim, rng):
    sim.scale(_any_app(sim, rng), rng.choice([-2, -1, -1, 1, 1, 2]))


def a_workload_is_rolled(sim, rng):
    sim.roll_out(_any_app(sim, rng))


def a_pod_fails(sim, rng):
    if pods := list(filter(is_live, sim.world.pods_of(_any_app(sim, rng)))):
        rng.choice([sim.kubelets.crash, sim.world.terminate])(rng.choice(pods))


def evenkeel_restarts(sim, rng):
    if sim.evenkeel.replica and rng.random() < 0.5:
        sim.evenkeel.kill_after(rng.choice(["write", "patch", "evict"]))
    else:
        sim.evenkeel.restart(down_for=rng.choice([2, 30, 400]))


def the_leader_changes(sim, rng):
    if sim.evenkeel.replica and rng.random() < 0.7:
        sim.evenkeel.freeze_after(rng.choice(["list", "write", "patch", "evict"]), gap=rng.choice([5, 35]))
    else:
        sim.evenkeel.hand_over()


def a_watch_is_late(sim, rng):
    if replica := sim.evenkeel.replica:
        watch = replica.watches[rng.choice(["Pod", "Pod", "Node", "ReplicaSet", "Deployment", "PodDisruptionBudget"])]
        watch.lag = rng.choice([2, 15, 40])
        sim.world.later(rng.uniform(1, 10) * MINUTE, setattr, watch, "lag", 0.02)
        rng.choice([a_pod_fails, a_workload_is_scaled, a_node_joins])(sim, rng)


def a_watch_breaks(sim, rng):
    if replica := sim.evenkeel.replica:
        watch = replica.watches[rng.choice(["Pod", "Node", "ReplicaSet"])]
        watch.cut()
        sim.world.later(rng.choice([5, 20, 70]), watch.mend)


def the_api_server_fails(sim, rng):
    if replica := sim.evenkeel.replica:
        replica.api.error_rate = rng.choice([0.1, 0.3, 1.0])
        sim.world.later(rng.uniform(0.5, 4) * MINUTE, setattr, replica.api, "error_rate", 0.0)


def the_stock_changes(sim, rng):
    for name in (name for name in sim.autoscaler.groups if name.startswith("s")):
        (sim.autoscaler.out_of_stock.add if rng.random() < 0.35 else sim.autoscaler.out_of_stock.discard)(name)


def a_spot_node_is_interrupted(sim, rng):
    if spot := [name for name in sim.world.objects["Node"] if name.startswith("s")]:
        sim.autoscaler.interrupt(rng.choice(spot))


# With their weights.
OF_THE_CLOUD = {the_stock_changes: 5, a_spot_node_is_interrupted: 4}
DISTURBANCES = {
    a_node_joins: 3,
    a_node_goes_bad: 2,
    a_node_is_mended: 2,
    the_scheduler_refuses_a_node: 1,
    a_workload_is_scaled: 4,
    a_workload_is_rolled: 1,
    a_pod_fails: 1,
    evenkeel_restarts: 2,
    the_leader_changes: 2,
    a_watch_is_late: 2,
    a_watch_breaks: 1,
    the_api_server_fails: 2,
}
