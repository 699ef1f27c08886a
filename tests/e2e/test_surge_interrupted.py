"""Whatever happens in the middle of a surge, it is finished or undone: no orphan stays and no capacity is lost."""

import pytest

from extender.sandbox import until
from extender.sandbox.kubelet import NEVER
from extender.sandbox.objects import disruption_budget, is_ready, node_of
from extender.sandbox.processes import free_port
from tests.support.lanes import offer
from tests.support.surges import following_surges, is_owned, is_released, surging

LEDGER = {"path": "/configmaps/evenkeel-state$", "method": "PUT"}
POD_PATCH = {"path": "/pods/", "method": "PATCH"}
EVICTION = {"path": "/eviction$"}


@pytest.fixture
async def surges(cluster):
    async with following_surges(cluster) as surges:
        yield surges


async def test_killed_at_each_step_it_ends_with_exactly_the_desired_replicas_all_owned(cluster, surges, api_proxy):
    # A move makes four writes. Evenkeel dies before each, or after it and before the reply.
    first_half = {"unwritten": LEDGER, "written": POD_PATCH, "released": {**POD_PATCH, "reply": True}}
    second_half = {"ready": EVICTION, "evicted": {**EVICTION, "reply": True}, "unclosed": LEDGER}
    steps = first_half | second_half
    await surges.strand(*map(surging, steps))
    evenkeel = await cluster.rebalance(kubeconfig=api_proxy.kubeconfig, lease_duration="1s")
    await cluster.passes(1)

    for app, step in steps.items():
        if app in second_half:
            await surges.open(app)
        hold = api_proxy.hold(**step)
        if app in second_half:
            surges.let_start(app)
        else:
            await offer(cluster, app)
        await until(lambda hold=hold: hold.hits, f"the step {app}")
        evenkeel.kill()
        await until(lambda: not api_proxy.watches, "the proxy to notice")
        hold.lift()
        await evenkeel.start()
        await surges.whole(app, [f"s-{app}"])
        await cluster.quiet()
        assert (len(cluster.recorder.evicted(app)), surges.fewest_endpoints(app)) == (1, 1), app
    assert cluster.recorder.deletions == []


async def test_killed_while_undoing_it_still_puts_the_pod_back(cluster, surges, api_proxy):
    await surges.strand(surging("web"))
    evenkeel = await cluster.rebalance(kubeconfig=api_proxy.kubeconfig, move_timeout="1s")
    release = api_proxy.hold(**POD_PATCH, times=1)
    cluster.kubelet.delay("web", ready=NEVER)
    await offer(cluster, "web")
    await until(lambda: release.hits)
    restoration = api_proxy.hold(**POD_PATCH)
    release.lift()

    await until(lambda: restoration.hits, "the move to be given up")
    evenkeel.kill()
    await until(lambda: not api_proxy.watches, "the proxy to notice")
    restoration.lift()
    assert any(map(is_released, await cluster.pods("web")))
    await evenkeel.start()
    await surges.whole("web", ["d-web"])
    assert surges.fewest_endpoints("web") == 1


