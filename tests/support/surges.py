"""Follows surge moves from the outside: by every event of the pods and of their real EndpointSlices."""

import asyncio
from collections import defaultdict
from contextlib import asynccontextmanager

from extender.sandbox import objects, until
from extender.sandbox.kubelet import NEVER
from extender.sandbox.mirror import Mirror
from extender.sandbox.objects import app_of, is_live, is_ready, name_of, node_of
from tests.support.lanes import in_lane, offer, strand

RECORD = "evenkeel/surge"
SYNC_OPTIONS = "argocd.argoproj.io/sync-options"


def surging(app, replicas=1, *, annotations=(), **options):
    return in_lane(app, replicas, annotations={"evenkeel/rebalance": "surge", **dict(annotations)}, **options)


def annotations_of(pod):
    return pod["metadata"].get("annotations", {})


def is_released(pod):
    return RECORD in annotations_of(pod)


def is_owned(pod):
    meta = pod["metadata"]
    controllers = [ref["kind"] for ref in meta.get("ownerReferences", ()) if ref.get("controller")]
    return controllers == ["ReplicaSet"] and "pod-template-hash" in meta["labels"] and not is_released(pod)


class Surges:
    """`ever_released` names workloads; `unguarded` names the pods that a GitOps tool could have pruned."""

    def __init__(self, cluster):
        self.slices = Mirror(cluster.api, "endpointslices")
        self.ever_released = set()
        self.unguarded = set()
        self._cluster = cluster
        self._endpoints = defaultdict(list)
        self.slices.listeners.append(self._on_slice)
        cluster.kubelet.pods.listeners.append(self._on_pod)

    async def strand(self, *workloads):
        """As `lanes.strand`, behind a Service each, whose ready endpoints are counted from then on."""
        await self._cluster.add(*(objects.service(name_of(workload)) for workload in workloads))
        await strand(self._cluster, *workloads)
        for workload in workloads:
            await self.count_from(name_of(workload), workload["spec"]["replicas"])

    async def count_from(self, app, size):
        """Waits until the workload's Service has so many ready endpoints, and forgets the counts before that."""
        await until(lambda: self._endpoints[app][-1:] == [size], f"the endpoints of {app}")
        del self._endpoints[app][:-1]

    async def open(self, *apps):
        """Lets a surge of each workload get as far as a replacement that runs and is not Ready."""
        for app in apps:
            self._cluster.kubelet.delay(app, ready=NEVER)
        await offer(self._cluster, *apps)

        def is_open(app):
            pods = self.pods(app)
            starting = [pod for pod in pods if pod["status"]["phase"] == "Running" and not is_ready(pod)]
            return starting and any(map(is_released, pods))

        await until(lambda: all(map(is_open, apps)), f"an open surge of each of {apps}")

    def let_start(self, *apps):
        for app in apps:
            self._cluster.kubelet.delay(app, ready=0)

    def pods(self, app):
        return [pod for pod in self._cluster.kubelet.pods.objects.values() if app_of(pod) == app and is_live(pod)]

    async def whole(self, app, nodes):
        """Waits until the workload has exactly one pod for each of these nodes, all Ready and all owned."""

        def is_whole():
            pods = self.pods(app)
            return all(is_owned(pod) and is_ready(pod) for pod in pods) and sorted(map(node_of, pods)) == nodes

        await until(is_whole, f"{app} to be whole on {nodes}")

    def fewest_endpoints(self, app):
        return min(self._endpoints[app])

    def most_endpoints(self, app):
        return max(self._endpoints[app])

    def _on_slice(self, change, changed):
        app = _service_of(changed)
        slices = [found for found in self.slices.objects.values() if _service_of(found) == app]
        endpoints = [endpoint for found in slices for endpoint in found.get("endpoints") or ()]
        self._endpoints[app].append(sum(endpoint["conditions"]["ready"] for endpoint in endpoints))

    def _on_pod(self, change, pod):
        if is_released(pod):
            self.ever_released.add(app_of(pod))
        prunable = is_released(pod) and "Prune=false" not in annotations_of(pod).get(SYNC_OPTIONS, "").split(",")
        if prunable or not pod["metadata"].get("ownerReferences"):
            self.unguarded.add(name_of(pod))


@asynccontextmanager
async def following_surges(cluster):
    surges = Surges(cluster)
    task = asyncio.create_task(surges.slices.run())
    try:
        yield surges
    finally:
        task.cancel()
        await asyncio.wait([task])
    assert not surges.unguarded


def _service_of(endpoint_slice):
    return endpoint_slice["metadata"]["labels"]["kubernetes.io/service-name"]
