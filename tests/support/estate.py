"""A cluster of the size and with the names that people have: 100 nodes and 120 workloads.

`python -m tests.support.estate FOLDER` puts it on a sandbox, and takes pictures of the status page. `overview-wide.png`
is the one in the README.
"""

import asyncio
import itertools
import random
import sys
from pathlib import Path

from extender.model.nodes import INSTANCE_TYPE
from extender.sandbox import objects, sandbox, until
from extender.sandbox.objects import deployment, is_ready
from tests.support.browser import chromium

SPOT_LABEL, NODE_POOL = "cloud.google.com/gke-spot", "cloud.google.com/gke-nodepool"
NAMESPACES = ("shop", "search", "billing", "media", "mobile", "data")
ZONES = ("europe-west1-b", "europe-west1-c", "europe-west1-d")
_APPS = (
    "web web-admin api auth cache cart catalog events export feed gateway images index ingest jobs mail queue sync ui"
)


def _names(pool, count):
    draw = random.Random(pool)
    return [f"gke-prod-eu-{pool}-{''.join(draw.choices('bcdfghjklmnpqrstvwxz0123456789', k=4))}" for _ in range(count)]


ON_DEMAND, SPOT = _names("default-pool-3f2a1b9c", 55), _names("spot-pool-7d41e0aa", 45)
FULL_OF_MEMORY, IDLE = ON_DEMAND[0], ON_DEMAND[-3:]
LATE = [*IDLE, *SPOT[25:]]  # They join once the pods have been placed.
WORKLOADS = 120


def machine(name):
    spot = name in SPOT
    labels = {NODE_POOL: "spot-pool", SPOT_LABEL: "true"} if spot else {NODE_POOL: "default-pool"}
    labels |= {INSTANCE_TYPE: f"n2-standard-{4 if spot else 8}", "evenkeel/hourly-price": "0.06" if spot else "0.4"}
    zone = ZONES[(SPOT if spot else ON_DEMAND).index(name) % 3]
    return objects.node(name, 4 if spot else 8, memory="16Gi" if spot else "32Gi", zone=zone, labels=labels)


def workloads():
    shop, draw = {"namespace": "shop", "cpu": "250m"}, random.Random(1)
    special = [
        deployment("payments", 2, annotations={"evenkeel/min-on-demand": "2"}, **shop),
        deployment("ledger", 2, affinity=objects.prefer_nodes(NODE_POOL, "default-pool"), **shop),
        deployment("reports", 2, namespace="shop", cpu=5),  # Too large for a spot node, and under a strict budget.
        deployment("scheduler-of-newsletters-for-customers-in-the-european-union", 1, **shop),
        objects.stateful_set("postgres", 2, **shop),
        objects.pod("heap-dump", memory="31Gi", nodeName=FULL_OF_MEMORY, **shop),
    ]
    ordinary = [
        deployment(
            app, draw.randint(2, 4), namespace=namespace, cpu=draw.choice(["100m", "250m", "500m"]), memory="1Gi"
        )
        for app, namespace in itertools.product(_APPS.split(), NAMESPACES)
    ]
    assert len(special + ordinary) == WORKLOADS
    return special, ordinary


async def build(box):
    """The stock scheduler places every pod, and then the late nodes join."""
    special, ordinary = workloads()
    await box.add(*map(objects.namespace, NAMESPACES), *(machine(n) for n in ON_DEMAND + SPOT if n not in LATE))
    await box.add(objects.disruption_budget("reports", namespace="shop", maxUnavailable=0), *special)
    await _all_ready(box, special)
    await box.add(*ordinary)
    await _all_ready(box, special + ordinary)
    await box.add(*map(machine, LATE), objects.daemon_set("node-exporter", cpu="50m"))
    await _all_ready(box, special + ordinary, daemons=len(ON_DEMAND + SPOT))


async def _all_ready(box, added, daemons=0):
    wanted = sum(each["spec"].get("replicas", 1) for each in added) + daemons
    await until(lambda: sum(map(is_ready, box.kubelet.pods.objects.values())) == wanted, f"{wanted} pods", timeout=120)


async def _take_pictures(folder):
    folder.mkdir(parents=True, exist_ok=True)
    async with sandbox() as box, chromium() as browser:
        await build(box)
        evenkeel = await box.serve(rebalance="on", settle_time="5s", rebalance_interval="1s", max_moves=2)

        async def under_way():
            return await evenkeel.metric("moves_total", outcome="landed") >= 12

        await until(under_way, "some moves", timeout=120)
        views = {"overview": "", "workload": "workload=shop/payments", "filter": "q=shop+web"}
        views |= {name: f"view={name}" for name in ("moves", "history", "workloads", "nodes", "settings")}
        for (name, query), (size, width) in itertools.product(views.items(), (("wide", 1400), ("narrow", 400))):
            page = await browser.new_page(viewport={"width": width, "height": 900})
            assert (await page.goto(f"{evenkeel.url}/?{query}")).ok
            await page.screenshot(path=folder / f"{name}-{size}.png", full_page=True)
            await page.close()


if __name__ == "__main__":
    asyncio.run(_take_pictures(Path(sys.argv[1])))
