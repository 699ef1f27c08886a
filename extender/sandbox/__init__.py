"""A real Kubernetes control plane on loopback, with fake nodes. It serves the demo, the tests and the benchmarks."""

from extender.sandbox.cluster import Sandbox, sandbox
from extender.sandbox.waiting import until

__all__ = ["Sandbox", "sandbox", "until"]
