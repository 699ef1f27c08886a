"""An invented week: the load, the rollouts and the stock-outs, and the least that it can cost."""

import math
import random
from typing import NamedTuple

MINUTE, HOUR, DAY = 60, 3600, 86400
NODE_CPU, SPOT_PRICE, ON_DEMAND_PRICE = 4, 0.06, 0.20


class App(NamedTuple):
    peak: int  # Replicas.
    trough: float  # As a share of the peak.
    cpu: float
    on_demand_only: bool = False


APPS = {
    "web": App(30, 0.5, 0.9),
    "api": App(24, 0.5, 0.5),
    "search": App(12, 0.5, 1.3),
    "worker": App(20, 0.7, 0.4),
    "cart": App(8, 0.5, 0.3),
    "mail": App(3, 1, 0.25),
    "auth": App(2, 1, 0.5),
    "payments": App(10, 0.6, 0.7, on_demand_only=True),
}


class StockOut(NamedTuple):
    start: float
    end: float
    survivors: int  # The cloud takes back all spot nodes but so many.


class Script:
    """What happens to every set-up alike. Times are seconds from the start."""

    def __init__(self, seed: int, days: float) -> None:
        rng, self.length = random.Random(seed), days * DAY
        self._peaks = {app: rng.uniform(12, 16) * HOUR for app in APPS}
        starts = (day * DAY + rng.uniform(1, 5 if days < 1 else 20) * HOUR for day in range(0, math.ceil(days), 3))
        self.stock_outs = [StockOut(at, at + rng.uniform(2, 6) * HOUR, rng.randint(0, 6)) for at in starts]
        workdays = [day for day in range(math.ceil(days)) if day % 7 < 5]
        self.rollouts = [(day * DAY + rng.uniform(9, 17) * HOUR, app) for day in workdays for app in APPS]

    def replicas(self, app: str, at: float) -> int:
        """A daily wave, which is a fifth lower at the weekend. It is followed every quarter of an hour."""
        at, (peak, trough, *_) = at // (15 * MINUTE) * 15 * MINUTE, APPS[app]
        wave = (1 + math.cos(2 * math.pi * (at - self._peaks[app]) / DAY)) / 2
        return round(peak * (trough + (1 - trough) * wave * (0.8 if at // DAY % 7 >= 5 else 1)))

    def stock_out(self, at: float) -> StockOut | None:
        return next((each for each in self.stock_outs if each.start <= at < each.end), None)

    def bound(self, at: float) -> float:
        """The cheapest whole nodes that have enough CPU, as if pods could be split and nodes came and went at once."""
        cpu = {app: self.replicas(app, at) * APPS[app].cpu for app in APPS}
        nodes = math.ceil(round(sum(cpu.values()) / NODE_CPU, 9))
        spot = nodes - math.ceil(round(sum(cpu[app] for app in APPS if APPS[app].on_demand_only) / NODE_CPU, 9))
        if stock_out := self.stock_out(at):
            spot = min(spot, stock_out.survivors)
        return spot * SPOT_PRICE + (nodes - spot) * ON_DEMAND_PRICE
