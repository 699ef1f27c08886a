"""The hard rules that other pods impose: required affinity and anti-affinity, and `DoNotSchedule` spread."""

from collections.abc import Iterable

from extender.model import kinds
from extender.model.nodes import Node
from extender.model.pods import Pod
from extender.model.spec import PodTerm
from extender.policy.topology import Domains, domains_of, pods_matching, within_skew
from extender.state.catalog import Catalog
from extender.state.cluster import NAMESPACE_NAME, Cluster

Rule = tuple[Domains, str]  # Where the pod may go, and why not elsewhere.


class Neighbours:
    """For the replacement of `pod`. The scheduler's affinity rules count terminating pods; its spread rules do not.

    `lasting` holds once the old pod and every terminating pod have gone. `passing` adds what terminating pods forbid,
    and `own` what the old pod itself forbids until it has gone.
    """

    def __init__(self, cluster: Cluster, catalog: Catalog, pod: Pod, *, surge: bool) -> None:
        self.lasting: list[Rule] = []
        self.passing: list[Rule] = []
        self.own: list[Rule] = []
        self.unknown: str | None = None
        self._cluster, self._catalog, self._pod = cluster, catalog, pod
        self._dependants: list[tuple[Pod, PodTerm]] = []
        shape, spec = pod.shape, pod.shape.spec

        for term in spec.anti_affinity:
            self._keep_away(term, pods_matching(cluster, term, ""), "breaks the pod's required anti-affinity", surge)
        for other, term in cluster.terms_about(shape):
            if not (self._blind(term) or cluster.covers(term, shape.namespace)):
                continue
            if term in other.spec.anti_affinity:
                self._keep_away(term, cluster.pods_shaped(other), "breaks another pod's required anti-affinity", surge)
            if term in other.spec.affinity:
                self._dependants += [(p, term) for p in cluster.pods_shaped(other) if p.uid != pod.uid]
        if spec.affinity:
            self._keep_beside(spec.affinity)
        for spread in spec.hard_spread:
            # A surge leaves the old pod running, and counted unless the constraint goes by the label that it loses.
            counts_old = surge and not spread.term.selector.names("pod-template-hash")
            matching = pods_matching(cluster, spread.term, "" if counts_old else pod.uid)
            domains = within_skew(cluster, shape, spread, spec.hard_spread, (p for p in matching if not p.terminating))
            self.lasting.append((domains, f"breaks the pod's topology spread constraint on {domains.key}"))
        if any(map(self._blind, spec.affinity + spec.anti_affinity)):
            self.unknown = "its pod affinity selects namespaces by label, and we cannot see namespaces"

    def stranded_by(self, source: Node, target: Node) -> Pod | None:
        """A pod whose required affinity only this pod satisfies, and would no longer."""
        for dependant, term in self._dependants:
            key = term.topology_key
            domain = source.labels.get(key)
            if domain == target.labels.get(key) or domain not in domains_of(self._cluster, key, [dependant]):
                continue
            others = (p for p in pods_matching(self._cluster, term, self._pod.uid) if not p.terminating)
            if not dependant.terminating and domain not in domains_of(self._cluster, key, others):
                return dependant
        return None

    def _keep_away(self, term: PodTerm, others: Iterable[Pod], why: str, surge: bool) -> None:
        lasting, passing, own = list[Pod](), list[Pod](), list[Pod]()
        for other in others:
            itself = other.uid == self._pod.uid and not surge
            (own if itself else passing if other.terminating else lasting).append(other)
        for rules, pods in ((self.lasting, lasting), (self.passing, passing), (self.own, own)):
            if pods:
                key = term.topology_key
                rules.append((Domains(key, domains_of(self._cluster, key, pods), inside=False), why))

    def _keep_beside(self, terms: tuple[PodTerm, ...]) -> None:
        """One pod has to match every term. The first pod of a group that attracts itself may go anywhere."""
        cluster, why = self._cluster, "does not meet the pod's required pod affinity"
        matching = [p for p in pods_matching(cluster, terms[0], "") if all(cluster.selects(t, p.shape) for t in terms)]
        staying = [p for p in matching if not p.terminating and p.uid != self._pod.uid]
        first = not staying and all(cluster.selects(term, self._pod.shape) for term in terms)
        for key in {term.topology_key for term in terms}:
            if first and not matching:
                self.lasting.append((Domains(key, set(), inside=False, needs_label=True), why))
            else:
                self.lasting.append((Domains(key, domains_of(cluster, key, matching if first else staying), True), why))

    def _blind(self, term: PodTerm) -> bool:
        selector = term.namespace_selector
        by_label = selector is not None and any(r.key != NAMESPACE_NAME for r in selector.requirements)
        return by_label and kinds.NAMESPACE not in self._catalog.known


def broken(rules: list[Rule], node: Node) -> str | None:
    for domains, why in rules:
        if not domains.admits(node.labels.get(domains.key)):
            return why
    return None
