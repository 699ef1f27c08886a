"""The parts of a pod's spec that decide where it can and wants to run."""

from collections.abc import Mapping
from typing import NamedTuple

from extender.model import features, selectors
from extender.model.fields import EMPTY, Json, integer, shared, text
from extender.model.hardware import includes_accelerator
from extender.model.nodes import NodeAffinity, NodeTerm, Toleration, parse_node_term, parse_required
from extender.model.resources import Resources, is_sidecar, pod_requests, scored_requests
from extender.model.selectors import Requirement, Selector

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
DEFAULT_SCHEDULER = "default-scheduler"
SYSTEM_CRITICAL = 2_000_000_000
_GANG_LABELS = ("scheduling.x-k8s.io/pod-group", "kueue.x-k8s.io/pod-group-name")
_CRITICAL_CLASSES = ("system-cluster-critical", "system-node-critical")


class HostPort(NamedTuple):
    port: int
    protocol: str
    ip: str

    def clashes(self, other: "HostPort") -> bool:
        return self[:2] == other[:2] and (self.ip == other.ip or "0.0.0.0" in (self.ip, other.ip))


class PodTerm(NamedTuple):
    """A set of pods, and the node label whose values divide the cluster into domains."""

    selector: Selector
    topology_key: str
    namespaces: tuple[str, ...]
    namespace_selector: Selector | None = None


class Spread(NamedTuple):
    """A topology spread constraint."""

    term: PodTerm
    max_skew: int
    min_domains: int
    honors_affinity: bool
    honors_taints: bool


