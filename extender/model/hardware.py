"""Recognises accelerators and virtual nodes, by the names that their vendors use."""

import functools
import re
from collections.abc import Iterable, Mapping

from extender.model.resources import Resources

# Ordinary nodes have extended resources too, such as vpc.amazonaws.com/pod-eni, so accelerators are told by name.
_ACCELERATOR = re.compile(
    r"(?<![a-z])(v?gpu|tpu(?![a-z])|npu(?![a-z])|fpga|neuron|gaudi|ascend|mlu|mig-)", re.IGNORECASE
)
# A node has these before its device plugin has started, and where its devices are allocated dynamically.
_ACCELERATOR_LABELS = (
    "cloud.google.com/gke-accelerator",
    "cloud.google.com/gke-tpu-accelerator",
    "k8s.amazonaws.com/accelerator",
    "karpenter.k8s.aws/instance-accelerator-name",
    "karpenter.k8s.aws/instance-gpu-name",
    "kubernetes.azure.com/accelerator",
    "nvidia.com/gpu.product",
)


@functools.lru_cache(maxsize=1024)
def includes_accelerator(resources: Resources) -> bool:
    return any(_ACCELERATOR.search(name) for name, _ in resources.other)


def has_accelerator(allocatable: Resources, labels: Mapping[str, str]) -> bool:
    return includes_accelerator(allocatable) or any(map(labels.get, _ACCELERATOR_LABELS))


def is_virtual(labels: Mapping[str, str], taint_keys: Iterable[str]) -> bool:
    """A virtual node stands for a service that is billed by the pod."""
    return (
        labels.get("type") == "virtual-kubelet"
        or labels.get("eks.amazonaws.com/compute-type") == "fargate"
        or "virtual-kubelet.io/provider" in taint_keys
    )
