"""Tells apart the objects that share a UID, as after an anonymiser, or when one was written by copying another."""

from extender.model import kinds
from extender.model.fields import Json
from extender.model.kinds import Kind

_NAMESPACED_OWNERS = {*kinds.CONTROLLERS, "Job", "DaemonSet", "Pod"}  # Any other may own pods in several namespaces.


class Uids:
    """The first object keeps a UID. Each other gets one made of its name, and so do the references to it."""

    def __init__(self) -> None:
        self.clash = ""  # The first, in words.
        self._holders: dict[str, str] = {}

    def separate(self, kind: Kind, raw: Json) -> None:
        meta = raw.get("metadata")
        if isinstance(meta, dict) and (kind is kinds.POD or kind.name in kinds.CONTROLLERS):
            namespace, references = meta.get("namespace") or "default", meta.get("ownerReferences")
            meta = raw["metadata"] = self._unique(meta, f"{kind.name} {namespace}/")
            if isinstance(references, list):
                meta["ownerReferences"] = [self._reference(each, namespace) for each in references]

    def _reference(self, reference: object, namespace: str) -> object:
        match reference:
            case {"kind": str(kind), "controller": True} if isinstance(reference, dict):
                return self._unique(reference, f"{kind} {namespace}/" if kind in _NAMESPACED_OWNERS else f"{kind} ")
        return reference

    def _unique(self, named: Json, scope: str) -> Json:
        """A copy, since a YAML alias may share the original with other objects."""
        match named:
            case {"uid": str(uid), "name": str(name)} if uid:
                if (holder := self._holders.setdefault(uid, scope + name)) != scope + name:
                    self.clash = self.clash or f"the {holder[:330]} and the {scope[:80]}{name[:253]}"
                    return named | {"uid": scope + name}
        return {**named}
