import json
import tracemalloc
from contextlib import suppress

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sap_assets.errors import SapAssetsError
from sap_assets.sources.odata.pages import follow, parse_page
from sap_assets.sources.odata.wire import Answer
from sap_assets_tests.support.odata import (
    ROOT,
    Script,
    brief,
    edmx,
    read,
    session,
    v2,
    v4,
    with_texts,
)
from sap_assets_tests.support.outside import shared


def page(body):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return parse_page(Answer(200, httpx.URL(ROOT + "Items?$top=1"), httpx.Headers(), body))


def recorded(name):
    return shared(f"data/odata/responses/{name}.json").read_bytes()


def real(name):
    return shared(f"data/odata/metadata/{name}.xml").read_bytes()


@pytest.mark.parametrize(
    "body",
    [
        v2([1], next="Items?p=2", count="5"),
        v4([1], nextLink="/sap/opu/odata/sap/ZS/Items?p=2", count=5),
        {"value": [1], "@nextLink": ROOT + "Items?p=2", "@count": "5"},
        v4([1], context="sub/$metadata#Items", nextLink="../Items?p=2", count=5),
    ],
)
def test_every_envelope_gives_rows_link_and_count(body):
    assert (page(body).entries, page(body).next_link, page(body).count) == (
        [1],
        ROOT + "Items?p=2",
        5,
    )


def test_a_bare_v2_array_and_a_byte_order_mark_are_read():
    assert page(b'\xef\xbb\xbf{"d": [1]}').entries == [1]


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b'{"value": [{"ID": "1"}',
        b"[]",
        b"<service/>",
        b'{"value": [1e99999999999999999999]}',
        {},
        {"d": {}},
        {"d": None},
        {"value": None},
        {"value": [], "error": {"code": "500"}},
        v2([], next=7),
        v2([], deleted="all"),
        v2([], deleted=[7]),
    ],
)
def test_an_unknown_or_cut_off_answer_is_never_an_empty_page(body):
    with pytest.raises(SapAssetsError):
        page(body)


@pytest.mark.parametrize("value", [b"1.1,", b"{},", b"[[[]]],"])
def test_millions_of_tiny_values_are_refused_before_they_are_parsed(value):
    body = b'{"value":[{"ID":"1","Name":[' + value * 2_000_000 + b"0]}]}"
    tracemalloc.start()
    try:
        with pytest.raises(SapAssetsError, match="limit of 2,000,000 values"):
            page(body)
        assert tracemalloc.get_traced_memory()[1] < len(body)
    finally:
        tracemalloc.stop()


def test_deep_nesting_is_refused():
    with pytest.raises(SapAssetsError, match="nested too deeply"):
        page(b'{"value":' + b"[" * 1_000_000)


_NAMES = st.sampled_from(
    [
        *("d", "results", "value", "ID", "Name", "to_Text", "Text", "Line", "__next", "__count"),
        *("__metadata", "uri", "__deleted", "@odata.context", "@id", "to_Text@nextLink"),
    ]
)
_JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.sampled_from(["", "Items('1')", "//[", "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_NAMES, inner, max_size=5),
)


@given(st.sampled_from([2, 4]), st.dictionaries(_NAMES, _JSON), st.lists(_JSON, max_size=3))
def test_any_json_gives_rows_or_a_plain_error(version, members, entries):
    entries = [*entries, {"ID": "1", "to_Text": None, **members}]
    for body in (members, {"d": {**members, "results": entries}}, {**members, "value": entries}):
        script = Script(with_texts(version), json.dumps(body).encode())
        with suppress(SapAssetsError):
            for row in read(script, {"fields": ["to_Text/Text"]}):
                assert row.key is None or list(row.key) == ["ID"]


def test_the_gateway_v2_catalog_is_read_whole():
    metadata = edmx(2, "ID UpdatedDate:DateTime")
    found = read(Script(metadata, recorded("v2-gateway-catalog")), {"fields": ["UpdatedDate"]})
    assert len(found) == 21
    assert found[0].values["UpdatedDate"] == "2014-05-26T14:55:46Z"


def test_the_gateway_v4_catalog_is_read_past_its_wrong_count():
    pages = [recorded(f"v4-gateway-catalog-page-{number}") for number in (1, 2, 3, 4)]
    # The recordings repeat their rows, so they can show the links but not make a dataset.
    with session(Script(b"", *pages)) as sap:
        found = [(len(page.entries), page.count) for page in follow(sap, "ServiceGroups", {})]
    assert [size for size, _ in found] == [5, 5, 5, 2]
    assert found[0][1] == 16


def test_a_northwind_page_gives_its_rows_and_its_link():
    assert page(recorded("v2-northwind-next")).next_link.startswith("https://northwind.example/")
    script = Script(real("northwind.v2"), recorded("v2-northwind-next"))
    recipe = {"entity_set": "Customers", "fields": ["City", "Region"]}
    found = read(script, recipe, system={"rewrite_links": True})
    assert found[1].values == {"CustomerID": "ANATR", "City": "México D.F.", "Region": None}


def test_a_rap_row_gives_only_the_named_fields_through_three_levels():
    recipe = {
        "entity_set": "Travel",
        "fields": ["TotalPrice", "_Booking/_BookSupplement/_Travel/TravelID"],
    }
    script = Script(real("rap-travel.v4"), recorded("v4-rap-travel-expand"))
    (row,) = read(script, recipe)
    assert set(row.values) == {"TravelUUID", "IsActiveEntity", "TotalPrice", "_Booking"}
    assert row.values["_Booking"][0]["_BookSupplement"][0] == {"_Travel": [{"TravelID": "150"}]}
    assert row.etag.startswith('W/"SADL-')
    assert "$filter=IsActiveEntity eq true" in script.asked[0]


def test_successfactors_dates_and_long_keys_are_typed():
    fields = "backgroundElementId:Int64 userId endDate:DateTime lastModifiedDate:DateTimeOffset"
    metadata = edmx(2, fields, keys="backgroundElementId userId")
    script = Script(metadata, recorded("v2-successfactors-dates"))
    found = read(script, {"fields": ["endDate", "lastModifiedDate"]})
    assert len(found) == 3
    assert list(found[0].values.values()) == [
        *(130166, "user1", "2020-03-02T00:00:00Z", "2021-04-19T01:35:44Z")
    ]


def test_successfactors_children_are_read_from_a_snapshot_and_deferred_ones_are_not_empty():
    def picklists(field):
        script = Script(real("successfactors-platform.v2"), recorded("v2-successfactors-expand"))
        found = read(script, {"entity_set": "Picklist", "fields": [f"picklistOptions/{field}"]})
        assert "paging=snapshot" in script.asked[0] and "$top" not in script.asked[0]
        return found

    options = picklists("picklistLabels/label")[0].values["picklistOptions"]
    assert {"picklistLabels": [{"label": "A"}]} in options
    assert brief(picklists("picklist/picklistId")) == ["?hrRanking"]
