"""The command line: one module a command, imported only when it runs."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from extender import __version__
from extender.cli.flags import command_first
from extender.errors import ApiError, UserError
from extender.text import printable

__all__ = ["main"]

_COMMANDS = {
    "serve": "run the extender, and the rebalancer if it is on; settings come from EVENKEEL_* variables",
    "scheduler-config": "print the kube-scheduler configuration that we recommend",
    "plan": "print the moves that would be made and what they save, from the cluster or from saved objects",
    "explain": "say why a pod is where it is, and why it will or will not move",
    "pause": "let no further move start, in the whole cluster; placing goes on",
    "resume": "end a pause",
    "undo": "undo open surge moves and remove our deletion costs, before an uninstall",
    "demo": "show the main job on a real control plane on this machine",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = command_first(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="kubectl evenkeel" if os.path.basename(sys.argv[0]).startswith("kubectl-") else "evenkeel",
        description="Keeps replicas spread over the cheapest nodes that have room.",
    )
    parser.add_argument("--version", action="version", version=f"evenkeel {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    try:
        for name, summary in _COMMANDS.items():
            command = commands.add_parser(name, help=summary, description=summary)
            if words[:1] == [name]:
                module = importlib.import_module(f"extender.cli.{name.replace('-', '_')}")
                module.configure(command)
                # Intermixed, so that flags may stand between a pod's name and its files.
                status: int = module.run(command.parse_intermixed_args(words[1:]))
                sys.stdout.flush()
                return status
        parser.parse_args(words)  # It prints the help, the version or an error, and exits.
        return 2
    except (UserError, ApiError) as error:
        for line in str(error).split("\n") if isinstance(error, UserError) else [str(error)]:
            print(f"evenkeel: {printable(line)}", file=sys.stderr)
        return error.status if isinstance(error, UserError) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again as it exits.
        return 141
