"""The contract that both stores keep."""

import math
import secrets

import numpy as np
import pytest

from sap_assets.access.scopes import condition_of
from sap_assets.config import Project
from sap_assets.errors import SapAssetsError
from sap_assets.state.progress import StoreAddress
from sap_assets.stores.base import CollectionLost
from sap_assets.stores.filters import EVERYTHING, OneOf
from sap_assets.stores.kinds import EMBEDDED, open_store
from sap_assets.stores.sparse import query_terms
from sap_assets_tests.support.points import DIMENSIONS, point
from sap_assets_tests.support.qdrant import server_url

ALIAS = f"test_{secrets.token_hex(4)}"
FIRST, SECOND = f"{ALIAS}-00000001", f"{ALIAS}-00000002"


@pytest.fixture(params=["edge", "server"])
def open_as(request, tmp_path, monkeypatch):
    is_server = request.param == "server"
    address = StoreAddress("server", server_url(monkeypatch)) if is_server else EMBEDDED
    project = Project(data_dir=tmp_path)
    return lambda owner: open_store(project, address, owner)


@pytest.fixture
def store(open_as):
    with open_as("us") as store:
        store.create(FIRST, DIMENSIONS, {"company": True, "plant": False})
        yield store
        for name in store.generations(ALIAS):
            store.remove(name)


@pytest.fixture
def collection(store):
    with store.collection(FIRST) as collection:
        yield collection


def records(collection, query, condition=EVERYTHING):
    ids = [scored.id for scored in collection.nearest(query, condition, 100)]
    payloads = collection.payloads(ids)
    return [payloads[found]["record"] for found in ids]


def test_a_point_comes_back_as_written_after_reopening(store):
    written = point(1, "Name: Müller 東京", company=["1000", "2000"])
    with store.collection(FIRST) as collection:
        collection.write([written], [])

    with store.collection(FIRST) as collection:
        [(identifier, found)] = collection.retrieve([written.id, point(2).id]).items()

    assert identifier == found.id == written.id
    assert found.payload == written.payload
    np.testing.assert_allclose(found.dense, written.dense, rtol=2**-11)  # Half precision.


def test_deletes_go_before_upserts_and_may_name_absent_points(collection):
    collection.write([point(1), point(2)], [])
    collection.write([point(1, "Name: valve")], [point(1).id, point(2).id, point(3).id])

    assert collection.count() == 1
    assert records(collection, query_terms("valve")) == [1]
    assert records(collection, query_terms("pump")) == []


def test_an_upsert_replaces_text_and_scope(collection):
    collection.write([point(1, "old", company="1000", plant="A")], [])
    collection.write([point(1, "new", company="2000")], [])

    assert records(collection, query_terms("old")) == []
    assert records(collection, query_terms("new"), OneOf("plant", ("A",))) == []
    assert records(collection, query_terms("new"), OneOf("company", ("2000",))) == [1]


def test_a_large_write_arrives_whole(collection):
    points = [point(number) for number in range(1100)]
    collection.write(points, [])
    collection.optimize()
    assert len(collection.retrieve([p.id for p in points])) == collection.count() == 1100

    collection.write([], [p.id for p in points[1:]])
    assert collection.count() == 1


def test_nothing_to_do_is_no_error(collection):
    collection.write([], [])
    collection.optimize()

    assert collection.retrieve([]) == {}
    assert collection.idfs([]) == {}
    assert records(collection, point(1).dense) == records(collection, query_terms("?")) == []


def test_the_nearest_vector_is_first(collection):
    collection.write([point(number) for number in range(20)], [])
    assert records(collection, point(7).dense)[0] == 7


@pytest.mark.parametrize("query", [point(0).dense, query_terms("pump")], ids=["dense", "bm25"])
@pytest.mark.parametrize(
    ("grants", "expected"),
    [
        ([{}], {1, 2, 3, 4, 5}),
        ([], set()),
        ([{"company": []}], set()),
        ([{"company": ["1000"]}], {1, 2, 4}),
        ([{"company": ["1000", "2000"], "plant": ["B"]}], {2, 3}),
        ([{"company": ["1000"], "plant": ["A"]}, {"company": ["2000"], "plant": ["B"]}], {1, 3}),
    ],
)
def test_a_point_must_meet_one_whole_grant(collection, query, grants, expected):
    points = [
        point(1, company="1000", plant="A"),
        point(2, company="1000", plant="B"),
        point(3, company="2000", plant="B"),
        point(4, company=["3000", "1000"]),
        point(5),
    ]
    collection.write(points, [])
    assert set(records(collection, query, condition_of(grants))) == expected


@pytest.mark.parametrize("query", [point(0).dense, query_terms("pump")], ids=["dense", "bm25"])
def test_named_points_score_as_they_do_in_a_search(collection, query):
    collection.write([point(n, "pump " * (n + 1)) for n in range(9)], [])
    last = dict(collection.nearest(query, EVERYTHING, 9)[-3:])

    assert collection.scores(query, [*last, point(99).id]) == pytest.approx(last)


def test_rarity_is_the_inverse_document_frequency(collection):
    collection.write([point(n, "seal" if n < 2 else "pump") for n in range(10)], [])
    [seal], [absent] = query_terms("seal"), query_terms("valve")

    assert collection.idfs([seal, absent]) == {seal: pytest.approx(math.log(11 / 2.5), 1e-4)}


def test_generations_stand_side_by_side_until_one_is_removed(store, collection):
    collection.write([point(1)], [])
    store.publish(FIRST, ALIAS)
    store.create(SECOND, DIMENSIONS, {})
    store.publish(SECOND, ALIAS)
    store.claim(ALIAS)
    assert store.generations(ALIAS) == [FIRST, SECOND]
    assert store.generations(ALIAS[:-1]) == []
    assert collection.count() == 1

    store.remove(FIRST)
    store.remove(FIRST)

    assert store.generations(ALIAS) == [SECOND]
    with pytest.raises(CollectionLost, match="sap-assets index"):
        collection.count()


def test_creating_again_starts_empty(store, collection):
    collection.write([point(1)], [])
    store.create(FIRST, DIMENSIONS, {})
    assert collection.count() == 0


def test_a_collection_that_was_never_made_is_lost(store):
    with pytest.raises(CollectionLost), store.collection(SECOND) as collection:
        collection.write([point(1)], [])
    assert store.generations(ALIAS) == [FIRST]


def test_another_state_database_cannot_touch_our_collection(open_as, collection):
    collection.write([point(1)], [])

    with open_as("them") as theirs:
        with pytest.raises(SapAssetsError, match="left alone"):
            theirs.claim(ALIAS)
        with pytest.raises(SapAssetsError, match="left alone"):
            theirs.create(FIRST, DIMENSIONS, {})
        with pytest.raises(CollectionLost), theirs.collection(FIRST) as ours:
            ours.write([], [point(1).id])
        theirs.remove(FIRST)
        theirs.claim(f"{ALIAS}_other")
        assert theirs.generations(ALIAS) == []

    assert collection.count() == 1
