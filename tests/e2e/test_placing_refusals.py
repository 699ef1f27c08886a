"""Evenkeel's winner is not the last word: others may refuse it afterwards, and preemption chooses by itself."""

import pytest

from extender.sandbox import objects, until
from extender.sandbox.objects import node, pod

SELECTED_NODE = "volume.kubernetes.io/selected-node"


@pytest.mark.parametrize("refused", [["s1"], ["s1", "s2", "s3", "s4", "s5"]], ids=["the winner", "a whole pool"])
async def test_a_shortlisted_pod_is_not_stranded_by_a_second_extender(cluster, second_extender, refused):
    await cluster.add(*(node(name, cheap=True) for name in refused), node("d1"))
    second_extender.refuses.update(refused)
    await cluster.serve(shortlist="on")

    # No later change to the cluster wakes the scheduler: a pod that it sets aside now waits for five minutes.
    assert await cluster.deploy("web", 1) == {"d1": 1}
    assert second_extender.offers[0] == ["s1"]


async def test_a_shortlisted_pod_is_not_stranded_by_volume_binding(cluster):
    lazy = {"provisioner": "example.com/disks", "volumeBindingMode": "WaitForFirstConsumer"}
    disk = {"accessModes": ["ReadWriteOnce"], "storageClassName": "lazy"}
    _, claim, *_ = await cluster.add(
        objects.resource("storage.k8s.io/v1", "StorageClass", "lazy", **lazy),
        objects.resource(
            "v1", "PersistentVolumeClaim", "data", spec={**disk, "resources": {"requests": {"storage": "1Gi"}}}
        ),
        node("s1", cheap=True),
        node("d1"),
    )
    await cluster.serve(shortlist="on", spot_nodes="none")
    await cluster.add(pod("db", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]))

    async def selected_node():
        found = await cluster.api.get("persistentvolumeclaims", "data")
        return found["metadata"].get("annotations", {}).get(SELECTED_NODE)

    # A provisioner that cannot serve a node takes the annotation off, and the scheduler tries again.
    assert await until(selected_node) == "s1"
    await cluster.api.patch("persistentvolumeclaims", "data", {"metadata": {"annotations": {SELECTED_NODE: None}}})
    assert await until(selected_node) == "d1"

    volume = {
        **disk,
        "capacity": {"storage": "1Gi"},
        "csi": {"driver": "disks.example.com", "volumeHandle": "1"},
        "claimRef": {"namespace": "default", "name": "data", "uid": claim["metadata"]["uid"]},
    }
    await cluster.add(objects.resource("v1", "PersistentVolume", "data", spec=volume))
    assert await cluster.ready("db", 1) == {"d1": 1}


@pytest.mark.parametrize("shortlist", ["off", "on"])
async def test_preemption_keeps_off_a_node_that_the_cap_would_refuse(cluster, shortlist):
    priorities = {"low": 1, "middle": 10, "high": 100}
    await cluster.add(
        *(objects.resource("scheduling.k8s.io/v1", "PriorityClass", name, value=v) for name, v in priorities.items()),
        node("n1", 2),
    )
    await cluster.serve(shortlist=shortlist)
    await cluster.deploy("web", 1, priorityClassName="high", annotations={"evenkeel/max-per-node": "1"})
    # Left to itself, the scheduler takes the victim of the lowest priority, which is on n1.
    await cluster.add(
        node("n2", 1),
        pod("cheapest-victim", app="tenant", nodeName="n1", priorityClassName="low"),
        pod("useful-victim", app="tenant", nodeName="n2", priorityClassName="middle"),
    )
    await cluster.ready("tenant", 2)

    await cluster.scale("web", 2)
    assert await cluster.ready("web", 2) == {"n1": 1, "n2": 1}
    assert await cluster.spread("tenant") == {"n1": 1}


async def test_the_cap_does_not_count_a_predecessor_whose_deletion_is_still_on_its_way(cluster, api_proxy):
    await cluster.add(node("n1"))
    await cluster.serve(kubeconfig=api_proxy.kubeconfig)
    await cluster.deploy("web", 1, annotations={"evenkeel/max-per-node": "1"})
    await cluster.seen()
    [old] = await cluster.pods("web")

    api_proxy.delay_watches(0.15, "pods")
    await cluster.api.delete("pods", objects.name_of(old))

    assert await cluster.ready("web", 1) == {"n1": 1}
    assert await cluster.events("FailedScheduling") == []


async def test_the_cap_gives_way_while_the_pod_watch_is_broken(cluster, api_proxy):
    await cluster.add(node("n1"))
    evenkeel = await cluster.serve(kubeconfig=api_proxy.kubeconfig)
    await cluster.deploy("web", 1, annotations={"evenkeel/max-per-node": "1"})
    await cluster.seen()
    [old] = await cluster.pods("web")

    api_proxy.fail(500, "/pods")
    api_proxy.cut_watches("pods")
    await until(lambda: evenkeel.metric("cache_staleness_seconds", kind="pods"), "the watch to be known broken")
    await cluster.api.delete("pods", objects.name_of(old))

    assert await cluster.ready("web", 1) == {"n1": 1}
