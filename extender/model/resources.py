"""What a pod asks of a node, by the scheduler's own arithmetic."""

from collections import Counter
from typing import NamedTuple

from extender.model.fields import EMPTY, Json, text
from extender.model.units import parse_quantity

_SCORING_DEFAULTS = {"cpu": "100m", "memory": "200Mi"}


class Resources(NamedTuple):
    """Amounts of CPU in millicores, of memory in bytes, and of anything else by name."""

    cpu: int = 0
    memory: int = 0
    other: tuple[tuple[str, int], ...] = ()

    @classmethod
    def of(cls, amounts: Counter[str]) -> "Resources":
        other = sorted(item for item in amounts.items() if item[0] not in ("cpu", "memory") and item[1])
        return cls(amounts["cpu"], amounts["memory"], tuple(other))

    def amounts(self) -> Counter[str]:
        return Counter(dict(self.other, cpu=self.cpu, memory=self.memory))

    def at_least(self, other: "Resources") -> "Resources":
        return self if self == other else Resources.of(self.amounts() | other.amounts())


def parse_amounts(raw: Json | None) -> Counter[str]:
    amounts: Counter[str] = Counter()
    for name, quantity in (raw or EMPTY).items():
        amounts[text(name)] = amount = parse_quantity(str(quantity), 1000 if name == "cpu" else 1)
        if amount < 0:
            raise ValueError(f"the amount of {name} is negative")
    return amounts


def is_sidecar(init_container: Json) -> bool:
    return init_container.get("restartPolicy") == "Always"


def resize_is_infeasible(status: Json) -> bool:
    for condition in status.get("conditions") or ():
        if condition.get("type") == "PodResizePending":
            return bool(condition.get("reason") == "Infeasible")
    return False


def pod_requests(spec: Json, status: Json, defaults: Json = EMPTY) -> Resources:
    """`defaults` stand in for the requests that a container lacks."""
    states = [*(status.get("containerStatuses") or ()), *(status.get("initContainerStatuses") or ())]
    started = {state.get("name"): state for state in states if state.get("resources") is not None}

    def held(container: Json) -> Counter[str]:
        """During an in-place resize a container holds the larger of its old and new sizes."""
        state = started.get(container.get("name"))
        if state is None:
            return _asked(container, defaults)
        actual = parse_amounts(state["resources"].get("requests")) | parse_amounts(state.get("allocatedResources"))
        return actual if resize_is_infeasible(status) else actual | _asked(container, defaults)

    total: Counter[str] = Counter()
    init_peak: Counter[str] = Counter()
    for container in spec.get("initContainers") or ():
        if is_sidecar(container):
            total.update(held(container))
        else:
            init_peak |= total + _asked(container, defaults)
    for container in spec.get("containers") or ():
        total.update(held(container))
    if init_peak:
        total |= init_peak

    if pod_level := spec.get("resources"):
        from_limits = {name: limit for name, limit in parse_amounts(pod_level.get("limits")).items() if not total[name]}
        for name, amount in {**from_limits, **parse_amounts(pod_level.get("requests"))}.items():
            total[name] = amount
        if actual := (status.get("resources") or EMPTY).get("requests"):
            total |= parse_amounts(actual)
    if overhead := spec.get("overhead"):
        total.update(parse_amounts(overhead))
    return Resources.of(total)


def scored_requests(spec: Json, status: Json, requests: Resources) -> Resources:
    """The requests by which kube-scheduler scores a node's load, given those by which it tests for room."""
    containers = (*(spec.get("containers") or ()), *(spec.get("initContainers") or ()))
    if all(_SCORING_DEFAULTS.keys() <= _stated(container).keys() for container in containers):
        return requests
    pod_level = _stated(spec)
    return pod_requests(spec, status, {name: q for name, q in _SCORING_DEFAULTS.items() if name not in pod_level})


def stated_requests(container: Json) -> Counter[str]:
    return parse_amounts(_stated(container))


def _asked(container: Json, defaults: Json) -> Counter[str]:
    return parse_amounts(defaults | _stated(container))


def _stated(container: Json) -> Json:
    """A limit stands in for a missing request. The API server fills that in on pods, but not on templates."""
    resources = container.get("resources") or EMPTY
    return {**(resources.get("limits") or EMPTY), **(resources.get("requests") or EMPTY)}
