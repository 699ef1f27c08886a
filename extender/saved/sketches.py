"""Objects that were written or cut down by hand lack a status that a cluster would have given them."""

from extender.model import kinds
from extender.model.fields import Json
from extender.model.kinds import Kind

_READY = [{"type": "Ready", "status": "True"}]


def complete(kind: Kind, raw: Json) -> list[str]:
    """Fills in what is missing, and returns what that assumed. A malformed object is left for its parser to refuse."""
    if not isinstance(raw.get("status"), dict):
        return []
    status = raw["status"] = {**raw["status"]}  # A YAML alias may share it with other objects.
    assumed = []
    if kind is kinds.NODE:
        if "conditions" not in status:
            status["conditions"] = _READY
            assumed.append("nodes with no conditions are Ready")
        room = status.get("allocatable") or status.get("capacity")
        if isinstance(room, dict) and "pods" not in room:
            status["allocatable"] = room | {"pods": "110"}
            assumed.append("nodes that state no limit take 110 pods")
    elif kind is kinds.POD:
        if "conditions" not in status and status.get("phase") == "Running":
            status["conditions"] = _READY
            assumed.append("Running pods with no conditions are Ready")
    elif kind.name in kinds.CONTROLLERS and status and "observedGeneration" not in status:
        del raw["status"]
        assumed.append("controllers with only part of a status are not in a rollout")
    elif kind is kinds.BUDGET and isinstance(meta := raw.get("metadata"), dict) and "generation" in meta:
        status.setdefault("observedGeneration", meta["generation"])
    return assumed
