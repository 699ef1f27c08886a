"""Fuzzes the parsers with atheris, all of them or those named. An input that fails is saved; --replay runs it again."""

import argparse
import logging
import re
import subprocess
import sys
from pathlib import Path


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.fuzz", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="TARGET")
    parser.add_argument("--seconds", type=int, default=20, help="for each target (default: %(default)s)")
    parser.add_argument("--out", type=Path, default=Path("bench/results/fuzz"), help="(default: %(default)s)")
    parser.add_argument("--replay", type=Path, metavar="FILE")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker:
        _work(args.names[0], args.seconds, args.out)
        return 0
    from bench.fuzz.targets import TARGETS

    if unknown := [name for name in args.names if name not in TARGETS]:
        parser.error(f"there is no target {unknown[0]!r}; choose from {', '.join(TARGETS)}")
    if args.seconds < 1 or (args.replay and len(args.names) != 1):
        parser.error("--seconds takes 1 or more, and --replay takes one TARGET")
    if args.replay:
        TARGETS[args.names[0]].run(args.replay.read_bytes())
        return 0
    return int(not all([_supervise(name, args.seconds, args.out) for name in args.names or TARGETS]))  # noqa: C419


def _supervise(name: str, seconds: int, out: Path) -> bool:
    """libFuzzer ends its process, so each target gets its own."""
    command = [sys.executable, "-m", "bench.fuzz", name, "--worker", f"--seconds={seconds}", f"--out={out}"]
    worker = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
    runs = re.search(r"number_of_executed_units: (\d+)", worker.stdout)
    print(f"{name:16} {int(runs[1]) if runs else 0:>10,} inputs  {'FAILED' if worker.returncode else 'ok'}", flush=True)
    if worker.returncode:
        lines = [line for line in worker.stdout.splitlines() if not line.startswith(("#", "INFO", "stat::"))]
        print("\n".join(f"    {line[:200]}" for line in lines[-30:]))
    return not worker.returncode


def _work(name: str, seconds: int, out: Path) -> None:
    try:
        import atheris
    except ImportError:
        sys.exit("this needs atheris: run `make fuzz`")
    with atheris.instrument_imports(include=["extender"]):
        import extender.cli.explain  # noqa: F401 (the command line would import it later, uninstrumented)
        from bench.fuzz.targets import TARGETS

    logging.disable()
    corpus = out / name
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(TARGETS[name].corpus):
        (corpus / f"seed-{number}").write_bytes(seed)
    flags = [f"-max_total_time={seconds}", "-timeout=10", "-rss_limit_mb=1024", "-print_final_stats=1"]
    atheris.Setup([sys.argv[0], *flags, f"-artifact_prefix={corpus}-", str(corpus)], TARGETS[name].run)
    atheris.Fuzz()


if __name__ == "__main__":
    sys.exit(main())
