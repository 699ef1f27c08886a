"""Evicts the pods that never started on a suspect node. They serve nobody, so their workload need not be whole."""

from extender.planning.search import Proposals, Search
from extender.planning.verdicts import Command, Move
from extender.state.nodes import SUSPECT


def propose(search: Search) -> Proposals:
    cluster = search.cluster
    suspect_or_unhealthy = [name for group in cluster.nodes.groups() if group.health >= SUSPECT for name in group.names]
    for info in map(cluster.node_infos.__getitem__, sorted(suspect_or_unhealthy)):
        for pod in sorted(info.pods, key=lambda pod: pod.key) if info.suspicion else ():
            if pod.never_started and not pod.terminating:
                verdict = search.evaluator.rescue(pod)
                if isinstance(verdict, Move):
                    yield Command("rescue", (verdict,))
                else:
                    search.overruled[pod.uid] = verdict
                    yield None
