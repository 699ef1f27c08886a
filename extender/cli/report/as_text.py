"""The report for a terminal."""

from extender.cli.output import listing, say, table
from extender.cli.report import detail, overview
from extender.cli.report.contents import Report
from extender.cli.snapshot import Snapshot

_NAMES_WIDTH = 48


def print_text(report: Report) -> None:
    _print_overview(report)
    _print_nodes(report)
    _print_workloads(report)
    say()
    table(("SPREAD", "NOW", "AFTER"), detail.spread_rows(report), numbers=(1, 2))
    print_basis(report.seen)


def print_basis(seen: Snapshot) -> None:
    say()
    say(f"Settings, from {seen.settings_from}")
    listing((f"{name}={value}" for name, value in detail.settings_shown(seen).items()), "  ")
    if seen.notes:
        say()
        say("Notes")
        for note in seen.notes:
            say(f"  {note}")


def _print_overview(report: Report) -> None:
    notes = report.seen.notes
    say(overview.source(report) + " See the notes at the end." * bool(notes))
    say()
    say(overview.headline(report))
    for line in overview.scope(report):
        say(f"  {line}")
    table(("", "NOW", "AFTER", "SAVED"), overview.cost_rows(report), numbers=(1, 2, 3))
    for caveat in overview.caveats(report):
        say(f"  {caveat}")
    for title, rows in (
        ("NODES THAT GO OR COME", overview.node_rows(report, _NAMES_WIDTH)),
        ("ON-DEMAND NODES KEPT BY", overview.kept_rows(report, _NAMES_WIDTH)),
    ):
        if rows:
            say()
            table((title, "NODES", "A MONTH", ""), rows, numbers=(1, 2))
    if report.options:
        say()
    if rows := overview.option_rows(report):
        header = ("WITH A FURTHER SETTING", "SAVES MORE A MONTH", "NODES GO", "ADDED", "MOVES", "WHOLLY ON SPOT")
        table(header, rows, numbers=range(1, 6))
        say("  The counts are those of the whole plan with that setting.")
    if skipped := overview.options_skipped(report):
        say(f"  {skipped}")
    say()
    stages = ("NOW", "AFTER", "ONCE ALL RESTART")[: 3 if report.restarts.risk else 2]
    risks = [(name, *(f"{count:,}" for count in counts)) for name, counts in overview.risk_counts(report).items()]
    table((f"WORKLOADS AT RISK, OF {report.risks[0].workloads:,}", *stages), risks, numbers=(1, 2, 3))
    for line in overview.restart_outlook(report):
        say(f"  {line}")


def _print_nodes(report: Report) -> None:
    savings = report.savings
    for title, nodes in (
        ("Nodes left with only DaemonSet pods, which can go", savings.removed),
        ("Nodes that are added or put to use", savings.added),
        ("Nodes that are empty already", savings.idle),
    ):
        if nodes:
            say()
            say(f"{title} ({len(nodes):,})")
            listing(node.name + " (to be added)" * (node.name in savings.new) for node in nodes)
    if report.kept:
        say()
        say(f"On-demand nodes that stay ({len(report.kept):,})")
        table(("NODE", "KEPT BY", "REASON"), [(k.node.name, k.stay.pod.key, k.stay.reason) for k in report.kept])


def _print_workloads(report: Report) -> None:
    if workloads := detail.by_workload(report):
        say()
        say("Workloads with pods that move, or that would be better off elsewhere")
    for name, lines in workloads.items():
        say(f"  {name.key} ({name.kind})")
        for line in lines:
            say(f"    {line.verb:7}  {line.pods}  {line.where}: {line.reason}")
