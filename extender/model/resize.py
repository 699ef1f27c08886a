"""Whether a pod has been resized in place. Its requests alone cannot tell, because admission changes those too."""

from typing import NamedTuple

from extender.model.fields import shared, text
from extender.model.pod_schema import PodSpec, PodStatus
from extender.model.resources import stated_requests
from extender.model.schema import ObjectMeta

Sizes = tuple[tuple[str, str, int], ...]  # Container, resource and amount.


class Resize(NamedTuple):
    """The evidence of a resize."""

    certain: bool = False
    sizes: Sizes = ()  # The pod's, if nothing else rules a resize in or out.

    def exceeds(self, template: Sizes) -> bool:
        own = {(container, resource): amount for container, resource, amount in self.sizes}
        return any(own.get((container, resource), 0) > amount for container, resource, amount in template)


def was_resized(meta: ObjectMeta, status: PodStatus) -> bool | None:
    """None if the pod does not say, as in kubectl's output, which leaves out `managedFields`."""
    if meta.generation == 1:
        return False
    managers = meta.managed_fields
    for manager in managers or ():
        if manager.subresource == "resize":
            return True
    for condition in status.conditions or ():
        if condition.type in ("PodResizePending", "PodResizeInProgress"):
            return True
    return False if managers else None


def parse_resize(resized: bool | None, spec: PodSpec) -> Resize:
    return shared(Resize(bool(resized), parse_sizes(spec) if resized is None else ()))


def parse_sizes(spec: PodSpec) -> Sizes:
    return shared(tuple((text(c.name), *amount) for c in spec.all_containers for amount in stated_requests(c).items()))
