"""A short run of `python -m bench.chaos`, and proof that its checks can fail."""

from types import SimpleNamespace

import pytest

from extender.sandbox import objects
from tests.support.chaos.auditor import Auditor
from tests.support.chaos.draw import play_drawn_round
from tests.support.chaos.rig import Rig


async def test_faults_drawn_at_random_break_no_promise(cluster):
    async with Rig.start(cluster, seed=3) as rig:
        for _ in range(2):
            await play_drawn_round(rig)


@pytest.mark.parametrize(
    ("story", "violation"),
    [
        ("evict web-1-a, start web-1-c, evict web-1-b", None),
        ("evict web-1-a, evict web-1-b", "left 0 of 2 replicas Ready"),
        ("lose web-1-a, evict web-1-b", "left 0 of 2 replicas Ready"),
        ("evict web-1-a, evict api-1-a", "more than 1 moves are in flight"),
        (", ".join(f"start web-1-{n}, evict web-1-{n}" for n in range(5)), "was moved 5 times"),
    ],
    ids=["one at a time", "two at once", "after an accident", "over the limit", "a loop"],
)
def test_the_auditor_notices_a_broken_promise(story, violation):
    mirror, proxy = SimpleNamespace(listeners=[]), SimpleNamespace(checked_at={})
    auditor = Auditor(mirror, proxy, max_moves=1)
    auditor.sizes = {"web-1": 2, "api-1": 2}
    for step in f"start web-1-a, start web-1-b, start api-1-a, start api-1-b, {story}".split(", "):
        action, name = step.split()
        pod = objects.pod(name, app=name[:5])
        pod["metadata"]["uid"] = name
        pod["status"] = {"conditions": [objects.condition("Ready", str(action != "lose"))]}
        if action == "evict":
            proxy.checked_at[name] = float("inf")
            pod["metadata"]["deletionTimestamp"] = objects.timestamp()
            pod["status"]["conditions"].append({"type": "DisruptionTarget", "reason": "EvictionByEvictionAPI"})
        mirror.listeners[0]("MODIFIED", pod)

    assert [violation in found for found in auditor.violations] == ([True] if violation else [])
