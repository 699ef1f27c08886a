"""Finds the control plane's programs, fetching pinned conda-forge builds into the user's cache on first use."""

import asyncio
import fcntl
import os
import platform
import re
import shutil
import sys
from pathlib import Path

from extender.errors import SettingsError, UserError

KUBERNETES_RELEASES = ("1.29.4", "1.30.3", "1.31.4", "1.32.3", "1.33.4", "1.34.3")
ETCD_RELEASE = "3.4.16"
PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")

_BRING_YOUR_OWN = f"Set EVENKEEL_SANDBOX_BINARIES to a folder that holds {', '.join(PROGRAMS)}."


def kubernetes_release() -> str:
    """The pinned release that EVENKEEL_SANDBOX_VERSION names, as `1.31` or `1.31.4`; by default the newest."""
    wanted = os.environ.get("EVENKEEL_SANDBOX_VERSION") or KUBERNETES_RELEASES[-1]
    for release in KUBERNETES_RELEASES:
        if wanted.removeprefix("v") in (release, release.rpartition(".")[0]):
            return release
    raise SettingsError(f"EVENKEEL_SANDBOX_VERSION is {wanted!r}; it takes one of {', '.join(KUBERNETES_RELEASES)}")


async def control_plane_binaries() -> Path:
    """The folder that holds PROGRAMS."""
    if own := os.environ.get("EVENKEEL_SANDBOX_BINARIES"):
        folder = Path(own).expanduser().absolute()
        if missing := [name for name in PROGRAMS if not shutil.which(folder / name)]:
            raise UserError(f"EVENKEEL_SANDBOX_BINARIES is {own}, which has no executable {', '.join(missing)}")
        return folder
    return await fetch(f"kubernetes-server=={kubernetes_release()}", f"etcd=={ETCD_RELEASE}")


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "evenkeel"


async def fetch(*specs: str) -> Path:
    """Installs conda-forge packages such as `kubernetes-helm==3.19.0`, once, and returns their `bin` folder."""
    prefix = cache_folder() / re.sub(r"[^\w.+]+", "-", "+".join(specs))
    complete = prefix / ".complete"
    if complete.exists():
        return prefix / "bin"
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        lock = (prefix.parent / f"{prefix.name}.lock").open("w")
    except OSError as error:
        raise UserError(f"cannot write to the cache folder {prefix.parent}: {error.strerror}") from error
    with lock:
        await _acquire(lock.fileno())
        if not complete.exists():
            shutil.rmtree(prefix, ignore_errors=True)  # What an interrupted fetch left.
            await _install(specs, prefix)
            complete.touch()
    return prefix / "bin"


async def _acquire(lock: int) -> None:
    # Polled, because a thread blocked in flock could not be interrupted by Ctrl-C.
    while True:
        try:
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            await asyncio.sleep(0.2)


async def _install(specs: tuple[str, ...], prefix: Path) -> None:
    try:
        import rattler
        from rattler.exceptions import SolverError
    except ImportError as error:
        raise UserError("the sandbox needs an extra: pip install 'evenkeel[sandbox]'") from error

    wanted = " and ".join(specs)
    print(f"Fetching {wanted} from conda-forge into {prefix}. This happens once.", file=sys.stderr)
    downloads = prefix / ".downloads"
    try:
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=downloads / "index", show_progress=True),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        megabytes = sum(record.size or 0 for record in records) / 1e6
        print(f"Downloading {len(records)} packages, {megabytes:.0f} MB", file=sys.stderr)
        await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=True)
    except SolverError as error:
        system = f"{platform.system()} on {platform.machine()}"
        raise UserError(f"conda-forge has no build of {wanted} for {system}. {_BRING_YOUR_OWN}") from error
    except Exception as error:  # rattler's exceptions share no base class.
        raise UserError(f"could not fetch {wanted} from conda-forge: {error}. {_BRING_YOUR_OWN}") from error
    finally:
        shutil.rmtree(downloads, ignore_errors=True)
