"""Write the sample data directory of today's format. Never run it once that format is released.

python -m sap_assets_tests.formats.write
"""

import tarfile
import tempfile
from pathlib import Path

from sap_assets.state.upgrade import SCHEMA_VERSION
from sap_assets_tests.support.project import Site


def sample_file(version):
    return Path(__file__).with_name(f"format_{int(version)}.tar.xz")


def fill(site):
    site.cli("init", "--demo")
    site.replace('key = "category" }', 'key = "category", scope = true }')
    site.replace("open_to_all_users = true", "")
    site.replace('recipe = "demo_product"', "recipe = \"demo_product\"\nfilter = 'Price lt 20'")
    site.sync("products")
    for command in ("forget products ProductID=HT-1060", "rap propose"):
        assert site.cli(*command.split()).status == 0
    site.sync("products")
    lines = site.cli("export", "products", "--json").json
    site.path.with_name("last_sequence.txt").write_text(str(lines[-1]["sequence"]), "utf-8")


def without_owner(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        fill(Site(Path(folder)))
        with tarfile.open(sample_file(SCHEMA_VERSION), "w:xz") as archive:
            archive.add(folder, ".", filter=without_owner)
