"""What the status page says, and that it stays small and yields while it is made."""

import asyncio
import html
import random
import re
from time import time

import pytest

from extender.model import kinds
from extender.model.annotations import COST_MARK, DELETION_COST, SURGE, cost_mark
from extender.planning.inputs import PlanInput
from extender.planning.planner import make_plan
from extender.sandbox.objects import name_of, node
from extender.server.status import page
from extender.server.status.survey import Survey
from tests.server.rig import Service, replica


async def section(service, name, needle=""):
    """Its words, without the markup."""
    source = (await service.page.render(needle)).decode()
    inside = re.search(rf'<(section|ul) id="{name}"[^>]*>(.*?)</\1>', source, re.DOTALL)[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", inside)).split())


def lead(service):
    situation = PlanInput(service.store.cluster, service.store.catalog, service.settings, time())
    vars(service.status).update(leading=True, plan=make_plan(situation), planned_at=time())


def crowded(nodes, workloads):
    service = Service(rebalance="dry-run")
    service.add(*(node(f"node-{n:04}", cheap=n % 2, zone=f"zone-{n % 50}") for n in range(nodes)))
    return service.add(*(replica(f"app{n:04}", f"node-{n % nodes:04}") for n in range(workloads) for _ in range(2)))


async def test_nodes_show_their_load_by_pool_and_zone():
    sick = node("d1", zone="b")
    sick["status"]["conditions"][0]["status"] = "False"
    service = Service().add(node("s1", cheap=True, zone="a"), node("s2", cheap=True, zone="a"), sick)
    service.add(replica("web", "s1", cpu=3, memory="16Gi"), replica("web", "s2"), replica("web"))
    nodes = await section(service, "nodes")
    assert "cheap-0 a CPU Memory Pods 2 nodes 50% 13% 2 s1 75% 25% 1 s2 25% 0% 1" in nodes
    assert "on-demand b 1 unhealthy CPU Memory Pods NotReady d1 0% 0% 0" in nodes
    assert "default/web -5d4f 1 1 3 0 1 2 1" in await section(service, "replicas")


@pytest.mark.parametrize(
    ("rebalance", "state", "why"),
    [
        ("off", {}, "EVENKEEL_REBALANCE is off"),
        ("on", {"holder": "other_1"}, "Only the leader plans, and other_1 holds the Lease"),
        ("on", {}, "no replica holds the Lease yet"),
        ("on", {"leading": True}, "has not made its first plan"),
        ("on", {"leading": True, "planned_at": 1.0}, "Nothing to move"),
    ],
)
async def test_it_says_why_it_has_no_plan(rebalance, state, why):
    service = Service(rebalance=rebalance)
    vars(service.status).update(state)
    assert why in await section(service, "moves")


async def test_troubles_stand_at_the_top(service):
    service.add(replica("web", "s1", annotations={"evenkeel/max-per-node": "one"}))
    service.status.paused = {"misses": "too many misses"}
    service.probes.dead_tasks.append("watch pods")
    vars(service.pod_watch).update(staleness=5.0, problem="connection refused")
    notices = await section(service, "notices")
    assert "'watch pods' has died" in notices and "moves paused too many misses" in notices
    assert "the cache of pods is stale: connection refused" in notices
    assert "bad annotation default/web-5d4f: evenkeel/max-per-node: 'one' is ignored" in notices
    assert "pods 1 stale for 5s" in await section(service, "cache")


async def test_a_bad_annotation_whose_pod_has_gone_is_shown_as_past(service, caller):
    await caller.ask("filter", replica("web", annotations={"evenkeel/placement": "no"}), ["s1", "s2"])
    assert (await section(service, "notices")).startswith("met earlier default/web-5d4f: evenkeel/placement")


async def test_any_replica_shows_released_pods_and_deletion_costs(service):
    released = replica("solo", "d1", annotations={SURGE: "{}"})
    released["metadata"]["ownerReferences"][0]["controller"] = False
    first = replica("web", "d1", annotations={DELETION_COST: "1", COST_MARK: cost_mark(1)})
    service.add(released, replica("web", "s1", annotations={DELETION_COST: "9"}), first, replica("web", "s2"))
    assert f"released default/{name_of(released)} surge d1" in await section(service, "moves")
    assert f"default/web 1 of 3 1 {name_of(first)} on d1 (1)" in await section(service, "costs")


async def test_ten_times_the_cluster_makes_a_page_of_the_same_size():
    sizes = []
    for service in (crowded(200, 100), crowded(2000, 1000)):
        lead(service)
        sizes.append(len(await service.page.render()))
    assert sizes[1] < 1.1 * sizes[0] < 200_000
    assert "The 30 largest of 1,000 workloads" in await section(service, "replicas")
    assert f"{len(service.status.plan.moves):,} planned, the first 25 shown" in await section(service, "moves")


@pytest.mark.parametrize("needle", ["app0098", "node-0098"])
async def test_the_filter_finds_what_the_first_page_leaves_out(needle):
    service = crowded(200, 100)
    lead(service)
    for name, wanted in {"replicas": "app0098", "moves": "app0098", "nodes": "node-0098"}.items():
        assert wanted not in await section(service, name)
        found = await section(service, name, needle)
        assert wanted in found and "0011" not in found


def test_the_cache_may_change_between_any_two_steps():
    for seed in range(20):
        service, draw = crowded(12, 12), random.Random(seed)
        store, survey = service.store, Survey(service.store.cluster, ("", "app", "node")[seed % 3])
        for _ in survey.steps():
            if draw.random() < 0.4 and store.cluster.pods:
                store.remove(kinds.POD, draw.choice(sorted(store.cluster.pods)))
            if draw.random() < 0.1 and store.cluster.node_infos:
                store.remove(kinds.NODE, draw.choice(sorted(store.cluster.node_infos)))
            if draw.random() < 0.1:
                service.add(node(f"node-{draw.random()}"), replica(f"app{draw.random()}", "node-0001"))
        assert all(row.bound <= row.live for row in survey.rows)


async def test_verbs_are_answered_while_a_page_is_being_made():
    service = crowded(2000, 1000)
    async with service.listen() as caller:
        await caller.scores(replica("web"), ["node-0001"])
        making = asyncio.create_task(service.page.render())
        await asyncio.sleep(0)
        assert await caller.scores(replica("web"), ["node-0001"]) == {"node-0001": 10}
        assert not making.done()
        await making


async def test_viewers_share_one_page_and_a_crowd_is_turned_away(service, caller):
    made, go_on = [], asyncio.Event()

    async def render(needle):
        made.append(needle)
        await go_on.wait()
        return b"page"

    service.page.render = render
    crowd = [asyncio.create_task(caller.get("/?q=Web")) for _ in range(page.WAITING_AT_MOST + 1)]
    assert (await next(asyncio.as_completed(crowd)))[0] == 429
    go_on.set()
    assert (await asyncio.gather(*crowd)).count((200, "page")) == page.WAITING_AT_MOST
    assert made == ["web"]


async def test_it_is_read_only_and_takes_any_filter(caller):
    async with caller.session.post("/") as response:
        assert response.status == 405
    for query in ("%00%ff%1b", "%ED%A0%80", "x" * 4000, '"><script>'):
        status, text = await caller.get(f"/?q={query}")
        assert status == 200 and text.count("<script>") == 1
