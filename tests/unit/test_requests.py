import pytest

from extender.model.pods import parse_pod


def asks(cpu, name="c", **more):
    return {"name": name, "resources": {"requests": {"cpu": cpu}}, **more}


def resized(cpu, *conditions):
    state = {"name": "c", "resources": {"requests": {"cpu": cpu}}, "allocatedResources": {"cpu": cpu}}
    return {"containerStatuses": [state], "conditions": list(conditions)}


SIDECAR = asks("1", "sidecar", restartPolicy="Always")
INFEASIBLE = {"type": "PodResizePending", "status": "True", "reason": "Infeasible"}
CASES = {
    "containers add up": ({"containers": [asks("1"), asks("250m", "d")]}, {}, 1250),
    "a limit stands in": ({"containers": [{"resources": {"limits": {"cpu": 2}}}]}, {}, 2000),
    "an init container is a peak": ({"containers": [asks("1")], "initContainers": [asks("3", "i")]}, {}, 3000),
    "a sidecar adds": ({"containers": [asks("1")], "initContainers": [SIDECAR]}, {}, 2000),
    "an earlier sidecar adds to a peak": ({"containers": [], "initContainers": [SIDECAR, asks("3", "i")]}, {}, 4000),
    "a later sidecar does not": ({"containers": [], "initContainers": [asks("3", "i"), SIDECAR]}, {}, 3000),
    "pod level replaces": ({"containers": [asks("1")], "resources": {"requests": {"cpu": "4"}}}, {}, 4000),
    "overhead adds": ({"containers": [asks("1")], "overhead": {"cpu": "100m"}}, {}, 1100),
    "shrinking holds the old size": ({"containers": [asks("1")]}, resized("2"), 2000),
    "growing holds the new size": ({"containers": [asks("3")]}, resized("2"), 3000),
    "unless it cannot grow": ({"containers": [asks("3")]}, resized("2", INFEASIBLE), 2000),
}


@pytest.mark.parametrize(("spec", "status", "millicores"), CASES.values(), ids=CASES)
def test_effective_request(spec, status, millicores):
    pod = parse_pod({"metadata": {"name": "p"}, "spec": spec, "status": status})
    assert pod.shape.spec.requests.cpu == millicores
