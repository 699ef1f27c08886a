"""The features that nodes declare in `status.declaredFeatures`, and which of them a pod needs."""

import functools

from extender.model.pod_schema import PodSpec

_RESTART_ALL = "RestartAllContainersOnContainerExits"
_HOST_NETWORK_USER_NAMESPACES = "UserNamespacesHostNetworkSupport"
# Features with one of these in their name concern a pod that is running already, and never its scheduling.
_NOT_FOR_SCHEDULING = ("Resize", "VerticalScaling", "WebSockets")


def inferred(spec: PodSpec) -> frozenset[str]:
    """What the scheduler infers from a pod's spec, as far as we know its rules."""
    actions = [rule.action for container in spec.all_containers for rule in container.restart_policy_rules or ()]
    needs = {
        _RESTART_ALL: "RestartAllContainers" in actions,
        _HOST_NETWORK_USER_NAMESPACES: spec.host_network and spec.host_users is False,
    }
    return frozenset(name for name, is_needed in needs.items() if is_needed)


@functools.lru_cache(maxsize=256)
def needed(by_spec: frozenset[str], declared_at_home: frozenset[str]) -> frozenset[str]:
    """What a replacement needs. A feature that is new to us may be the reason why the pod is on its present node."""
    unused = {_RESTART_ALL, _HOST_NETWORK_USER_NAMESPACES} - by_spec
    return frozenset(name for name in declared_at_home - unused if not any(w in name for w in _NOT_FOR_SCHEDULING))
