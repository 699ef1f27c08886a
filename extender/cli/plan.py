"""`evenkeel plan`"""

import argparse

from extender.cli import snapshot
from extender.cli.flags import add_reading_flags, duration
from extender.cli.output import print_json
from extender.cli.report.as_json import as_json
from extender.cli.report.as_text import print_text
from extender.cli.report.contents import gather


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", metavar="FILE", help="saved JSON or YAML, a folder of it, or - for stdin")
    add_reading_flags(parser, "text", "json", "html")
    parser.add_argument("-n", "--namespace", metavar="NS", help="list only its pods; the plan is still the cluster's")
    parser.add_argument(
        "--what-if-time",
        type=duration,
        default="5s",
        metavar="DURATION",
        help="the most time to spend on what further settings would save; 0 skips that (%(default)s)",
    )
    parser.epilog = (
        "With no FILE it reads the cluster of your kubeconfig. It changes nothing. EVENKEEL_* variables override the "
        "settings, as in: EVENKEEL_CHEAP_POOLS=pool=spot EVENKEEL_PRICES=prices.csv evenkeel plan"
    )


def run(args: argparse.Namespace) -> int:
    report = gather(snapshot.load(args), args.what_if_time, args.namespace)
    if args.output == "json":
        print_json(as_json(report))
    elif args.output == "html":
        from extender.cli.report.as_html import as_html  # Importing Jinja takes longer than a small plan.

        print(as_html(report))
    else:
        print_text(report)
    return 0
