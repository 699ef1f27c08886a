"""Hard rules that the scheduler checks only once, and that are mended when they no longer hold.

The pods that break them are where Evenkeel's own ranking likes them best, so that only the rule can move them.
"""

from extender.sandbox import objects
from extender.sandbox.objects import ZONE, deployment, node


def hard_spread(app, key):
    selector = {"matchLabels": {"app": app}}
    return [{"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector}]


async def test_a_hard_zone_spread_is_mended_when_a_zone_joins_even_onto_a_dearer_node(cluster):
    await cluster.add(node("a1", cheap=True, zone="a"), node("b1", cheap=True, zone="b"))
    await cluster.rebalance()
    assert await cluster.deploy("web", 6, topologySpreadConstraints=hard_spread("web", ZONE)) == {"a1": 3, "b1": 3}
    await cluster.settles("web", {"a1": 3, "b1": 3}, evictions=0)

    await cluster.add(node("c1", zone="c"))
    await cluster.settles("web", {"a1": 2, "b1": 2, "c1": 2}, evictions=2)
    assert cluster.recorder.fewest_ready("web") == 5
    assert await cluster.evenkeel.metric("moves_total", outcome="landed") == 2


async def test_a_required_anti_affinity_is_mended_once_a_node_allows_it(cluster):
    await cluster.add(node("s1", cheap=True, zone="a"), node("s2", cheap=True, zone="b"))
    await cluster.rebalance()
    apart = objects.away_from("web", required=True, topology=ZONE)
    assert await cluster.deploy("web", 2, affinity=apart) == {"s1": 1, "s2": 1}

    await cluster.api.patch("nodes", "s2", {"metadata": {"labels": {ZONE: "a"}}})
    await cluster.settles("web", {"s1": 1, "s2": 1}, evictions=0)
    reasons = [stay["reason"] for stay in (await cluster.plan())["stays"]]
    assert reasons and all("anti-affinity" in reason and "fits on no other node" in reason for reason in reasons)

    await cluster.add(node("d1", zone="b"))
    await cluster.evicted()
    await cluster.quiet()
    assert await cluster.spread("web") in ({"s1": 1, "d1": 1}, {"s2": 1, "d1": 1})
    assert (len(cluster.recorder.evictions), cluster.recorder.fewest_ready("web")) == (1, 1)


async def test_a_pod_follows_the_pod_that_it_is_required_to_be_beside(cluster):
    await cluster.add(node("s1", cheap=True), node("s2", cheap=True), node("d1"))
    await cluster.add(objects.pod("cache-1", app="cache", nodeName="s1"))
    await cluster.add(objects.pod("cache-2", app="cache", nodeName="s2"))
    await cluster.lay_out(deployment("web", 2, affinity=objects.beside("cache", required=True)), {"s1": 1, "s2": 1})
    await cluster.add(objects.pod("cache-3", app="cache", nodeName="d1"))
    await cluster.rebalance()
    await cluster.settles("web", {"s1": 1, "s2": 1}, evictions=0)

    await cluster.api.delete("pods", "cache-2", gracePeriodSeconds=0)
    await cluster.settles("web", {"s1": 1, "d1": 1}, evictions=1)
