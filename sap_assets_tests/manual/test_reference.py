"""The pages in docs/reference/ say what the code does."""

import re

import dagster as dg
import pytest
import yaml

from manual.docstrings import describe_field
from manual.markup import UNDESCRIBED
from manual.pages import PAGES, REFERENCE, render
from sap_assets import build_definitions
from sap_assets.config import Project
from sap_assets.config.base import Table
from sap_assets_tests.support.outside import ROOT


def page(name):
    return (REFERENCE / name).read_text(encoding="utf-8")


def source():
    return "\n".join(file.read_text(encoding="utf-8") for file in ROOT.glob("sap_assets/**/*.py"))


@pytest.mark.parametrize("name", PAGES)
def test_a_page_is_up_to_date(name):
    assert page(name) == render(name), "Run `make docs`."


@pytest.mark.parametrize("name", PAGES)
def test_everything_on_a_page_has_a_description(name):
    assert [line for line in render(name).splitlines() if UNDESCRIBED in line] == []


def test_a_setting_without_a_docstring_does_not_borrow_its_neighbours():
    assert describe_field(Sample, "described") == "On two lines."
    assert describe_field(Sample, "bare") == UNDESCRIBED


class Sample(Table):
    bare: int
    described: int
    """On two
    lines."""


def test_every_setting_in_the_files_schema_has_a_row():
    tables = Project.model_json_schema()["$defs"].values()
    settings = {name for table in tables for name in table["properties"]}

    assert "page_size" in settings
    assert settings - {*re.findall(r"^\| `(\w+)` \|", page("settings.md"), re.MULTILINE)} == set()


def test_every_environment_variable_of_ours_is_listed():
    read = {*re.findall(r'"((?:SAP_ASSETS|SAP_APPROVER|AICORE|DAGSTER)_[A-Z_]+)"', source())}
    internal = {"SAP_ASSETS_COPIED_FROM_DOTENV"}

    assert "AICORE_SERVICE_KEY" in read
    assert {name for name in read - internal if f"`{name}`" not in page("settings.md")} == set()


def test_every_class_of_run_config_is_listed():
    classes = re.findall(r"class (\w+)\(dg\.Config\)", source())
    listed = (ROOT / "manual" / "settings.py").read_text(encoding="utf-8")

    assert classes and [name for name in classes if name not in listed] == []


def test_the_example_of_run_config_fits_the_demos_job(site):
    site.cli("init", "--demo")
    job = build_definitions(site.path).resolve_job_def("partners_sync")
    example = yaml.safe_load(re.search(r"```yaml\n(.*?)```", page("settings.md"), re.DOTALL)[1])

    checked = dg.validate_run_config(job, example)

    assert checked["ops"]["partners__pages"]["config"]["allow_deletes"] == 500
