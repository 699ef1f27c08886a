"""Persistent volumes, their claims, and how many of them a node can attach."""

from typing import NamedTuple

from extender.model.fields import EMPTY, shared, text
from extender.model.nodes import ZONE, NodeTerm, parse_required
from extender.model.schema import Fields, Int, NodeSelector, Object, Phase, Source, Text, decode
from extender.model.selectors import Requirement, Selector

_TOPOLOGY_LABELS = {
    ZONE: ZONE,
    "topology.kubernetes.io/region": "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
}
# Built-in volume types that count against the attach limit of the CSI driver that took them over.
_MIGRATED = {
    "aws_elastic_block_store": "ebs.csi.aws.com",
    "gce_persistent_disk": "pd.csi.storage.gke.io",
    "azure_disk": "disk.csi.azure.com",
    "cinder": "cinder.csi.openstack.org",
}


class Claim(NamedTuple):
    volume: str  # Empty unless the claim is bound and not being deleted.
    single_writer: bool


class Volume(NamedTuple):
    required: tuple[tuple[NodeTerm, ...], ...]
    driver: str
    node_local: bool  # Its data is on whichever node mounts it.


class _ClaimSpec(Fields):
    access_modes: list[str] | None = None
    volume_name: Text = None


class _Claim(Object):
    spec: _ClaimSpec | None = None
    status: Phase | None = None


def parse_claim(source: Source) -> Claim:
    raw = decode(source, _Claim)
    spec, phase = raw.spec or _ClaimSpec(), raw.status and raw.status.phase
    usable = phase in (None, "Bound") and not raw.metadata.deletion_timestamp
    modes = spec.access_modes or ()
    many = ("ReadWriteMany" in modes or "ReadOnlyMany" in modes) and "ReadWriteOncePod" not in modes
    return Claim(text(spec.volume_name) if usable else "", not many)


class _VolumeAffinity(Fields):
    required: NodeSelector | None = None


class _CsiSource(Fields):
    driver: Text = None


class _VolumeSpec(Fields):
    node_affinity: _VolumeAffinity | None = None
    csi: _CsiSource | None = None
    host_path: Fields | None = None
    aws_elastic_block_store: Fields | None = None
    gce_persistent_disk: Fields | None = None
    azure_disk: Fields | None = None
    cinder: Fields | None = None


class _Volume(Object):
    spec: _VolumeSpec | None = None


def parse_volume(source: Source) -> Volume:
    raw = decode(source, _Volume)
    spec, labels = raw.spec or _VolumeSpec(), raw.metadata.labels or EMPTY
    required = parse_required(spec.node_affinity.required if spec.node_affinity else None)
    for label, key in _TOPOLOGY_LABELS.items():
        if label in labels:
            values = tuple(text(labels[label]).split("__"))
            required += (tuple(NodeTerm(Selector((Requirement(k, "In", values),)), Selector()) for k in (key, label)),)
    migrated = next((driver for field, driver in _MIGRATED.items() if getattr(spec, field)), "")
    driver = text(spec.csi.driver if spec.csi else None) or migrated
    return shared(Volume(required, driver, bool(spec.host_path) and not required))


class _Allocatable(Fields):
    count: Int = None


class _Driver(Fields):
    name: str
    allocatable: _Allocatable | None = None


class _CsiNodeSpec(Fields):
    drivers: list[_Driver] | None = None


class _CsiNode(Fields):
    spec: _CsiNodeSpec | None = None


def parse_attach_limits(source: Source) -> dict[str, int]:
    """From a CSINode: volumes by driver, for the drivers that have a limit."""
    drivers = (decode(source, _CsiNode).spec or _CsiNodeSpec()).drivers or ()
    return {text(d.name): d.allocatable.count for d in drivers if d.allocatable and d.allocatable.count is not None}
