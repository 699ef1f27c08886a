"""Finds promtool, which conda-forge does not have."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from extender.sandbox.binaries import cache_folder

PACKAGES = ("promtool", "prometheus")  # It has a package of its own only from Debian 13.


def find():
    """The one on PATH, or else one unpacked from the system's apt sources into our cache. Installs nothing."""
    cached = cache_folder() / "promtool"
    found = shutil.which("promtool") or shutil.which(cached)
    if found:
        return found
    if not shutil.which("apt-get"):
        pytest.fail("this test needs promtool on PATH; it comes with Prometheus")
    cached.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cached.parent) as scratch:
        _unpack(Path(scratch)).replace(cached)
    return cached


def _unpack(folder):
    (folder / "lists" / "partial").mkdir(parents=True)
    # With package lists of its own, apt needs no root.
    apt = ["apt-get", "-q", "-o", f"Dir::State::Lists={folder / 'lists'}", "-o", f"Dir::Cache={folder}"]
    output = ""
    for arguments in (["update"], *(["download", package] for package in PACKAGES)):
        output += subprocess.run([*apt, *arguments], cwd=folder, capture_output=True, text=True).stderr
        for package in folder.glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, folder], check=True)
            return folder / "usr" / "bin" / "promtool"
    pytest.fail(f"this test needs promtool: put it on PATH. apt could not fetch it:\n{output}")
