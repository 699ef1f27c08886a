"""The rights are the least that the features in use need. test_running.py shows that they are enough."""

import pytest

from tests.install.chart import NAMESPACE

EVICT, PATCH = ("create", "pods/eviction"), ("patch", "pods")
ALWAYS = {("create", "configmaps"), ("update", "configmaps evenkeel-state")}
LEADING = {("create", "leases"), ("update", "leases evenkeel-rebalancer"), ("create", "events")}


def grants(rendered):
    return {
        (verb, f"{resource} {name}".strip())
        for role in rendered.of("ClusterRole") + rendered.of("Role")
        for rule in role["rules"]
        for resource in rule["resources"]
        for name in rule.get("resourceNames", [""])
        for verb in rule["verbs"]
    }


@pytest.mark.parametrize(
    ("mode", "surge", "costs", "writes"),
    [
        ("off", "annotated", "off", ALWAYS),
        ("off", "on", "off", ALWAYS),
        ("dry-run", "on", "off", ALWAYS | LEADING),
        ("on", "off", "off", ALWAYS | LEADING | {EVICT}),
        ("on", "annotated", "off", ALWAYS | LEADING | {EVICT, PATCH}),
        ("on", "on", "off", ALWAYS | LEADING | {EVICT, PATCH}),
        ("off", "off", "on", ALWAYS | LEADING | {PATCH}),
        ("dry-run", "off", "on", ALWAYS | LEADING | {PATCH}),
    ],
)
def test_a_right_to_write_exists_only_with_its_feature(tools, mode, surge, costs, writes):
    values = {"install": "extender-service", "rebalance": {"mode": mode, "surge": surge}, "deletionCost": costs}
    rendered = tools.render(values)

    assert {grant for grant in grants(rendered) if grant[0] not in ("get", "list", "watch")} == writes
    bindings = rendered.of("ClusterRoleBinding") + rendered.of("RoleBinding")
    assert {binding["roleRef"]["name"] for binding in bindings} == {"evenkeel"}
    assert len(rendered.of("Job")) == (PATCH in writes)


def test_placing_alone_reads_little(tools):
    rendered = tools.render({"install": "extender-loopback", "env": {"EVENKEEL_SCHEDULER_LEASE": "a/theirs"}})

    assert {resource for _, resource in grants(rendered)} == {
        *("pods", "nodes", "namespaces"),
        *("configmaps", "configmaps evenkeel-state", "leases theirs"),
    }
    assert ("update", "leases theirs") not in grants(rendered)


async def test_the_schedulers_own_roles_add_no_right_to_evict_or_patch_pods(cluster, release):
    await release.install()
    review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview"}

    async with cluster.plane.client(await cluster.token("evenkeel", NAMESPACE)) as api:

        async def may(verb, resource, subresource=""):
            attributes = {"verb": verb, "resource": resource, "subresource": subresource, "namespace": "default"}
            path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
            reply = await api.request("POST", path, {**review, "spec": {"resourceAttributes": attributes}})
            return reply["status"]["allowed"]

        assert await may("create", "pods", "binding")
        assert await may("delete", "pods"), "preemption needs it, and docs/chart.md says so"
        assert not await may("create", "pods", "eviction")
        assert not await may("patch", "pods")
        assert not await may("get", "secrets")
        assert not await may("create", "configmaps")
