"""The released routes, metrics and Event reasons of `evenkeel serve`."""

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from extender.sandbox import objects, until
from extender.sandbox.kubelet import NEVER
from tests.compat.outside import RELEASED
from tests.support.lanes import in_lane, offer, strand


async def test_every_route_answers(cluster):
    await cluster.add(objects.node("n1"))
    evenkeel = await cluster.serve()
    pod = objects.pod("web")
    pod["metadata"]["uid"] = "web"
    call = {"Pod": pod, "NodeNames": ["n1"], "NodeNameToMetaVictims": {"n1": {"Pods": []}}}

    statuses = {}
    async with aiohttp.ClientSession(evenkeel.url) as session:
        for route in RELEASED["routes"]:
            method, path = route.split()
            async with session.request(method, path, json=call if method == "POST" else None) as response:
                statuses[route] = response.status
    assert statuses == dict.fromkeys(RELEASED["routes"], 200)


async def test_every_metric_keeps_its_type_its_labels_and_their_values(cluster):
    await cluster.add(objects.node("s1", cheap=True), objects.node("d1"))
    lease = {"holderIdentity": "scheduler", "leaseDurationSeconds": 600}
    await cluster.add(objects.resource("coordination.k8s.io/v1", "Lease", "scheduler", spec=lease))
    evenkeel = await cluster.rebalance(scheduler_lease="default/scheduler")

    async def planned():
        return (await evenkeel.metrics()).series("evenkeel_blocked_pods")

    await until(planned, "a plan")
    today = set()
    for family in text_string_to_metric_families((await evenkeel.metrics()).text):
        name = family.name + "_total" * (family.type == "counter")
        today.add((name, family.type))
        today |= {(name, *label) for sample in family.samples for label in sample.labels.items()}

    released = set()
    for name, metric in RELEASED["metrics"].items():
        released.add((name, metric["type"]))
        released |= {(name, label, value) for label, values in metric["labels"].items() for value in values}
    assert released - today == set()


async def test_every_event_reason_is_still_given(cluster):
    async def given(*reasons):
        for reason in reasons:
            await until(lambda reason=reason: cluster.events(reason), f"an Event with the reason {reason}")
        awaited.update(reasons)

    awaited = set()
    surge = {"annotations": {"evenkeel/rebalance": "surge"}}
    await strand(cluster, in_lane("lands", 2), in_lane("stalls", 1, **surge), in_lane("single", 1))
    await offer(cluster, "lands", "stalls", "single")
    cluster.kubelet.delay("stalls", ready=NEVER)

    await cluster.rebalance(rebalance="dry-run")
    await given("WouldMove", "MoveBlocked")
    await cluster.evenkeel.stop()

    await cluster.rebalance(move_timeout="3s")
    await given("Moving", "Moved", "MoveMissed", "MoveUndone")
    await cluster.evenkeel.stop()

    await cluster.rebalance(scheduler_lease="default/nobody-holds-it")
    await given("MovesPaused")
    assert awaited == set(RELEASED["events"])
