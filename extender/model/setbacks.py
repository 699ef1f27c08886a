"""What keeps a bound pod from running, as far as that may be its node's fault."""

from enum import Enum
from typing import NamedTuple

from extender.model.fields import EMPTY, Json, timestamp


class Symptom(Enum):
    """A way in which pods fail. Each value completes the sentence "its pods ..."."""

    NOT_STARTED = "do not start"  # Nothing in the pod's own spec could be the cause.
    NOT_MOUNTED = "do not start or cannot mount a volume"  # A missing Secret looks just like a runtime that hangs.
    WAITING = "do not become Ready"  # For an image, an init container or a probe, which may be its own.
    CRASHING = "crash"
    REJECTED = "are rejected by the kubelet"


class Setback(NamedTuple):
    """How a bound pod is failing, and since when."""

    symptom: Symptom
    since: float
    started: bool  # Whether any container has run.


_OWN_FAULTS = {"CreateContainerConfigError", "InvalidImageName", "ErrImageNeverPull", "OOMKilled"}
_OWN_REJECTIONS = ("SysctlForbidden", "AppArmor", "PodOS")
_REJECTIONS = ("OutOf", "UnexpectedAdmissionError", "TopologyAffinityError", "SMTAlignmentError", "NodeAffinity")
_CRASHES = {"CrashLoopBackOff", "RunContainerError", "CreateContainerError"}
_STARTING = {None, "ContainerCreating", "PodInitializing"}
_ALWAYS_MOUNTABLE = frozenset({"name", "emptyDir", "downwardAPI", "serviceAccountToken"})
_ROOT_CA = "kube-root-ca.crt"


def parse_setback(spec: Json, status: Json, created: float) -> Setback | None:
    """For a bound pod that is not Ready. None if the fault is plainly its own."""
    conditions = {c["type"]: c for c in status.get("conditions") or ()}
    times = {name: timestamp(condition.get("lastTransitionTime")) for name, condition in conditions.items()}
    bound = times.get("PodScheduled") or created
    if status.get("phase") == "Failed":
        return Setback(Symptom.REJECTED, bound, False) if _was_rejected(status) else None

    containers = [*(status.get("initContainerStatuses") or ()), *(status.get("containerStatuses") or ())]
    states = [container.get(key) or EMPTY for container in containers for key in ("state", "lastState")]
    reasons = {(state.get(key) or EMPTY).get("reason") for state in states for key in ("waiting", "terminated")}
    if reasons & _OWN_FAULTS:
        return None
    started = status.get("phase") == "Running" or any("running" in s or "terminated" in s for s in states)
    since = max(bound, times.get("Ready", 0.0)) if started else bound
    if reasons & _CRASHES or any(container.get("restartCount") for container in containers):
        return Setback(Symptom.CRASHING, since, started)
    if started or reasons - _STARTING or conditions.get("PodReadyToStartContainers", EMPTY).get("status") == "True":
        return Setback(Symptom.WAITING, since, started)
    mounts = any(map(_may_not_mount, spec.get("volumes") or ()))
    return Setback(Symptom.NOT_MOUNTED if mounts else Symptom.NOT_STARTED, since, started)


def _was_rejected(status: Json) -> bool:
    reason = str(status.get("reason"))
    rejected = reason.startswith(_REJECTIONS) or str(status.get("message")).startswith("Pod was rejected")
    return rejected and not reason.startswith(_OWN_REJECTIONS)


def _may_not_mount(volume: Json) -> bool:
    """Whether a volume, or one source of a projected volume, depends on something that may be missing."""
    if "projected" in volume:
        return any(map(_may_not_mount, volume["projected"].get("sources") or ()))
    source = volume.get("secret") or volume.get("configMap") or EMPTY
    return not (_ALWAYS_MOUNTABLE.issuperset(volume) or source.get("optional") or source.get("name") == _ROOT_CA)
