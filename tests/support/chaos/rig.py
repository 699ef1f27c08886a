"""Two replicas of Evenkeel behind a faulty proxy, and the rounds that they are put through.

A round sets four workloads moving to the cheap pool and starts a burst. Then come the faults, with a second burst
that has to be scheduled while they last. Once they are lifted, everything has to end up right and stand still.
"""

import asyncio
import random
from contextlib import AsyncExitStack, asynccontextmanager

from extender.sandbox import objects, until
from extender.sandbox.objects import app_of, deployment, is_live, is_ready, node, node_of, stateful_set
from extender.sandbox.processes import free_port
from tests.support import open_cache, rights
from tests.support.chaos.auditor import Auditor
from tests.support.chaos.proxy import ChaosProxy
from tests.support.surges import is_released

ACCOUNT = "evenkeel"
CHEAP_NODES = ("s1", "s2", "s3")
_MAX_MOVES = 2
_BURST = 4
_PATIENCE = 60
_OPEN_TO = "open-to"  # A node admits the workloads of the rounds up to the number in this label.


class Rig:
    """`replicas[0]` leads at first, and `replicas[1]` is the one that the scheduler calls."""

    def __init__(self, cluster, proxy, seed):
        self.cluster, self.proxy = cluster, proxy
        self.random = random.Random(seed)
        self.auditor = Auditor(cluster.kubelet.pods, proxy, _MAX_MOVES)
        self.token_file = cluster.plane.folder / "rotating-token"
        self.replicas = []
        self.round = 0
        self.pauses = 0  # Times that all moves were paused for too many misses.

    @classmethod
    @asynccontextmanager
    async def start(cls, cluster, seed):
        async with ChaosProxy(cluster.plane, seed) as proxy:
            rig = cls(cluster, proxy, seed)
            await rig._set_up()
            yield rig

    def cheap_node(self, name):
        return node(name, 4, cheap=True, zone=self.random.choice("abc"), labels={_OPEN_TO: str(self.round)})

    async def leader(self):
        """The replica that the Lease names, if any."""
        lease = await self.cluster.api.get("leases", "evenkeel-rebalancer")
        holder = lease["spec"].get("holderIdentity", "")
        return next((each for each in self.replicas if holder.endswith(each.env["EVENKEEL_LISTEN"])), None)

    async def play(self, *faults, seconds=None):
        """One round. The faults last for `seconds`, or else until each has been felt."""
        self.round += 1
        self.proxy.requests.clear()
        await self._set_moving()
        await self._create(self._workload("early", _BURST))
        async with AsyncExitStack() as stack:
            signs = [await stack.enter_async_context(fault(self)) for fault in faults]
            await self._create(self._workload("late", _BURST))
            await until(self._bursts_are_bound, "the bursts to be scheduled during the fault", timeout=_PATIENCE)
            if seconds is None:
                for sign in filter(None, signs):
                    await until(sign, timeout=_PATIENCE)
            else:
                await asyncio.sleep(seconds)
        await self._verify()
        await self._clear()

    async def _set_up(self):
        cluster = self.cluster
        on_demand = [node(name, 16, zone="a", labels={_OPEN_TO: str(10**9)}) for name in ("d1", "d2")]
        await cluster.add(*on_demand, *map(self.cheap_node, CHEAP_NODES))
        self.token_file.write_text(await cluster.account(ACCOUNT, rights.rules()))
        options = {
            "kubeconfig": cluster.plane.write_kubeconfig(token_file=self.token_file, server=self.proxy.url),
            "command": open_cache.command(cluster),
            "max_moves": _MAX_MOVES,
            "lease_duration": "2s",
            "watch_timeout": "2s",
            "backoff": "200ms",
        }
        self.replicas.append(await cluster.rebalance(**options, port=free_port()))
        await cluster.passes(1)
        self.replicas.append(await cluster.rebalance(**options))

    def _workload(self, stem, replicas, build=deployment, rebalance="on"):
        admitted = {"matchExpressions": [{"key": _OPEN_TO, "operator": "Gt", "values": [str(self.round - 1)]}]}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [admitted]}}
        options = {"affinity": {"nodeAffinity": required}, "annotations": {"evenkeel/rebalance": rebalance}}
        return build(f"{stem}-{self.round}", replicas, cpu="250m", **options)

    async def _create(self, *workloads):
        self.auditor.sizes |= {objects.name_of(workload): workload["spec"]["replicas"] for workload in workloads}
        await self.cluster.add(*workloads)

    async def _set_moving(self):
        cluster, moved = self.cluster, self.auditor.evictions.total()
        cluster.kubelet.delay("*", ready=0, stop=0)
        await cluster.add(objects.disruption_budget(f"api-{self.round}", maxUnavailable=1))
        await self._create(
            self._workload("web", 3),
            self._workload("api", 2),
            self._workload("solo", 1, rebalance="surge"),
            self._workload("db", 2, stateful_set),
        )
        await until(self._is_whole, "the workloads to start", timeout=_PATIENCE)
        await self._lift_pause()
        cluster.kubelet.delay("*", ready=0.15, stop=0.05)
        opening = {"metadata": {"labels": {_OPEN_TO: str(self.round)}}}
        await asyncio.gather(*(cluster.api.patch("nodes", name, opening) for name in CHEAP_NODES))
        await until(lambda: self.auditor.evictions.total() > moved, "the first move", interval=0.01)

    def _pods(self, *apps):
        pods = self.cluster.kubelet.pods.objects.values()
        return [pod for pod in pods if is_live(pod) and app_of(pod) in (apps or self.auditor.sizes)]

    def _bursts_are_bound(self):
        return sum(bool(node_of(pod)) for pod in self._pods(f"early-{self.round}", f"late-{self.round}")) >= 2 * _BURST

    def _is_whole(self):
        sized = all(len(self._pods(app)) == size for app, size in self.auditor.sizes.items())
        return sized and all(is_ready(pod) and not is_released(pod) for pod in self._pods())

    async def _is_done(self):
        """Every pod is on the cheap pool, but for those that a guard against eviction loops holds back."""
        leader = await self.leader()
        if leader is None or not self._is_whole():
            return None
        value = (await leader.metrics()).value
        held = sum(value("evenkeel_blocked_pods", reason=reason) for reason in ("back-off", "move-limit"))
        paused = value("evenkeel_rebalancer_paused", reason="misses")
        away = sum(node_of(pod) not in CHEAP_NODES for pod in self._pods())
        working = value("evenkeel_rebalancer_leader") and value("evenkeel_rebalancer_paused") == paused
        return leader if working and not value("evenkeel_moves_in_flight") and (paused or away <= held) else None

    async def _verify(self):
        self.cluster.kubelet.delay("*", ready=0, stop=0)
        for replica in self.replicas:
            await replica.wait_ready()
        leader = await until(self._is_done, "every workload to be whole and on the cheap pool", timeout=_PATIENCE)
        await self.cluster.quiet(leader)
        await asyncio.gather(*(open_cache.cache_is_true(self.cluster, replica) for replica in self.replicas))
        assert not self.auditor.violations, self.auditor.violations
        crashes = [record for replica in self.replicas for record in replica.records() if "exception" in record]
        assert not crashes, crashes

    async def _lift_pause(self):
        """Faults cause misses, and enough of those stop all moves for an hour. Do what an operator would."""
        leader = await until(self.leader, "a leader")
        if await leader.metric("rebalancer_paused", reason="misses"):
            self.pauses += 1
            await self.cluster.api.delete("configmaps", "evenkeel-state")
            await leader.restart()

    async def _clear(self):
        api, apps = self.cluster.api, list(self.auditor.sizes)
        self.auditor.forget_workloads()
        await api.delete("poddisruptionbudgets", f"api-{self.round}")
        await asyncio.gather(*(api.delete("statefulsets" if "db-" in app else "deployments", app) for app in apps))