class Spec(NamedTuple):
    """The parts of a pod's spec that bear on where it can run."""

    requests: Resources = Resources()
    scored: Resources = Resources()  # The requests, with a default for each that a container lacks.
    scheduler: str = DEFAULT_SCHEDULER
    priority: int = 0
    gated: bool = False
    claims_devices: bool = False
    gang: bool = False
    responders: bool = False  # To evictions.
    features: frozenset[str] = frozenset()
    host_network: bool = False
    host_ports: tuple[HostPort, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    node_affinity: NodeAffinity = NodeAffinity()
    affinity: tuple[PodTerm, ...] = ()
    anti_affinity: tuple[PodTerm, ...] = ()
    hard_spread: tuple[Spread, ...] = ()
    node_preferences: tuple[tuple[int, NodeTerm], ...] = ()
    preferred_affinity: tuple[tuple[int, PodTerm], ...] = ()
    preferred_anti_affinity: tuple[tuple[int, PodTerm], ...] = ()
    soft_spread: tuple[Spread, ...] = ()

    @property
    def has_inter_pod_rules(self) -> bool:
        return bool(self.affinity or self.anti_affinity or self.hard_spread)

    @property
    def topology_terms(self) -> list[PodTerm]:
        """Every term about pods, required or not."""
        preferred = [term for _, term in self.preferred_affinity + self.preferred_anti_affinity]
        return [*self.affinity, *self.anti_affinity, *preferred, *(s.term for s in self.hard_spread + self.soft_spread)]

    @property
    def needs_accelerator(self) -> bool:
        return self.claims_devices or (bool(self.requests.other) and includes_accelerator(self.requests))


def parse_spec(spec: Json, status: Json, namespace: str, labels: Mapping[str, str]) -> Spec:
    affinity = spec.get("affinity") or EMPTY
    to_nodes, to_pods, from_pods = (
        affinity.get(k) or EMPTY for k in ("nodeAffinity", "podAffinity", "podAntiAffinity")
    )
    spreads = spec.get("topologySpreadConstraints") or ()

    def required(side: Json) -> tuple[PodTerm, ...]:
        return tuple(_pod_term(term, namespace, labels) for term in side.get(_REQUIRED) or ())

    def preferred(side: Json) -> tuple[tuple[int, PodTerm], ...]:
        preferences = side.get(_PREFERRED) or ()
        return tuple(
            (_weight(preference), _pod_term(preference["podAffinityTerm"], namespace, labels))
            for preference in preferences
        )

    def spread(*, soft: bool) -> tuple[Spread, ...]:
        chosen = [raw for raw in spreads if (raw.get("whenUnsatisfiable") == "ScheduleAnyway") == soft]
        return tuple(_spread(raw, namespace, labels) for raw in chosen)

    critical = spec.get("priorityClassName") in _CRITICAL_CLASSES
    node_affinity = NodeAffinity(
        selectors.from_labels(spec.get("nodeSelector")), parse_required(to_nodes.get(_REQUIRED))
    )
    requests = shared(pod_requests(spec, status))
    parsed = Spec(
        requests=requests,
        scored=shared(scored_requests(spec, status, requests)),
        scheduler=text(spec.get("schedulerName")) or DEFAULT_SCHEDULER,
        priority=integer(spec.get("priority"), SYSTEM_CRITICAL if critical else 0),
        gated=bool(spec.get("schedulingGates")),
        claims_devices=bool(spec.get("resourceClaims")),
        gang=bool(spec.get("schedulingGroup") or spec.get("workloadRef")) or any(map(labels.get, _GANG_LABELS)),
        responders=bool(spec.get("evictionResponders")),
        features=shared(features.inferred(spec)),
        host_network=bool(spec.get("hostNetwork")),
        host_ports=_host_ports(spec),
        tolerations=shared(tuple(map(_toleration, spec.get("tolerations") or ()))),
        node_affinity=shared(node_affinity),
        affinity=required(to_pods),
        anti_affinity=required(from_pods),
        hard_spread=spread(soft=False),
        node_preferences=tuple((_weight(w), parse_node_term(w["preference"])) for w in to_nodes.get(_PREFERRED) or ()),
        preferred_affinity=preferred(to_pods),
        preferred_anti_affinity=preferred(from_pods),
        soft_spread=spread(soft=True),
    )
    return shared(parsed)


def _weight(preference: Json) -> int:
    return max(0, integer(preference.get("weight")))


def _toleration(raw: Json) -> Toleration:
    return Toleration(text(raw.get("key")), text(raw.get("operator")), text(raw.get("value")), text(raw.get("effect")))


def _host_ports(spec: Json) -> tuple[HostPort, ...]:
    running = [*(spec.get("containers") or ()), *filter(is_sidecar, spec.get("initContainers") or ())]
    return tuple(
        HostPort(integer(number), text(port.get("protocol")) or "TCP", text(port.get("hostIP")) or "0.0.0.0")
        for container in running
        for port in container.get("ports") or ()
        if (number := port.get("hostPort") or (spec.get("hostNetwork") and port.get("containerPort")))
    )


def _selector(raw: Json, labels: Mapping[str, str]) -> Selector:
    """The label selector, narrowed by the pod's own values for `matchLabelKeys` and `mismatchLabelKeys`."""
    selector = selectors.from_api(raw.get("labelSelector"))
    own = [
        Requirement(key, operator, (labels[key],))
        for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn"))
        for key in raw.get(field) or ()
        if key in labels
    ]
    return Selector.of([*selector.requirements, *own]) if own else selector


def _pod_term(raw: Json, namespace: str, labels: Mapping[str, str]) -> PodTerm:
    namespaces = tuple(sorted(set(map(text, raw.get("namespaces") or ()))))
    by_label = None if raw.get("namespaceSelector") is None else selectors.from_api(raw["namespaceSelector"])
    if not namespaces and by_label is None:
        namespaces = (namespace,)
    return shared(PodTerm(_selector(raw, labels), text(raw.get("topologyKey")), namespaces, by_label))


def _spread(raw: Json, namespace: str, labels: Mapping[str, str]) -> Spread:
    return Spread(
        term=PodTerm(_selector(raw, labels), text(raw.get("topologyKey")), (namespace,)),
        max_skew=integer(raw.get("maxSkew"), 1),
        min_domains=integer(raw.get("minDomains"), 1),
        honors_affinity=raw.get("nodeAffinityPolicy") != "Ignore",
        honors_taints=raw.get("nodeTaintsPolicy") == "Honor",
    )
