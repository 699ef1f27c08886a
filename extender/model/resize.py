"""Whether a pod has been resized in place. Its requests alone cannot tell, because admission changes those too."""

from typing import NamedTuple

from extender.model.fields import Json, shared, text
from extender.model.resources import stated_requests

Sizes = tuple[tuple[str, str, int], ...]  # Container, resource and amount.


class Resize(NamedTuple):
    """The evidence of a resize."""

    certain: bool = False
    sizes: Sizes = ()  # The pod's, if nothing else rules a resize in or out.

    def exceeds(self, template: Sizes) -> bool:
        own = {(container, resource): amount for container, resource, amount in self.sizes}
        return any(own.get((container, resource), 0) > amount for container, resource, amount in template)


def was_resized(meta: Json, status: Json) -> bool | None:
    """None if the pod does not say, as in kubectl's output, which leaves out `managedFields`."""
    if meta.get("generation") == 1:
        return False
    managers = meta.get("managedFields")
    for manager in managers or ():
        if manager.get("subresource") == "resize":
            return True
    for condition in status.get("conditions") or ():
        if condition["type"] in ("PodResizePending", "PodResizeInProgress"):
            return True
    return False if managers else None


def parse_resize(resized: bool | None, spec: Json) -> Resize:
    return shared(Resize(bool(resized), parse_sizes(spec) if resized is None else ()))


def parse_sizes(spec: Json) -> Sizes:
    containers = (*(spec.get("containers") or ()), *(spec.get("initContainers") or ()))
    return shared(tuple((text(c.get("name")), *amount) for c in containers for amount in stated_requests(c).items()))
