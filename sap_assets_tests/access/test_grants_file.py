"""Grants from a CSV file, and the settings that cannot be understood."""

import pytest

from sap_assets.config import load_project
from sap_assets.config.fingerprints import fingerprint
from sap_assets.config.partial import load_usable_settings
from sap_assets.errors import ConfigError
from sap_assets_tests.support.grants import BY_PLANT, plants_of, read

SETTINGS = f"""
[systems.s4]
kind = "standin"
[access]
kind = "file"
file = "grants.csv"
[datasets.items]
system = "s4"
service = "/items"
recipe = "item"
[recipes.item]
entity_set = "Items"{BY_PLANT}"""


def read_file(site, text):
    site.write(SETTINGS).path.with_name("grants.csv").write_bytes(text.encode())
    return read(site)


@pytest.mark.parametrize(
    "text",
    [
        "user,dataset,plant\nanna,items,1000\nanna,items,(blank)\nmax,items,*\n",
        '\ufeffGrants;;\r\n\r\nPlant;"User";Dataset;Comment;\r\n1000; anna ;items;"a;\r\nb";\r\n'
        ";;;\r\n(Blank);anna;items\r\n*;max;items",
    ],
)
def test_a_file_is_read_as_people_and_spreadsheets_save_it(site, text):
    assert read_file(site, text).problems == []
    assert plants_of(site, "ANNA") == ["1000", ""]
    assert plants_of(site, "max") == ["1000", "2000", ""]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("anna,items,", "it has no plant"),
        ("anna,items", "it has no plant"),
        ("anna,items,2*", "holds * beside other text"),
        ("anna,items,2000,,1000", "more cells than the header"),
        ("anna,items,2E+03", "a spreadsheet rounded plant"),
        ("anna,item,2000", "its dataset is none of items"),
        (",items,2000", "it names no user"),
        ("anna,items,2000,item", "recipe is no scope of items"),
    ],
)
def test_an_unclear_line_grants_nothing_and_is_reported(site, line, cause):
    (problem,) = read_file(site, f"user,dataset,plant,recipe\nanna,items,1000\n{line}\n").problems
    assert problem.startswith("grants.csv, line 3: ")
    assert cause in problem
    assert plants_of(site, "anna") == ["1000"]


def test_a_user_written_in_two_ways_gets_nothing(site):
    assert read_file(site, "user,dataset,plant\nanna,items,1000\nAnna,items,2000\n").problems
    assert plants_of(site, "anna") == []


@pytest.mark.parametrize(
    "text", ["", "anna,items,*", 'user,dataset,plant\nanna,items,"20', "user,dataset,plant,Plant"]
)
def test_a_broken_file_keeps_the_earlier_grants(site, text):
    read_file(site, "user,dataset,plant\nanna,items,1000\n")
    with pytest.raises(ConfigError, match=r"grants\.csv"):
        read_file(site, text)
    assert plants_of(site, "anna") == ["1000"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('WERKS = "plant"', 'WERKS = "plants"', "no metadata key with scope.*Did you mean 'plant'"),
        (", scope = true", "", "no metadata key with scope"),
        ('WERKS = "plant"', "", "no object in authorization checks the scope 'plant'"),
        (
            "title_fields",
            'transforms = [{field = "Plant", kind = "sha256"}]\ntitle_fields',
            "has a transform",
        ),
        ("M_MATE_WRK", "m_mate' or", "in capitals"),
        ('recipe = "item"', 'recipe = "item"\nopen_to_all_users = true', "only for a dataset"),
        ("datasets.items", "datasets.access", "'access' is taken"),
        ('file = "grants.csv"', "", "needs file"),
        ('"file"\nfile = "grants.csv"', '"abap"\nsystem = "s4"', "service .OData. or schema"),
        ('"file"\nfile = "grants.csv"', '"abap"\nsystem = "s5"\nschema = "A"', "no system 's5'"),
    ],
)
def test_settings_that_could_show_too_much_or_nothing_are_refused(site, old, new, cause):
    with pytest.raises(ConfigError, match=cause):
        load_project(site.write(SETTINGS).replace(old, new).path)


def test_a_change_of_authorization_makes_no_document_out_of_date(site):
    before = load_project(site.write(SETTINGS).path).dataset("items").recipe
    after = load_project(site.replace("M_MATE_WRK", "Z_PLANT").path).dataset("items").recipe
    assert fingerprint(before) == fingerprint(after)


def test_a_broken_dataset_spares_the_others_when_the_drill_names_a_system(site):
    drill = 'drill = [{ user = "ANNA", systems = ["erp"] }]\n[systems.erp]\nkind = "standin"\n'
    text = SETTINGS.replace("[datasets.items]", f"{drill}[datasets.items]")
    settings = load_usable_settings(site.write(f'{text}\n[datasets.bad]\nsystem = "erp"').path)
    assert list(settings.broken) == ["bad"]
    assert settings.dataset("items").name == "items"


def test_the_error_for_a_missing_scope_offers_to_ask_as_a_user(site):
    assert "(--as USER)" in site.write(SETTINGS).cli("list", "items").err
