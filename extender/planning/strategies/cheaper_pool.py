"""Moves pods into the cheap room that is left: from the dearest pool first, and in it from the emptiest node."""

from extender.planning.equivalent import seniority
from extender.planning.search import Proposals, Search
from extender.planning.verdicts import Command, Motive, Move
from extender.planning.workload import workload_pods


def propose(search: Search) -> Proposals:
    search.claim(lambda move: move.motive is Motive.POOL)
    # A workload that has just been mended keeps its turn in the order in which nodes are emptied.
    cluster, chosen = search.cluster, set(search.claimed)
    names: set[str] = set()
    for uid in chosen:
        names.update(cluster.owners[uid].by_node)
        yield None
    order, cheapest = [], min((group.pool for group in cluster.nodes.groups()), default=0)
    for name in names & cluster.nodes.names:
        info = cluster.node_infos[name]
        if info.group.pool > cheapest or info.group.virtual or info.group.accelerated:
            pods = workload_pods(info)
            order.append((-info.group.pool, sum(pod.shape.spec.requests.cpu for pod in pods), len(pods), name))
        yield None
    for *_, name in sorted(order):
        pods = [pod for pod in cluster.node_infos[name].pods if pod.shape.owner and pod.shape.owner.uid in chosen]
        for pod in sorted(pods, key=lambda pod: (-pod.shape.spec.requests.cpu, seniority(pod))):
            verdict = None if pod.terminating else search.evaluator.verdict(pod, moves_only=True)
            if isinstance(verdict, Move) and verdict.motive is not Motive.SPREAD:
                yield Command("cheaper-pool", (verdict,))
            else:
                yield None
