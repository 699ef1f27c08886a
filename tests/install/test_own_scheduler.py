"""The steps in docs/own-scheduler.md, as far as they go without a node to run them on."""

import re
import subprocess

import pytest
import yaml

from extender.sandbox.binaries import ETCD_RELEASE, KUBERNETES_RELEASES, fetch
from tests.install.chart import ROOT, container

PAGE = (ROOT / "docs" / "own-scheduler.md").read_text()


def example(heading):
    section = PAGE.split(f"### {heading}\n")[1]
    return yaml.safe_load(re.search(r"```yaml\n(.*?)```", section, re.DOTALL)[1])


def for_kubeadm():
    return {"apiVersion": "kubeadm.k8s.io/v1beta4", "kind": "ClusterConfiguration", **example("kubeadm")}


def for_kind():
    (patch,) = example("kind")["kubeadmConfigPatches"]
    return {"apiVersion": "kubeadm.k8s.io/v1beta3", **yaml.safe_load(patch)}


@pytest.mark.parametrize("configuration", [for_kubeadm, for_kind])
async def test_kubeadm_turns_the_example_into_a_scheduler_pod_that_reads_our_file(configuration, tmp_path):
    kubeadm = await fetch(f"kubernetes-server=={KUBERNETES_RELEASES[-1]}", f"etcd=={ETCD_RELEASE}") / "kubeadm"
    # All given, so that kubeadm looks for no release, network interface or container runtime.
    cluster = {**configuration(), "kubernetesVersion": "v1.34.3"}
    this_node = {
        "apiVersion": cluster["apiVersion"],
        "kind": "InitConfiguration",
        "localAPIEndpoint": {"advertiseAddress": "192.0.2.1"},
        "nodeRegistration": {"name": "n1", "criSocket": f"unix://{tmp_path}/none.sock"},
    }
    (tmp_path / "kubeadm.yaml").write_text(yaml.safe_dump_all([cluster, this_node]))
    command = [kubeadm, "init", "phase", "control-plane", "scheduler", "--config", "kubeadm.yaml", "--dry-run"]

    result = subprocess.run(command, cwd=tmp_path, env={"KUBEADM_INIT_DRYRUN_DIR": tmp_path}, capture_output=True)

    assert result.returncode == 0, result.stderr
    assert b"unknown field" not in result.stderr
    (manifest,) = tmp_path.rglob("kube-scheduler.yaml")
    pod = yaml.safe_load(manifest.read_text())
    scheduler = container(pod, "kube-scheduler")
    assert pod["spec"]["hostNetwork"]
    assert "--config=/etc/evenkeel/scheduler.yaml" in scheduler["command"]
    assert {"/etc/evenkeel", "/etc/kubernetes/scheduler.conf"} <= {m["mountPath"] for m in scheduler["volumeMounts"]}
