"""Pinned packages from npm, installed once into a cache outside the repository."""

import subprocess

from filelock import FileLock
from platformdirs import user_cache_path

from sap_assets_tests.support.outside import unavailable


def npm_package(program, name, version):
    """The folder of the installed package."""
    cache = user_cache_path("sap-assets-tests", ensure_exists=True)
    folder = cache / f"{name.replace('/', '-')}-{version}"
    with FileLock(f"{folder}.lock"):
        if not (folder / "installed").exists():
            command = [program("npm"), "install", "--prefix", folder, f"{name}@{version}"]
            npm = subprocess.run(command, capture_output=True, encoding="utf-8")
            if npm.returncode:
                unavailable(f"{name} could not be installed: {npm.stderr[-500:]}")
            (folder / "installed").touch()
    return folder / "node_modules" / name
