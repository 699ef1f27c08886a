"""The namespace-wide opt-in, on an API server with MutatingAdmissionPolicy switched on."""

import pytest

from extender.sandbox import sandbox, until
from extender.sandbox.objects import namespace, node, pod
from tests.install.chart import NAMESPACE, Refused
from tests.install.release import Release

pytestmark = pytest.mark.slow

FLAGS = ["--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true"]
OPT_IN = {"evenkeel/schedule": "on"}
VALUES = {"namespaceOptIn": "on"}


async def test_a_cluster_without_the_api_is_told_so(release):
    with pytest.raises(Refused, match="needs MutatingAdmissionPolicy"):
        await release.install(VALUES)


@pytest.mark.parametrize(("version", "api"), [("v1.35.2-gke.1", "v1beta1"), ("v1.36.0-eks-1a2b3c4", "v1")])
def test_the_api_version_follows_the_cluster(tools, version, api):
    policy = tools.render(VALUES, "--kube-version", version).one("MutatingAdmissionPolicy", "evenkeel-opt-in")

    assert policy["apiVersion"] == f"admissionregistration.k8s.io/{api}"


async def test_pods_get_our_scheduler_only_while_it_is_up(no_control_plane, tools, monkeypatch):
    monkeypatch.setenv("EVENKEEL_SANDBOX_VERSION", "1.34")  # The first with the beta API.
    async with sandbox(api_flags=FLAGS) as box:

        async def scheduler_of(namespace="shop", owner=None, **options):
            new = pod("web", namespace=namespace, **options)
            if owner:
                new["metadata"]["ownerReferences"] = [{"apiVersion": "apps/v1", "kind": owner, "name": "x", "uid": "1"}]
            return (await box.api.create(new, dryRun="All"))["spec"]["schedulerName"]

        async def new_pods_go_to(name):
            async def they_do():
                return await scheduler_of() == name

            await until(they_do, f"new pods to name {name}")

        release = Release(box, tools)
        await box.add(node("n1"), namespace("shop", OPT_IN))
        await release.install(VALUES)
        await box.api.patch("namespaces", NAMESPACE, {"metadata": {"labels": OPT_IN}})
        ours = await release.ready_pods(2)

        await new_pods_go_to("evenkeel")
        assert await scheduler_of(owner="ReplicaSet", annotations={"other": "off"}) == "evenkeel"
        assert await scheduler_of(schedulerName="batch") == "batch"
        assert await scheduler_of("default") == "default-scheduler"
        assert await scheduler_of(owner="DaemonSet") == "default-scheduler"
        assert await scheduler_of(nodeName="n1") == "default-scheduler"
        assert await scheduler_of(annotations={"evenkeel/placement": "off"}) == "default-scheduler"
        await box.api.delete("pods", ours[0]["metadata"]["name"], NAMESPACE)
        ours = await release.ready_pods(2)
        assert {each["spec"]["schedulerName"] for each in ours} == {"default-scheduler"}

        # Removing a policy can freeze the API server's view of its parameter.
        await release.upgrade({})
        await new_pods_go_to("default-scheduler")
        await release.upgrade(VALUES)
        await new_pods_go_to("evenkeel")

        for each in ours:
            await box.kubelet.set_ready(each, False)
        await new_pods_go_to("default-scheduler")

        await box.kubelet.set_ready(ours[0], True)
        await new_pods_go_to("evenkeel")

        await box.api.delete("deployments", "evenkeel", NAMESPACE)
        await new_pods_go_to("default-scheduler")
