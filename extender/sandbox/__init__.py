"""A real Kubernetes control plane on loopback, with fake nodes. It serves the demo, the tests and the benchmarks."""

from extender.sandbox.cluster import Sandbox, sandbox
from extender.sandbox.scaling.groups import NodeGroup
from extender.sandbox.waiting import until

__all__ = ["NodeGroup", "Sandbox", "sandbox", "until"]
