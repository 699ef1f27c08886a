"""`evenkeel plan`"""

import argparse
from collections.abc import Sequence
from itertools import islice

from extender.cli import snapshot
from extender.cli.output import Progress, listing, print_json, say, table
from extender.cli.snapshot import Snapshot
from extender.planning.planner import Planner
from extender.planning.simulation import carried_out
from extender.planning.summary import Summary, summarise
from extender.planning.verdicts import Plan, Stay


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", metavar="FILE", help="saved `kubectl get -o json` or `-o yaml`; - is stdin")
    add_common_flags(parser)
    parser.epilog = (
        "With no FILE it reads the cluster of your kubeconfig. It changes nothing. EVENKEEL_* variables override the "
        "settings, as in: EVENKEEL_CHEAP_POOLS=pool=spot evenkeel plan"
    )


def add_common_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-f", "--filename", action="append", default=[], metavar="FILE", help="the same, as kubectl has it")
    add("-o", "--output", choices=("text", "json"), default="text", help="(%(default)s)")


def run(args: argparse.Namespace) -> int:
    seen = snapshot.load(args.files + args.filename)
    planner, progress = Planner(seen.inputs), Progress()
    for _ in islice(planner.steps(), 0, None, 1000):
        progress(f"Planning: {len(planner.plan.moves):,} moves so far")
    before = summarise(seen.inputs.cluster)
    with carried_out(seen.inputs, planner.plan) as cluster:
        after = summarise(cluster)
    (_print_json if args.output == "json" else _print_text)(seen, planner.plan, before, after)
    return 0


def _print_json(seen: Snapshot, plan: Plan, before: Summary, after: Summary) -> None:
    def figures(summary: Summary) -> dict[str, object]:
        return {
            "skew": summary.skew,
            "skewedWorkloads": summary.skewed_workloads,
            "onDemandCpu": summary.on_demand_cpu / 1000,
            "onDemandNodesWithOnlyDaemonSets": summary.idle_on_demand,
        }

    moves = [
        {"pod": m.pod.key, "from": m.pod.node, "to": m.target, "reason": m.reason, "code": m.motive, "surge": m.surge}
        for m in plan.moves
    ]
    stays = [{"pod": s.pod.key, "node": s.pod.node, "reason": s.reason, "code": s.block} for s in _sorted(plan.stays)]
    print_json(
        {
            "moves": moves,
            "stays": stays,
            "before": figures(before),
            "after": figures(after),
            "settings": seen.inputs.settings.for_plans,
            "settingsFrom": seen.settings_from,
            "notes": seen.notes,
        }
    )


def _print_text(seen: Snapshot, plan: Plan, before: Summary, after: Summary) -> None:
    cluster = seen.inputs.cluster
    cheap = sum(0 <= info.group.pool < cluster.nodes.on_demand for info in cluster.node_infos.values())
    nodes, pods = len(cluster.node_infos), len(cluster.pods)
    say(f"Read {nodes:,} node(s), {cheap:,} of them cheap, and {pods:,} pod(s) from {seen.source}.")
    say()
    say(f"Moves ({len(plan.moves)})" if plan.moves else "No pod would move.")
    if plan.moves:
        rows = [(m.pod.key, m.pod.node, m.target, m.reason + " (replacement first)" * m.surge) for m in plan.moves]
        table(("POD", "FROM", "TO", "REASON"), rows)
    if plan.stays:
        say()
        say(f"Better off elsewhere, but staying ({len(plan.stays)})")
        alike: dict[object, list[Stay]] = {}
        for stay in _sorted(plan.stays):
            alike.setdefault((stay.pod.shape.owner or stay.pod.uid, stay.reason), []).append(stay)
        table(
            ("POD", "REASON"),
            [(s[0].pod.key + f" and {len(s) - 1} more" * (len(s) > 1), s[0].reason) for s in alike.values()],
        )
    say()
    table(
        ("", "BEFORE", "AFTER"),
        [
            ("Largest skew in a pool", before.skew, after.skew),
            ("Workloads with a skew above 1", before.skewed_workloads, after.skewed_workloads),
            (
                "CPU requested on on-demand nodes",
                f"{before.on_demand_cpu / 1000:.10g}",
                f"{after.on_demand_cpu / 1000:.10g}",
            ),
        ],
    )
    say()
    if after.idle_on_demand:
        say(f"On-demand nodes left with only DaemonSet pods ({len(after.idle_on_demand)})")
        idle = set(before.idle_on_demand)
        listing(name + " (already)" * (name in idle) for name in after.idle_on_demand)
    else:
        say("No on-demand node would be left with only DaemonSet pods.")
    print_basis(seen)


def print_basis(seen: Snapshot) -> None:
    say()
    say(f"Settings, from {seen.settings_from}")
    shown = seen.inputs.settings.for_plans
    for name in ("EVENKEEL_CHEAP_POOLS", "EVENKEEL_SPOT_NODES"):
        shown[name] = shown[name] or "(the spot labels)"
    listing((f"{name}={value}" for name, value in shown.items()), "  ")
    if seen.notes:
        say()
        say("Notes")
        for note in seen.notes:
            say(f"  {note}")


def _sorted(stays: Sequence[Stay]) -> list[Stay]:
    return sorted(stays, key=lambda stay: stay.pod.key)
