"""Chooses the faults of a round."""

from tests.support.chaos.faults import FAULTS


async def play_drawn_round(rig, announce=print):
    """The seed fixes the faults and their order. How they fall among the moves differs from run to run."""
    faults, seconds = rig.random.sample(FAULTS, rig.random.randint(1, 3)), rig.random.uniform(0, 3)
    announce(f"round {rig.round + 1}: {', '.join(fault.__name__ for fault in faults)} for {seconds:.1f} s")
    await rig.play(*faults, seconds=seconds)
    return faults
