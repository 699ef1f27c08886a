"""`metadata.managedFields`, which is about a third of what an API server sends for a pod."""

from collections.abc import Hashable
from typing import Any

import orjson

from extender.model.fields import Json

_MERGE_KEYS = ("mountPath", "containerPort", "name", "type", "ip", "uid")
_ATOMIC = ("containerStatuses", "initContainerStatuses", "images", "tolerations", "affinity", "selector")
_known: dict[Hashable, orjson.Fragment] = {}


def with_managed_fields(obj: Json, variant: Hashable, status_manager: str = "kube-controller-manager") -> Json:
    """Objects of one `variant` have the same fields, so their entries are worked out once."""
    if variant not in _known:
        meta = {key: value for key, value in obj["metadata"].items() if isinstance(value, dict | list)}
        entries = [_entry("kube-controller-manager", {"metadata": meta, "spec": obj.get("spec", {})})]
        if "status" in obj:
            entries.append(_entry(status_manager, {"status": obj["status"]}) | {"subresource": "status"})
        _known[variant] = orjson.Fragment(orjson.dumps(entries))
    return obj | {"metadata": obj["metadata"] | {"managedFields": _known[variant]}}


def _entry(manager: str, owned: Json) -> Json:
    return {
        "manager": manager,
        "operation": "Update",
        "apiVersion": "v1",
        "time": "2025-01-01T00:00:00Z",
        "fieldsType": "FieldsV1",
        "fieldsV1": _fields(owned),
    }


def _fields(value: Any) -> Json:
    if isinstance(value, dict):
        return {".": {}} | {f"f:{key}": {} if key in _ATOMIC else _fields(item) for key, item in value.items()}
    if isinstance(value, list) and value and isinstance(value[0], dict):
        for key in _MERGE_KEYS:
            if key in value[0]:
                return {f"k:{orjson.dumps({key: item[key]}).decode()}": _fields(item) for item in value}
    return {}
