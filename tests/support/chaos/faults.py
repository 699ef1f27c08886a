"""Each fault strikes on entry and is lifted on exit. It yields a check for whether Evenkeel has felt it, or None.

None of them waits for Evenkeel, so any of them can be in force together.
"""

import asyncio
from contextlib import asynccontextmanager, suppress

import aiohttp

from extender.sandbox import objects, until
from extender.sandbox.api import path_of
from tests.support import rights
from tests.support.chaos.rig import ACCOUNT, CHEAP_NODES

FAULTS = []
_LIST = {"fieldSelector", "limit"}  # The query of a list of all pods.


def fault(function):
    FAULTS.append(asynccontextmanager(function))
    return FAULTS[-1]


@fault
async def leader_is_frozen(rig):
    leader = await rig.leader() or rig.replicas[0]
    leader.freeze()
    yield _replaced(rig, leader)
    leader.thaw()


@fault
async def leader_is_killed(rig):
    leader = await rig.leader() or rig.replicas[0]
    leader.kill()
    yield _replaced(rig, leader)
    await leader.start(wait=False)


@fault
async def api_server_restarts(rig):
    await _restart_api_server(rig)
    yield None


@fault
async def etcd_is_compacted(rig):
    """The API server's own memory would bridge the gap, so it restarts too."""
    watches = rig.proxy.hold(watch=True)
    rig.proxy.cut_watches()
    await rig.cluster.api.delete("pods", f"db-{rig.round}-1")
    version = (await rig.cluster.api.request("GET", path_of("pods")))["metadata"]["resourceVersion"]
    async with aiohttp.ClientSession(rig.cluster.plane.etcd_url, raise_for_status=True) as etcd:
        await etcd.post("/v3/kv/compaction", json={"revision": version, "physical": True})
    await _restart_api_server(rig)
    watches.lift()
    before = len(rig.proxy.requests)

    def pods_are_listed_again():
        return any(seen.path == "/api/v1/pods" and set(seen.query) == _LIST for seen in rig.proxy.requests[before:])

    yield pods_are_listed_again


@fault
async def watch_hangs(rig):
    resource = rig.random.choice(["pods", "nodes", "replicasets"])
    watches = rig.proxy.hold(f"/{resource}$", watch=True)
    rig.proxy.hang_watches(resource)
    yield _stale(rig, resource)
    watches.lift()


@fault
async def watch_is_late(rig):
    resource = rig.random.choice(["pods", "nodes", None])
    rig.proxy.delay_watches(0.7, resource)
    yield None
    rig.proxy.delay_watches(0, resource)


@fault
async def token_rotates(rig):
    token = await rig.cluster.token(ACCOUNT)
    rig.token_file.write_text(token)

    def the_new_token_is_used():
        return rig.proxy.requests[-1].token == token

    yield the_new_token_is_used


@fault
async def requests_are_throttled(rig):
    path = rig.random.choice(["", "/pods", "/leases/|/configmaps/", "/eviction$|/nodes"])
    throttle = rig.proxy.fail(429, path, body="Too many requests", headers={"Retry-After": "1"})
    yield lambda: throttle.hits
    throttle.lift()


@fault
async def requests_fail(rig):
    rig.proxy.failing_share, before = rig.random.uniform(0.1, 0.3), rig.proxy.failed
    yield lambda: rig.proxy.failed >= before + 8
    rig.proxy.failing_share = 0


@fault
async def permission_is_withdrawn(rig):
    resource = rig.random.choice(["pods", "nodes", "deployments", "poddisruptionbudgets"])
    await rig.cluster.api.patch("clusterroles", ACCOUNT, {"rules": rights.rules(without=[resource])})
    yield _stale(rig, resource)
    await rig.cluster.api.patch("clusterroles", ACCOUNT, {"rules": rights.rules()})


@fault
async def scheduler_restarts(rig):
    await rig.cluster.plane.scheduler.restart()
    yield None


@fault
async def node_flaps(rig):
    kubelet, name = rig.cluster.kubelet, rig.random.choice(CHEAP_NODES[:2])
    await kubelet.kill_node(name, delete_pods=False)
    await kubelet.revive_node(name)
    await kubelet.kill_node(name, delete_pods=rig.random.random() < 0.5)
    yield None
    await kubelet.revive_node(name)


@fault
async def node_is_recreated(rig):
    name = CHEAP_NODES[2]
    await rig.cluster.kubelet.remove_node(name)
    await rig.cluster.add(rig.cheap_node(name))
    yield None


@fault
async def stateful_set_reuses_a_name(rig):
    await rig.cluster.api.delete("pods", f"db-{rig.round}-{rig.random.randrange(2)}", gracePeriodSeconds=0)
    yield None


@fault
async def another_scheduler_takes_the_room(rig):
    """Its pods ask for more than there is, so the kubelet refuses some of them, or of ours."""
    name = rig.random.choice(CHEAP_NODES)
    rivals = [objects.pod(f"rival-{n}", app="rival", cpu="250m", nodeName=name) for n in range(17)]
    await rig.cluster.add(*rivals)
    yield lambda: rig.cluster.kubelet.refused
    await asyncio.gather(*(rig.cluster.api.delete("pods", objects.name_of(p), gracePeriodSeconds=0) for p in rivals))


async def _restart_api_server(rig):
    await rig.cluster.plane.api_server.restart()

    async def answers():
        with suppress(aiohttp.ClientError):
            return await rig.cluster.api.list("nodes")

    await until(answers, "the API server")


def _replaced(rig, leader):
    async def the_other_replica_leads():
        return await rig.leader() not in (leader, None)

    return the_other_replica_leads


def _stale(rig, resource):
    async def the_cache_is_stale():
        return await rig.replicas[1].metric("cache_staleness_seconds", kind=resource)

    return the_cache_is_stale
