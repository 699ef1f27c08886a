"""A pod's volumes, by what they mean for moving it."""

import posixpath
import re
from typing import NamedTuple

from extender.model.annotations import SAFE_TO_EVICT, SAFE_VOLUMES
from extender.model.fields import EMPTY, Json, shared, text

PORTABLE_VOLUMES = frozenset({"name", "projected", "configMap", "secret", "downwardAPI", "image", "csi", "nfs"})
_SCRATCH_PATH = re.compile(r"^(/var)?/run(/|$)|^/dev/shm(/|$)|/(tmp|temp|\.?cache)(/|$)")
_MESH_CONTAINERS = ("istio-", "linkerd-", "kuma-", "consul-")

Mount = tuple[str, str, str]  # The volume, the container and the path.


class EmptyDir(NamedTuple):
    """An `emptyDir` on disk that nobody has declared safe to lose."""

    name: str
    temporary: bool  # It is mounted only at temporary, run or cache paths.
    mesh_only: bool  # Only the containers of a service mesh mount it.


class Storage(NamedTuple):
    """The volumes that can keep a pod where it is."""

    claims: tuple[str, ...] = ()
    empty_dirs: tuple[EmptyDir, ...] = ()
    host_paths: tuple[str, ...] = ()
    opaque: tuple[str, ...] = ()  # Volumes whose scheduling rules we do not model.


def empty_dir_mounts(volumes: list[Json], spec: Json) -> list[Mount]:
    names = [volume["name"] for volume in volumes if "emptyDir" in volume]
    containers = [*(spec.get("containers") or ()), *(spec.get("initContainers") or ())] if names else ()
    return [
        (mount["name"], container.get("name"), mount.get("mountPath"))
        for container in containers
        for mount in container.get("volumeMounts") or ()
        if mount["name"] in names
    ]


def parse_storage(volumes: list[Json], mounts: list[Mount], annotations: Json) -> Storage:
    all_safe = annotations.get(SAFE_TO_EVICT) == "true"
    safe = {name.strip() for name in str(annotations.get(SAFE_VOLUMES, "")).split(",")}
    claims, empty_dirs, host_paths, opaque = [], [], [], []
    for volume in volumes:
        name = text(volume["name"])
        if "persistentVolumeClaim" in volume:
            claims.append(text(volume["persistentVolumeClaim"]["claimName"]))
        elif "emptyDir" not in volume and "hostPath" not in volume:
            opaque.append(name)
        elif all_safe or name in safe:
            continue
        elif "hostPath" in volume:
            host_paths.append(name)
        elif (volume["emptyDir"] or EMPTY).get("medium") != "Memory":
            uses = [(text(container), text(path)) for mounted, container, path in mounts if mounted == name]
            temporary = all(_SCRATCH_PATH.search(posixpath.normpath(path)) for _, path in uses)
            empty_dirs.append(EmptyDir(name, temporary, all(user.startswith(_MESH_CONTAINERS) for user, _ in uses)))
    return shared(Storage(tuple(claims), tuple(empty_dirs), tuple(host_paths), tuple(opaque)))
