"""The demo's last act: spot runs out and comes back, without Evenkeel and with it."""

import asyncio
from collections import Counter
from contextlib import AsyncExitStack

from extender.sandbox import objects
from extender.sandbox.autoscaler import Autoscaler
from extender.sandbox.cluster import Sandbox
from extender.sandbox.move_tally import MoveTally
from extender.sandbox.picture import Screen
from extender.sandbox.scaling.groups import GROUP, NodeGroup
from extender.sandbox.service import Evenkeel
from extender.sandbox.waiting import until

APP, REPLICAS = "web", 16
SPOT, ON_DEMAND = NodeGroup.of("spot", 0.06, cheap=True), NodeGroup.of("on-demand", 0.20)
STEPS = ("spot is in stock", "spot has run out", "spot is back")
_SCAN = 0.1
_TIMERS = {"scan": _SCAN, "new_pods": 1.5, "provisioning": 0.1, "backoff": 1, "max_backoff": 1, "after_taint": 0.1}
_PATIENCE = 3  # The seconds that the autoscaler waits before it removes a node.


class BillAct:
    def __init__(self, box: Sandbox, screen: Screen) -> None:
        self._box, self._screen = box, screen
        self._columns: dict[str, list[str]] = {"without Evenkeel": [], "with Evenkeel": []}

    async def play(self, stack: AsyncExitStack) -> Evenkeel:
        box, (without, with_us) = self._box, self._columns.values()
        self._screen.heading(
            "4. Spot runs out, and comes back",
            f"An autoscaler that prefers spot keeps nodes of 4 CPU for {REPLICAS} replicas of 900m.",
            "With no pod Pending it asks for none, so Evenkeel asks with placeholders.",
        )
        await self._clear()
        await box.add(objects.placeholder_class())
        running = box.autoscale([SPOT, ON_DEMAND], **_TIMERS, unneeded=_PATIENCE, after_add=1)
        autoscaler = await stack.enter_async_context(running)

        await self._lose_spot(autoscaler, without)
        autoscaler.stock_out(SPOT.name, on=False)
        enough = autoscaler.scans + _PATIENCE / _SCAN
        await until(lambda: autoscaler.scans > enough, "the autoscaler to have had its time")
        await self._note(autoscaler, without)

        await self._clear()
        evenkeel = await box.serve(rebalance="on", regrow="on", rebalance_interval="100ms", settle_time="0s")
        await self._lose_spot(autoscaler, with_us)
        tally = await self._follow_return(autoscaler)
        await self._note(autoscaler, with_us)
        self._screen.say(*self._table(), "", tally)
        return evenkeel

    async def _clear(self) -> None:
        box = self._box
        await box.api.delete("deployments", APP)

        async def is_gone() -> bool:
            return not await box.pods(APP)

        await until(is_gone, f"the pods of {APP} to go")
        await asyncio.gather(*(box.kubelet.remove_node(objects.name_of(node)) for node in await box.api.list("nodes")))

    async def _lose_spot(self, autoscaler: Autoscaler, column: list[str]) -> None:
        box = self._box
        nodes = await box.deploy(APP, REPLICAS, cpu="900m")
        await self._note(autoscaler, column)
        autoscaler.stock_out(SPOT.name)
        await asyncio.gather(*map(autoscaler.interrupt, nodes))
        await box.ready(APP, REPLICAS)
        await self._note(autoscaler, column)

    async def _follow_return(self, autoscaler: Autoscaler) -> str:
        async def is_back() -> bool:
            return ON_DEMAND.name not in await self._sizes()

        with MoveTally(self._box.kubelet.pods, APP, REPLICAS) as tally:
            autoscaler.stock_out(SPOT.name, on=False)
            await until(is_back, "the on-demand nodes to go", timeout=120, interval=0.1)
        return f"  {tally} throughout the return."

    async def _sizes(self) -> Counter[str]:
        return Counter(node["metadata"]["labels"][GROUP] for node in await self._box.api.list("nodes"))

    async def _note(self, autoscaler: Autoscaler, column: list[str]) -> None:
        nodes = ", ".join(f"{count} {group}" for group, count in (await self._sizes()).items())
        column.append(f"{await autoscaler.bill():.2f}  {nodes}")
        self._screen.sketch(*self._table())

    def _table(self) -> list[str]:
        rows = [("The bill an hour", *self._columns)]
        rows += [
            (step, *("".join(each[at : at + 1]) for each in self._columns.values())) for at, step in enumerate(STEPS)
        ]
        return ["  " + "".join(f"{cell:<22}" for cell in row).rstrip() for row in rows]
