import os
import shutil
import subprocess

import pytest

from sap_assets_tests.support.project import Site


@pytest.fixture
def small_disk(tmp_path):
    command = ["mount", "-t", "tmpfs", "-o", "size=512m", "tmpfs", tmp_path]
    if not shutil.which("mount") or subprocess.run(command, capture_output=True).returncode:
        pytest.skip("making a small disk needs the right to mount")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


# With nothing left, Dagster's storage fails first; with a little, the index refuses to write.
@pytest.mark.parametrize("left", [0, 20 * 2**20])
def test_a_full_disk_gives_a_clear_error_and_a_later_sync_recovers(sap, small_disk, left):
    site = Site(small_disk / "site").with_items(sap)
    assert site.cli("sync").status == 0
    sap.update("Items", "00001", Name="Turbine")
    sap.delete("Items", "00002")
    ballast = small_disk / "ballast"
    with ballast.open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(small_disk).free - left)

    failed = site.run("sync")

    assert (failed.status, failed.err.count("\n")) == (1, 1)
    assert "space" in failed.err
    ballast.unlink()
    assert site.cli("sync").status == 0
    assert [p["title"] for p in site.payloads()] == ["Turbine", "Item 3", "Item 4", "Item 5"]
