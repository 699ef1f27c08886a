"""Notices the misconfigurations that fail silently, and names them in the log, the metrics and the status page."""

import logging
from time import monotonic, time

from extender import metrics
from extender.model.pods import Pod
from extender.once import Once
from extender.scheduler_config import WEIGHT
from extender.server.wire import ExtenderArgs
from extender.settings import Settings
from extender.state.store import Store

log = logging.getLogger(__name__)

CHECKS = ("empty-pool", "never-called", "full-nodes", "overruled", "sampled", "opt-in")
_CALL_EXPECTED_WITHIN = 300.0
_SMALLEST_SAMPLE = 100  # The scheduler never samples fewer nodes than this.
_ANNOTATIONS_KEPT = 100


class Diagnosis:
    """What the scheduler's calls and the cache show of how Evenkeel is set up."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self.last_call = 0.0  # Seconds since the epoch.
        self.findings: dict[str, str] = {}
        self.bad_annotations: dict[str, None] = {}  # The latest, oldest first.
        self.bad_namespaces: list[str] = []  # What is wrong on Namespaces now.
        self._store, self._settings = store, settings
        self._started = monotonic()
        self._full_nodes = False
        self._previous: tuple[Pod, int, list[str]] | None = None
        self._rotations = 0
        self._told = Once()

    def heard(self, args: ExtenderArgs) -> None:
        self.last_call = time()
        self._full_nodes = args.nodes is not None
        if args.pod:
            self._watch_for_sampling(args.pod, args.names)
            for problem in args.pod.shape.rules.problems:
                owner = args.pod.shape.owner
                self._report(
                    f"{args.pod.shape.namespace}/{owner.name if owner else args.pod.name}"[:320] + f": {problem}"
                )

    def review(self, *, synced: bool) -> None:
        found = {
            "empty-pool": self._empty_pools() if synced else None,
            "never-called": None
            if self.last_call
            else "the scheduler has never called. That is normal beside a standby scheduler, or until a pod is created;"
            " otherwise compare its configuration with `evenkeel scheduler-config`, and check the pods' schedulerName",
            "full-nodes": "the scheduler sends full Node objects, which is slow and from 1.33 breaks its own scoring;"
            " set nodeCacheCapable: true"
            if self._full_nodes
            else None,
            "overruled": self._overruled(),
            "sampled": "the scheduler shows us only a sample of the nodes; set percentageOfNodesToScore: 100"
            if self._rotations >= 3
            else None,
            "opt-in": self._failing_opt_in(),
        }
        self._review_namespaces()
        self.findings = {check: message for check, message in found.items() if message}
        now = monotonic()
        for check in CHECKS:
            message = self.findings.get(check, "")
            metrics.MISCONFIGURATION.labels(check).set(bool(message))
            if message and self._told.is_news(message, now):
                early = check == "never-called" and now - self._started < _CALL_EXPECTED_WITHIN
                log.log(logging.INFO if early else logging.WARNING, message, extra={"check": check})
        self._told.forget_before(now)

    def _empty_pools(self) -> str | None:
        nodes = self._store.cluster.nodes
        return self._settings.empty_pools(group.pool for group in nodes.groups()) if nodes.node_infos else None

    def _review_namespaces(self) -> None:
        namespaces, told = self._store.cluster.namespaces, set(self.bad_namespaces)
        self.bad_namespaces = [f"the Namespace {name}: {p}" for name, each in namespaces.items() for p in each.problems]
        for problem in self.bad_namespaces:
            if problem not in told:
                metrics.BAD_ANNOTATIONS.inc()
                log.warning(f"bad annotation on {problem}")

    def _failing_opt_in(self) -> str | None:
        settings = self._settings
        failure = self._store.catalog.admissions.failure(time(), settings.never_opted_in)
        if not (failure and settings.namespace_opt_in):
            return None
        hint = "the webhook's certificate, and that the API server can reach its port"
        return f"{failure}; check {hint if settings.webhook_listen else 'the admission policy evenkeel-opt-in'}"

    def _overruled(self) -> str | None:
        recent = self._store.assumptions.overruled
        if len(recent) < 5 or sum(recent) < len(recent) / 4:
            return None
        return f"the scheduler often overrules our winner, so the extender's weight is too low; set weight: {WEIGHT}"

    def _watch_for_sampling(self, pod: Pod, names: list[str]) -> None:
        """A sample keeps its size while its members rotate. The full list for equal pods changes only with its size."""
        if self._previous:
            before, size, probes = self._previous
            if before.uid == pod.uid:
                return
            if len(names) > size or len(names) >= len(self._store.cluster.node_infos):
                self._rotations = 0
            elif len(names) == size and self._rotations < 3 and before.shape.spec == pod.shape.spec:
                self._rotations += any(name not in names for name in probes)
        if len(names) >= _SMALLEST_SAMPLE:
            self._previous = pod, len(names), names[:: len(names) // 3]

    def _report(self, problem: str) -> None:
        if problem not in self.bad_annotations:
            self.bad_annotations[problem] = None
            metrics.BAD_ANNOTATIONS.inc()
            log.warning(f"bad annotation on {problem}")
            if len(self.bad_annotations) > _ANNOTATIONS_KEPT:
                del self.bad_annotations[next(iter(self.bad_annotations))]
