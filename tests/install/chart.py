"""Renders the chart, and reads what comes out."""

import json
import os
import subprocess
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
CHART = ROOT / "manifests" / "chart"
HELM, KUBECTL = "kubernetes-helm==4.2.0", "kubernetes-client==1.34.3"
NAMESPACE = "keel"  # Not the one in the docs, so that a name written into a template shows.
INSTALLS = ("second-scheduler", "extender-service", "extender-loopback")


class Refused(Exception):
    """A tool ended with an error."""


class Rendered(list):
    def of(self, kind):
        return [obj for obj in self if obj["kind"] == kind]

    def one(self, kind, name="evenkeel"):
        (found,) = [obj for obj in self.of(kind) if obj["metadata"]["name"] == name]
        return found

    @property
    def pod(self):
        (workload,) = self.of("Deployment") + self.of("DaemonSet")
        return workload["spec"]["template"]

    @property
    def env(self):
        return env_of(container(self.pod, "evenkeel"))

    @property
    def scheduler_config(self):
        return yaml.safe_load(self.one("ConfigMap", "evenkeel-scheduler")["data"]["config.yaml"])


def parse(text):
    return Rendered(filter(None, yaml.load_all(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))))


def container(pod, name):
    (found,) = [each for each in pod["spec"]["containers"] if each["name"] == name]
    return found


def env_of(container):
    return {entry["name"]: entry["value"] for entry in container["env"]}


class Tools:
    """helm and kubectl, which see no cluster but the one that they are given."""

    def __init__(self, folders, home):
        self.env = {"PATH": os.pathsep.join([*map(str, folders), os.defpath]), "HOME": str(home)}

    def run(self, *argv, kubeconfig=os.devnull, stdin=""):
        env = {**self.env, "KUBECONFIG": str(kubeconfig)}
        result = subprocess.run(argv, env=env, input=stdin, capture_output=True, text=True, timeout=90)
        if result.returncode:
            raise Refused(result.stderr + result.stdout)
        return result.stdout

    def render(self, values=None, *flags):
        """`values` is a dict, or the text of a values file."""
        text = values if isinstance(values, str) else json.dumps(values or {})
        return parse(self.run("helm", "template", "evenkeel", CHART, "-n", NAMESPACE, "-f", "-", *flags, stdin=text))