@pytest.mark.parametrize("evenkeel_is", ["up", "down"])
async def test_a_deployment_changed_in_mid_surge_keeps_its_capacity_and_no_orphan(cluster, surges, evenkeel_is):
    sizes = {"up": 1, "down": 3, "zero": 1, "guarded": 1, "rolled": 1, "forgetful": 1, "deleted": 1, "recreated": 1}
    workloads = {app: surging(app, size) for app, size in sizes.items()}
    workloads["forgetful"]["spec"]["revisionHistoryLimit"] = 0  # Its old ReplicaSet goes when the rollout ends.
    await cluster.add(disruption_budget("guarded", minAvailable=1))
    await surges.strand(*workloads.values())
    evenkeel = await cluster.rebalance(max_moves=len(sizes))
    await surges.open(*sizes)
    if evenkeel_is == "down":
        evenkeel.kill()

    wanted = {"up": 3, "down": 2, "zero": 0, "guarded": 0}
    for app, size in wanted.items():
        await cluster.scale(app, size)
    await cluster.roll("rolled", wait=False)
    await cluster.roll("forgetful", wait=False)
    recreate = {
        "strategy": {"type": "Recreate", "rollingUpdate": None},
        "template": {"metadata": {"labels": {"v": "2"}}},
    }
    await cluster.api.patch("deployments", "recreated", {"spec": recreate})
    await cluster.api.delete("deployments", "deleted")
    await surges.whole("deleted", [])  # The garbage collector's work, with or without us.
    if evenkeel_is == "down":
        surges.let_start("forgetful")
        await cluster.roll("forgetful")
        await evenkeel.start()
    await surges.whole("zero", [])
    await surges.whole("guarded", [])
    await until(lambda: all("v" in pod["metadata"]["labels"] for pod in surges.pods("recreated")), "the old copy to go")
    await cluster.passes()
    surges.let_start(*sizes)

    def is_whole(app, size):
        pods = surges.pods(app)
        return len(pods) == size and all(is_owned(pod) and is_ready(pod) for pod in pods)

    wanted |= {"rolled": 1, "forgetful": 1}
    await until(lambda: all(is_whole(*entry) for entry in wanted.items()), "the desired replicas, all owned")
    await cluster.quiet()
    for app, size in wanted.items():
        assert is_whole(app, size), app
        assert surges.fewest_endpoints(app) >= min(size, sizes[app]), app


@pytest.mark.parametrize("settings", [{"rebalance": "off"}, {"rebalance": "dry-run"}, {"surge": "off"}], ids=str)
async def test_turning_it_off_undoes_an_open_move(cluster, surges, settings):
    await surges.strand(surging("web"))
    evenkeel = await cluster.rebalance()
    await surges.open("web")

    assert await evenkeel.stop() == 0
    await cluster.rebalance(**settings)
    await surges.whole("web", ["d-web"])
    assert surges.fewest_endpoints("web") == 1
    assert cluster.recorder.evictions == []


async def test_a_new_leader_finishes_the_move(cluster, surges):
    await surges.strand(surging("web"))
    first = await cluster.rebalance(lease_duration="1s")
    await surges.open("web")
    second = await cluster.rebalance(lease_duration="1s", port=free_port())

    first.kill()
    surges.let_start("web")
    await surges.whole("web", ["s-web"])
    await cluster.settles("web", {"s-web": 1}, evictions=1)
    assert surges.fewest_endpoints("web") == 1
    assert await second.metric("moves_total", outcome="landed") == 1


async def test_the_old_pod_stays_if_the_replacement_stopped_being_ready_unseen(cluster, surges, api_proxy):
    await surges.strand(surging("web"))
    await cluster.rebalance(kubeconfig=api_proxy.kubeconfig)
    await surges.open("web")
    (new,) = [pod for pod in surges.pods("web") if node_of(pod) == "s-web"]

    last_look = api_proxy.hold("/deployments/web$")
    await cluster.kubelet.set_ready(new, True)
    await until(lambda: last_look.hits, "the check before the eviction")
    api_proxy.hang_watches("pods")
    await cluster.kubelet.set_ready(new, False)
    last_look.lift()
    await cluster.passes()
    assert cluster.recorder.evictions == []

    api_proxy.cut_watches("pods")
    await surges.whole("web", ["d-web"])
    assert cluster.recorder.evictions == []
    assert surges.fewest_endpoints("web") == 1


async def test_an_open_move_is_undone_when_the_ledger_cannot_be_read(cluster, surges):
    await surges.strand(surging("web"))
    evenkeel = await cluster.rebalance()
    await surges.open("web")

    evenkeel.kill()
    await cluster.api.patch("configmaps", "evenkeel-state", {"data": {"format": "2"}})
    await evenkeel.start()
    await surges.whole("web", ["d-web"])
    assert surges.fewest_endpoints("web") == 1
