"""Persistent volumes, their claims, and how many of them a node can attach."""

from typing import NamedTuple

from extender.model.fields import EMPTY, Json, integer, parser, shared, text
from extender.model.nodes import ZONE, NodeTerm, parse_required
from extender.model.selectors import Requirement, Selector

_TOPOLOGY_LABELS = {
    ZONE: ZONE,
    "topology.kubernetes.io/region": "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
}
# Built-in volume types that count against the attach limit of the CSI driver that took them over.
_MIGRATED = {
    "awsElasticBlockStore": "ebs.csi.aws.com",
    "gcePersistentDisk": "pd.csi.storage.gke.io",
    "azureDisk": "disk.csi.azure.com",
    "cinder": "cinder.csi.openstack.org",
}


class Claim(NamedTuple):
    volume: str  # Empty unless the claim is bound and not being deleted.
    single_writer: bool


class Volume(NamedTuple):
    required: tuple[tuple[NodeTerm, ...], ...]
    driver: str
    node_local: bool  # Its data is on whichever node mounts it.


@parser
def parse_claim(raw: Json) -> Claim:
    spec, status = raw.get("spec") or EMPTY, raw.get("status") or EMPTY
    usable = status.get("phase", "Bound") == "Bound" and not raw["metadata"].get("deletionTimestamp")
    modes = spec.get("accessModes") or ()
    many = ("ReadWriteMany" in modes or "ReadOnlyMany" in modes) and "ReadWriteOncePod" not in modes
    return Claim(text(spec.get("volumeName")) if usable else "", not many)


@parser
def parse_volume(raw: Json) -> Volume:
    spec, labels = raw.get("spec") or EMPTY, raw["metadata"].get("labels") or EMPTY
    required = parse_required((spec.get("nodeAffinity") or EMPTY).get("required"))
    for label, key in _TOPOLOGY_LABELS.items():
        if label in labels:
            values = tuple(text(labels[label]).split("__"))
            required += (tuple(NodeTerm(Selector((Requirement(k, "In", values),)), Selector()) for k in (key, label)),)
    migrated = next((driver for source, driver in _MIGRATED.items() if source in spec), "")
    driver = text((spec.get("csi") or EMPTY).get("driver")) or migrated
    return shared(Volume(required, driver, "hostPath" in spec and not required))


@parser
def parse_attach_limits(raw: Json) -> dict[str, int]:
    """From a CSINode: volumes by driver, for the drivers that have a limit."""
    drivers = (raw.get("spec") or EMPTY).get("drivers") or ()
    counts = {text(driver["name"]): (driver.get("allocatable") or EMPTY).get("count") for driver in drivers}
    return {name: integer(count) for name, count in counts.items() if count is not None}
