"""`evenkeel pause`"""

import argparse
import asyncio
import os
import sys
from time import time

from extender.cli.flags import add_cluster_flags, connect, duration
from extender.cli.output import say
from extender.controller import state_format
from extender.controller.pause import PAUSED, pause_reason, pause_value
from extender.controller.state_format import CONFIG_MAP, UnreadableState
from extender.errors import ApiError, UserError
from extender.kube.installation import find_state
from extender.model import kinds
from extender.model.fields import Json


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--for", dest="length", type=_length, metavar="DURATION", help="by default, until `resume`")
    add_installation_flags(parser)
    parser.epilog = f"With kubectl alone: kubectl -n evenkeel annotate --overwrite configmap {CONFIG_MAP} {PAUSED}=true"


def add_installation_flags(parser: argparse.ArgumentParser) -> None:
    add_cluster_flags(parser)
    parser.add_argument("-n", "--namespace", metavar="NS", help="the one that Evenkeel runs in; by default it is found")


def run(args: argparse.Namespace) -> int:
    _, stored = asyncio.run(annotate(args, pause_value(args.length and time() + args.length)))
    say(f"Moves are paused {pause_reason(stored, 0.0)}. Pods are still placed.")
    try:
        state, published = state_format.decode(stored.get("data"))
    except UnreadableState:
        return 0
    if "EVENKEEL_MOVE_SCHEDULE" not in published:
        raise UserError("but the Evenkeel that runs here is too old to obey; set EVENKEEL_REBALANCE=off in it")
    for move in state.in_flight.values():
        say(f"In flight, and allowed to end: {move.namespace}/{move.pod} from {move.source} to {move.target}")
    if (mode := published.get("EVENKEEL_REBALANCE")) != "on":
        print(f"EVENKEEL_REBALANCE is {mode}, so nothing was moving. The pause holds if it is set on.", file=sys.stderr)
    return 0


async def annotate(args: argparse.Namespace, value: str | None) -> tuple[Json, Json]:
    """Sets or removes the pause. Returns our ConfigMap before and after."""
    namespace = args.namespace or os.environ.get("EVENKEEL_NAMESPACE", "").strip()
    async with connect(args) as client:
        try:
            before = await find_state(client, namespace)
            if before is None:
                where = f"in the namespace {namespace}" if namespace else f"at {client.host}"
                hint = "; -n names Evenkeel's own namespace, since a pause is for the whole cluster" * bool(namespace)
                raise UserError(f"Evenkeel does not run {where}: there is no ConfigMap {CONFIG_MAP}{hint}")
            path = kinds.CONFIG_MAP.path(before["metadata"]["namespace"], CONFIG_MAP)
            return before, await client.call("PATCH", path, {"metadata": {"annotations": {PAUSED: value}}})
        except ApiError as error:
            if error.status != 403:
                raise
            raise UserError(f"this takes the rights to get and patch the ConfigMap {CONFIG_MAP}: {error}") from None


def _length(source: str) -> float:
    if (seconds := duration(source)) < 1:
        raise argparse.ArgumentTypeError(f"{source!r} is shorter than a second; leave --for out to pause until resumed")
    return seconds
