"""Start a real control plane on this machine, and show where replicas land with and without Evenkeel."""

import argparse
import asyncio
import signal
import sys
from contextlib import AsyncExitStack

from extender.sandbox import sandbox
from extender.sandbox.demo import Demo
from extender.sandbox.picture import Screen


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--keep", action="store_true", help="leave the cluster running afterwards, until Ctrl-C")


def run(args: argparse.Namespace) -> int:
    return asyncio.run(_run(args.keep))


async def _run(keep: bool) -> int:
    screen = Screen(sys.stdout)
    task = asyncio.current_task()
    assert task is not None
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)

    status = 128 + signal.SIGINT
    try:
        screen.say("Starting etcd, the API server, the controllers and the scheduler on loopback...")
        async with sandbox() as box, AsyncExitStack() as stack:
            demo = Demo(box, screen)
            await demo.play(stack)
            status = 0
            if keep:
                demo.invite()
                await asyncio.Event().wait()
    except asyncio.CancelledError:
        pass
    screen.say("", "The sandbox is stopped and its files are removed.")
    return status
