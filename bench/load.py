"""Puts load on a running Evenkeel and reports its latency.

    kubectl get nodes -o name | python -m bench.load --nodes - --url http://127.0.0.1:8888

It creates nothing in the cluster. The target does count each invented pod on its winner until that assumption expires,
15 s later. Meanwhile those nodes look fuller, which can sway ties and put moves off.
"""

import argparse
import itertools
import math
import ssl
import sys
from collections.abc import Sequence
from pathlib import Path
from time import monotonic

from bench.generator import Connection, Timings, requests
from bench.report import Lines, Report, progress
from bench.synthetic.fleet import Fleet
from extender.errors import UserError
from extender.scheduler_config import DEFAULT_URL

_INVENTED_NODES = 1020


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m bench.load", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--url", default=DEFAULT_URL, help="the extender (default: %(default)s)")
    add("--verb", choices=("prioritize", "filter"), default="prioritize", help="with the shortlist on, use filter")
    add("--nodes", metavar="FILE", help="node names, one a line, or - for stdin (default: invented ones)")
    add("--rate", type=positive, help="calls a second, open loop (default: closed loop, as the scheduler calls)")
    add("--seconds", type=positive, default=10, help="for how long (default: %(default)s)")
    add("--owners", type=positive, default=500, help="how many workloads the pods belong to (default: %(default)s)")
    add("--tls-dir", type=Path, help="a folder with ca.crt, tls.crt and tls.key, for mutual TLS")
    add("--out", type=Path, default=Path("bench/results"), help="for the JSON and the plot (default: %(default)s)")
    return parser


def positive(source: str) -> float:
    if not 0 < (number := float(source)) < math.inf:
        raise ValueError
    return number


def _names(source: str) -> list[str]:
    try:
        text = sys.stdin.read() if source == "-" else Path(source).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise UserError(f"cannot read the node names in {source}: {error}") from None
    names = sorted({line.split()[0].removeprefix("node/") for line in text.splitlines() if line.strip()})
    if not names:
        raise UserError(f"there are no node names in {source}")
    return names


def _tls(folder: Path) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=folder / "ca.crt")
        context.load_cert_chain(folder / "tls.crt", folder / "tls.key")
    except OSError as error:
        raise UserError(f"cannot load ca.crt, tls.crt and tls.key from {folder}: {error}") from None
    return context


def measure(args: argparse.Namespace) -> Report:
    fleet = Fleet(_INVENTED_NODES, 0, seed=0)
    nodes = _names(args.nodes) if args.nodes else [machine.name for machine in fleet.machines]
    fleet.namespaces = ["evenkeel-load"]  # Keeps the pods' affinity terms from selecting real ones.
    owners = [fleet.new_workload() for _ in range(math.ceil(args.owners))]
    offered = len(nodes) - len(nodes) // 51
    bodies = requests(itertools.cycle(owners), nodes, offered)
    timings = Timings()
    with Connection(args.url, args.verb, _tls(args.tls_dir) if args.tls_dir else None) as connection:
        began = shown = monotonic()

        def show() -> None:
            nonlocal shown
            if monotonic() - shown > 2:
                shown = monotonic()
                progress(f"{timings.calls:,} calls")

        if args.rate:
            timed = itertools.islice(bodies, math.ceil(args.rate * args.seconds))
            connection.run(timed, rate=args.rate, into=timings, each=show)
        else:
            in_time = itertools.takewhile(lambda _: not timings.calls or monotonic() - began < args.seconds, bodies)
            connection.run(in_time, into=timings, each=show)

    mode = f"open loop at {args.rate:g} a second" if args.rate else "closed loop"
    report = Report("load", f"{args.verb} with {offered:,} names, {mode}")
    report.add("Latency", {**timings.row(), "calls/s": timings.calls / timings.seconds})
    own = {"p99 lateness ms": timings.lateness.get_value_at_percentile(99) / 1000}
    share = {"share of the time": 1 - timings.waiting / timings.seconds}
    report.add("The generator itself", own if args.rate else share)
    report.add("Replies", {"decoded": len(timings.samples), "share with one winner": timings.winners()})
    if not timings.winners():
        progress("No reply named a winner, so the policy was not measured. Give the cluster's own names with --nodes;")
        progress("the target must be ready, and filter names a winner only with EVENKEEL_SHORTLIST=on.")
    report.charts.append(Lines("Latency", "slowest call in N", "ms", {args.verb: timings.curve()}, log=True))
    return report


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    try:
        measure(args).publish(args.out)
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
