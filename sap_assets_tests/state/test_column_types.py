import numpy as np
import orjson
import pytest
import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st

from sap_assets.state.bulk import put_rows
from sap_assets.state.tables import chunks, documents, vectors

_FIXED = chunks.c.content.type.template.split("%s")
_TEXTS = st.lists(st.sampled_from([*_FIXED, "%s", "\x1e", "\x1f", "\\", '"', "ü", "a"])).map(
    "".join
)


@given(title=_TEXTS, text=_TEXTS, name=st.sampled_from(["ID", "etag", "citation", "scope_hash"]))
def test_any_json_comes_back_byte_for_byte(title, text, name):
    document = {
        "document_id": "1",
        "title": title,
        "text": text + title,
        "metadata": {"document_type": "item", "recipe": "item", name: text},
        "citation": {"dataset": "d", "entity_set": "E", "key": {"A": 1, name: title}, "etag": text},
        "scope_hash": "",
    }
    chunk = document | {"chunk_id": "2", "ordinal": 0, "record": 3}
    for kind in (documents.c.content.type, chunks.c.content.type):
        for value in (document, chunk, document | {"views": [chunk]}, {name: text}, {}):
            content = orjson.dumps(value).decode()
            stored = kind.process_bind_param(content, None)
            assert kind.process_result_value(stored, None) == content


@pytest.mark.parametrize("table", [documents, chunks], ids=str)
def test_a_short_row_takes_half_the_room_and_its_words_stay_legible(site, sap, table):
    sap.update("Items", "00001", Text="Zebulon pump")
    site.with_items(sap).sync()

    with site.workspace() as workspace, workspace.state.read() as db:
        both = db.execute(sa.select(table.c.content, sa.cast(table.c.content, sa.Text))).all()

    ((whole, stored),) = (row for row in both if "Zebulon pump" in row[0])
    assert "Zebulon pump" in stored
    assert len(stored) < 0.55 * len(whole)


def test_a_vector_takes_half_the_room_and_scores_as_before(site, sap, state_table):
    vector = np.random.default_rng(0).normal(size=384).astype("<f4")
    vector /= np.linalg.norm(vector)

    site.with_items(sap, tables=state_table)
    with site.workspace() as workspace, workspace.state.write() as db:
        put_rows(db, vectors, vectors.columns.keys(), [("items", "m", "h", vector.tobytes())])
        query = sa.select(vectors.c.vector, sa.func.length(vectors.c.vector))
        returned, size = db.execute(query).one()

    assert size == 2 * 384 + 1
    assert np.frombuffer(returned, "<f4") @ vector == pytest.approx(1, abs=1e-4)
