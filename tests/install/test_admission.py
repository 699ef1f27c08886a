"""The real API server accepts each install, and the default scheduler starts its pods."""

import pytest

from extender.sandbox import until
from extender.sandbox.api import ApiError
from extender.sandbox.objects import is_ready, name_of, namespace, node, node_of, taint
from tests.install.chart import ROOT

CONTROL_PLANE = "node-role.kubernetes.io/control-plane"


@pytest.mark.parametrize("install", ["second-scheduler", "extender-service"])
async def test_pods_start_in_a_restricted_namespace_apart_and_off_the_cheap_nodes(cluster, release, install):
    await cluster.add(node("s1", 64, cheap=True), node("s2", 64, cheap=True), node("d1"), node("d2"))

    await release.install({"install": install, "rebalance": {"mode": "on"}, "monitoring": {"dashboard": "on"}})

    pods = await release.ready_pods(2)
    assert sorted(map(node_of, pods)) == ["d1", "d2"]
    assert {pod["spec"]["priority"] for pod in pods} == {1_000_000_000}

    async def protected():
        status = (await cluster.api.get("poddisruptionbudgets", "evenkeel", pods[0]["metadata"]["namespace"]))["status"]
        return (status["currentHealthy"], status["disruptionsAllowed"]) == (2, 1)

    async def behind_every_service():
        slices = await cluster.api.list("endpointslices", labels="app.kubernetes.io/name=evenkeel")
        whole = [found for found in slices if len(found["endpoints"] or ()) == 2 and found["ports"]]
        return len(whole) == len(release.rendered.of("Service"))

    await until(protected)
    await until(behind_every_service)


async def test_loopback_runs_on_each_control_plane_node_and_needs_only_the_host_network(cluster, release):
    await cluster.add(
        node("kubeadm", labels={CONTROL_PLANE: ""}, taints=[taint(CONTROL_PLANE)]),
        node("k3s", labels={CONTROL_PLANE: "true"}, taints=[taint("CriticalAddonsOnly", "NoExecute", "true")]),
        node("worker"),
        namespace("strict", {"pod-security.kubernetes.io/enforce": "restricted"}),
    )

    await release.install({"install": "extender-loopback"}, level="privileged")

    assert sorted(map(node_of, await release.ready_pods(2))) == ["k3s", "kubeadm"]
    spec = release.rendered.pod["spec"]
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "probe", "namespace": "strict"}}
    with pytest.raises(ApiError, match="hostNetwork=true"):
        await cluster.api.create({**pod, "spec": spec}, dryRun="All")
    await cluster.api.create({**pod, "spec": {**spec, "hostNetwork": False}}, dryRun="All")


async def test_plain_yaml_applies_and_switches_to_rebalancing(cluster, release):
    await cluster.add(node("s1", cheap=True))

    for variant, mode in (("default", "off"), ("rebalance", "on")):
        await release.run("kubectl", "apply", "--warnings-as-errors", "-k", ROOT / "manifests" / "plain" / variant)

        async def rolled_out(mode=mode):
            pods = await cluster.api.list("pods", "evenkeel")
            wanted = {"name": "EVENKEEL_REBALANCE", "value": mode}
            new = [name_of(pod) for pod in pods if is_ready(pod) and wanted in pod["spec"]["containers"][1]["env"]]
            return len(pods) == len(new) == 2

        await until(rolled_out)
