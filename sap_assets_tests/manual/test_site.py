"""The manual builds as a site, and its links and those of the other pages lead somewhere."""

import logging
import shutil

import pytest
from lxml import html
from mkdocs.commands.build import build
from mkdocs.config import load_config
from mkdocs.exceptions import Abort

from sap_assets_tests.support.outside import ROOT


def build_site(repository, folder, **settings):
    build(load_config(str(repository / "mkdocs.yml"), site_dir=str(folder), **settings))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The site. The build is strict, so a broken link or a page outside the nav fails it."""
    build_site(ROOT, folder := tmp_path_factory.mktemp("site"))
    return folder


def test_the_site_builds_with_the_pages_outside_docs(built):
    pages = {file.relative_to(built).as_posix() for file in built.rglob("*.html")}

    assert {"index.html", "reference/settings.html", "repository/index.html"} <= pages
    assert {"repository/CHANGELOG.html", "repository/examples/index.html"} <= pages


def test_no_page_loads_anything_from_another_host(built):
    for file in built.rglob("*.html"):
        loaded = html.parse(file).xpath("//@src | //link/@href")
        assert loaded and [address for address in loaded if "//" in address] == []


def test_a_code_block_inside_a_list_is_shown_as_code(built):
    blocks = html.parse(built / "scaling.html").xpath("//pre/code/text()")

    assert any(block.startswith("createuser") for block in blocks)


def test_each_broken_link_and_each_page_outside_the_nav_fails_the_build(tmp_path, caplog):
    files = {
        "docs/index.md": "[a](gone.md) [b](#no-heading) [c](../examples/gone.py)",
        "docs/orphan.md": "# Orphan",
        "README.md": "[a](docs/index.md#lost) [fine](docs/index.md) [fine](examples)",
        "CHANGELOG.md": "[a](docs/old.md)",
        "CONTRIBUTING.md": "[a](no_folder)",
        "examples/README.md": "[a](missing/sap_assets.toml)",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
    shutil.copy(ROOT / "mkdocs.yml", tmp_path)
    shutil.copytree(ROOT / "manual", tmp_path / "manual")

    with pytest.raises(Abort):
        build_site(tmp_path, tmp_path / "site", nav=["index.md"])

    warnings = [r.getMessage() for r in caplog.records if r.levelno == logging.WARNING]
    faults = ["gone.md", "#no-heading", "gone.py", "orphan", "#lost", "old.md", "no_folder"]
    faults.append("missing/sap_assets.toml")
    assert [fault for fault in faults if fault not in "".join(warnings)] == []
    assert len(warnings) == len(faults)
