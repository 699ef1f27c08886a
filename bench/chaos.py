"""Plays random faults against two replicas of Evenkeel on a real control plane, and checks its promises after each."""

import argparse
import asyncio
import random
import sys
import traceback
from collections import Counter
from time import monotonic

from bench.load import positive
from bench.report import progress
from extender.errors import UserError
from extender.sandbox import sandbox
from tests.support.chaos.draw import play_drawn_round
from tests.support.chaos.faults import FAULTS
from tests.support.chaos.rig import Rig
from tests.support.cluster import Cluster


async def run(seed: int, minutes: float) -> bool:
    played = Counter({fault.__name__: 0 for fault in FAULTS})
    async with sandbox(kubelet=False) as box, Cluster.attach(box.plane) as cluster, Rig.start(cluster, seed) as rig:
        end = monotonic() + 60 * minutes
        try:
            while monotonic() < end:
                played.update(fault.__name__ for fault in await play_drawn_round(rig, progress))
        except (AssertionError, TimeoutError):
            for title, text in cluster.post_mortem():
                print(f"--- {title}\n{text}", file=sys.stderr)
            traceback.print_exc()
            print(f"FAILED in round {rig.round} of seed {seed}")
            return False
    for name, count in played.items():
        print(f"{count:5} {name.replace('_', ' ')}")
    print(f"Seed {seed}: {rig.round} rounds, {rig.auditor.evictions.total()} evictions, no promise broken.")
    print(f"Moves paused for too many misses {rig.pauses} time(s); the run then deleted the ConfigMap.")
    return True


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.chaos", description=__doc__)
    parser.add_argument("--minutes", type=positive, default=10, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="fixes the faults; default: random")
    args = parser.parse_args()
    progress(f"seed {args.seed}")
    try:
        return 0 if asyncio.run(run(args.seed, args.minutes)) else 1
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
