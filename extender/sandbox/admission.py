"""The kubelet's check that a pod fits on its node. Kept apart from the product's own, so that it can catch it out."""

import re
from collections import Counter
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache
from math import ceil

from extender.sandbox.api import Object

_SCALE = {
    **{suffix: Decimal(1000) ** power for power, suffix in enumerate(("n", "u", "m", "", *"kMGTPE"), start=-3)},
    **{f"{letter}i": Decimal(1024) ** power for power, letter in enumerate("KMGTPE", start=1)},
}


@lru_cache(maxsize=1024)
def _thousandths(quantity: str) -> int:
    number = re.sub(r"[A-Za-z]+$", "", quantity)
    return ceil(Decimal(number) * _SCALE[quantity[len(number) :]] * 1000)


def amounts(quantities: Mapping[str, str]) -> Counter[str]:
    """Quantities that the API server has validated, in thousandths."""
    return Counter({name: _thousandths(quantity) for name, quantity in quantities.items()})


def _requests(holder: Object) -> Counter[str]:
    return amounts(holder.get("resources", {}).get("requests", {}))


def demand(pod: Object) -> Counter[str]:
    """What the pod takes from its node, its slot among `pods` included."""
    spec = pod["spec"]
    running: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    for container in spec.get("initContainers", ()):
        peak |= running + _requests(container)
        if container.get("restartPolicy") == "Always":
            running += _requests(container)
    for container in spec["containers"]:
        running += _requests(container)
    return Counter({**(running | peak), **_requests(spec)}) + amounts({"pods": "1", **spec.get("overhead", {})})


def shortage(node: Object, used: Counter[str], wanted: Counter[str]) -> str | None:
    """A resource of which the node has too little, if there is one."""
    room = amounts(node["status"].get("allocatable", {}))
    return next((name for name, amount in wanted.items() if used[name] + amount > room[name]), None)
