"""Compares what a move relies on with the API server's word. A watch can be behind for a while and not know it."""

import asyncio
from collections.abc import AsyncIterator, Iterable

from extender.controller.api import Api
from extender.model import kinds
from extender.model.fields import BadObject, Json
from extender.model.nodes import parse_node
from extender.model.pods import UNFINISHED, Pod, parse_pod
from extender.model.workloads import parse_controller
from extender.planning.state import InFlightMove
from extender.planning.verdicts import Move
from extender.planning.workload import Workload
from extender.state.cluster import Cluster


class CacheBehind(Exception):
    """The cache differs from the API server. The event that mends it will wake us."""


async def confirm_move(api: Api, cluster: Cluster, move: Move, workload: Workload) -> Json:
    """Returns the pod as the API server has it. The replicas come last, so that they are the freshest."""
    try:
        for name in (move.pod.node, move.target):
            raw = await api.get(kinds.NODE, "", name)
            if raw is None or parse_node(raw) != cluster.node_infos[name].node:
                raise CacheBehind(f"the node {name}")
        # Version 0 is served from the API server's own index by node, where etcd would have to read every pod.
        query = {"fieldSelector": f"spec.nodeName={move.target},{UNFINISHED}", "resourceVersion": "0"}
        async for pod in _parsed(await api.pods("", query)):
            known = cluster.pods.get(pod.uid)
            if known is None or known.node != pod.node or known.shape.spec.requests != pod.shape.spec.requests:
                raise CacheBehind(f"the pod {pod.key}")
        return (await confirm_replicas(api, cluster, workload))[move.pod.uid]
    except BadObject as error:
        raise CacheBehind(f"an object that we cannot read ({error})") from None


async def confirm_replicas(api: Api, cluster: Cluster, workload: Workload) -> dict[str, Json]:
    """Returns the controller's live pods by UID."""
    own = workload.controller
    if own is None:
        raise CacheBehind(f"the {workload.owner.kind} {workload.owner.name}")
    for controller in filter(None, (workload.parent, own)):
        raw = await api.get(kinds.CONTROLLERS[controller.kind], controller.namespace, controller.name)
        if raw is None or parse_controller(controller.kind, raw) != controller:
            raise CacheBehind(f"the {controller.kind} {controller.name}")
    listed = await api.pods(own.namespace, {"labelSelector": str(own.selector), "fieldSelector": UNFINISHED})
    live = {pod.uid: pod async for pod in _parsed(listed) if pod.shape.owner == workload.owner and not pod.terminating}
    if live != {pod.uid: pod for pod in cluster.replicas_of(own.uid)}:
        raise CacheBehind(f"the pods of {own.name}")
    return {raw["metadata"]["uid"]: raw for raw in listed if raw["metadata"]["uid"] in live}


async def _parsed(listed: Iterable[Json]) -> AsyncIterator[Pod]:
    for pod in filter(None, map(parse_pod, listed)):
        yield pod
        await asyncio.sleep(0)  # A workload can have thousands.


def is_untouched(raw: Json, flight: InFlightMove) -> bool:
    meta = raw["metadata"]
    owned = any(ref.get("uid") == flight.owner_uid for ref in meta.get("ownerReferences") or ())
    return meta["uid"] == flight.pod_uid and owned and not meta.get("deletionTimestamp")
