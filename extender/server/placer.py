"""What each verb answers. It names one winner and counts the pod there at once, so that a burst spreads exactly."""

from collections.abc import Mapping

from extender.model.pods import Pod
from extender.policy.ranking import Ranking, among
from extender.policy.scope import left_alone
from extender.server.wire import Victims
from extender.settings import Settings
from extender.state.store import Store


class Placer:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._cluster, self._assumptions = store.cluster, store.assumptions
        self._settings = settings

    def minds(self, pod: Pod) -> bool:
        return left_alone(pod.shape, self._settings.exclude_namespaces) is None

    def has_seen(self, pod: Pod) -> bool:
        """If so, the watch has also shown all that happened to pods before this one was created."""
        return self._assumptions.watched(pod.uid) is not None

    def filter(self, pod: Pod, names: list[str], now: float) -> tuple[list[str], dict[str, str]]:
        """The nodes that pass, and why the cap refuses the ones that it does."""
        self._assumptions.drop(pod.uid)
        refused: dict[str, str] = {}
        if pod.shape.rules.cap and (full := self._ranking(pod).at_cap()):
            why = f"node(s) already run {pod.shape.rules.cap} replica(s) of this workload (evenkeel/max-per-node)"
            refused = dict.fromkeys(full.intersection(names), why)
            names = [name for name in names if name not in refused]
        if len(names) == 1:  # The scheduler will not call prioritize.
            self._assumptions.assume(pod, names[0], now, by_filter=True)
        # A pod that has failed before gets every node, because whatever refused our winner may do so again.
        elif self._settings.shortlist and not pod.refused_before and not self._assumptions.tried(pod.uid):
            offered = set(names)
            if winner := self._choose(pod, offered):
                self._assumptions.assume(pod, winner, now, by_filter=True)
                names = [winner, *(offered - self._cluster.nodes.names)]
        return names, refused

    def prioritize(self, pod: Pod, names: list[str], now: float) -> str | None:
        """The winner, if we know any of the nodes."""
        offered = set(names)
        assumption = self._assumptions.open.get(pod.uid)
        if assumption and assumption.by_filter and assumption.node in offered:
            winner: str | None = assumption.node  # The same scheduling cycle, not a retry.
        else:
            self._assumptions.drop(pod.uid)
            winner = self._choose(pod, offered)
        if winner:
            self._assumptions.assume(pod, winner, now)
        return winner

    def preempt(self, pod: Pod, victims: Mapping[str, Victims]) -> Mapping[str, Victims]:
        """Drops the nodes that the cap would refuse even with their victims gone."""
        self._assumptions.drop(pod.uid)
        owner, cap = pod.shape.owner, pod.shape.rules.cap
        if owner is None or not cap:
            return victims
        ranking = self._ranking(pod)

        def replicas_left(node: str) -> int:
            doomed = filter(None, map(self._cluster.pods.get, set(victims[node].uids)))
            return ranking.on_node(node) - sum(v.shape.owner == owner and not v.terminating for v in doomed)

        return {node: entry for node, entry in victims.items() if replicas_left(node) < cap}

    def _choose(self, pod: Pod, offered: set[str]) -> str | None:
        ranking = self._ranking(pod)
        if ranking.cap:
            offered = offered - ranking.at_cap() or offered
        tried = self._assumptions.tried(pod.uid)
        if host := ranking.best(among(offered.difference(tried) if tried else offered)):
            return host.node.name
        return next((name for name in tried if name in offered), None)  # All have been tried, so go round again.

    def _ranking(self, pod: Pod) -> Ranking:
        return Ranking(self._cluster, self._settings.policy, pod)
