"""The names that programs import."""

import re
import subprocess
import sys
from pkgutil import resolve_name

import pytest

import sap_assets
from sap_assets_tests.support.outside import ROOT

# The import paths in the manual and the examples of 0.1.0, apart from the top-level ones.
RELEASED = [
    "sap_assets.defs.component:SapAssetsComponent",
    "sap_assets.index.evaluation:Report",
    "sap_assets.index.evaluation:check_hits",
    "sap_assets.index.evaluation:evaluate",
    "sap_assets.index.evaluation:load_cases",
    "sap_assets.index.prompt:build_prompt",
    "sap_assets.rap:Leave",
    "sap_assets.rap:Propose",
]


def test_each_public_name_can_be_imported_and_is_offered_for_completion():
    assert all(getattr(sap_assets, name) is not None for name in sap_assets.__all__)
    assert {"SapAssetsError", "Searcher", "build_definitions"} <= {*sap_assets.__all__}
    assert {*sap_assets.__all__} <= {*dir(sap_assets)}


def test_an_unknown_name_is_an_import_error():
    with pytest.raises(ImportError, match="Seacher"):
        from sap_assets import Seacher  # noqa: F401


@pytest.mark.parametrize("path", RELEASED)
def test_a_released_import_path_gives_the_same_object_as_the_short_one(path):
    assert resolve_name(path) is getattr(sap_assets, path.partition(":")[2])


def test_only_the_names_for_dagster_load_dagster_or_another_large_library():
    names = ", ".join({*sap_assets.__all__} - {"build_definitions", "SapAssetsComponent"})
    large = {"dagster", "fastapi", "hdbcli", "mcp", "pandas", "qdrant_client"}
    code = (
        f"import sys, sap_assets.cli; from sap_assets import {names}; "
        f"print(sorted({large} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"[]"


def test_the_manual_and_the_examples_import_only_public_names():
    files = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/*.py")]
    text = "\n".join(file.read_text(encoding="utf-8") for file in files)
    imports = re.findall(r"from (sap_assets\b\S*) import (\w+(?:, \w+)*)", text)

    assert {module for module, _ in imports} == {"sap_assets"}
    assert {name for _, names in imports for name in names.split(", ")} <= {*sap_assets.__all__}
