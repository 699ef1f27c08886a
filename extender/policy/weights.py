"""What the operator can tune."""

import math
from fractions import Fraction
from typing import NamedTuple

from extender.model.annotations import Floor


class Policy(NamedTuple):
    """The weights are whole multiples of 1/`unit`. In floating point, rounding could make equal costs unequal."""

    pool: int
    spread: int
    zone: int
    unit: int
    floor: Floor

    @classmethod
    def of(cls, pool: Fraction, spread: Fraction, zone: Fraction, floor: Floor) -> "Policy":
        unit = math.lcm(pool.denominator, spread.denominator, zone.denominator)
        return cls(int(pool * unit), int(spread * unit), int(zone * unit), unit, floor)
