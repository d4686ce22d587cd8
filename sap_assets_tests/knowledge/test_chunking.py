import pytest
from hypothesis import given
from hypothesis import strategies as st

from sap_assets.config.infrastructure import Chunking
from sap_assets.config.project import Project
from sap_assets.embedding.embedder import load_window, model_id
from sap_assets.knowledge.chunking import split_documents


def everything_fits(texts):
    return [True] * len(texts)


def split(title, text, fits=everything_fits, **settings):
    return split_documents([(title, text)], Chunking(**settings), fits)[0]


def test_a_short_document_is_one_chunk_that_holds_its_title_once():
    assert split("Pump", "Name: Pump\nPrice: 3") == ["Name: Pump\nPrice: 3"]
    assert split("Pump", "Price: 3") == ["Pump\nPrice: 3"]
    assert split("Pump", "") == ["Pump"]


@given(
    lengths=st.lists(
        st.tuples(st.integers(0, 6), st.sampled_from([" ", "\n", ". "])), max_size=200
    ),
    limit=st.integers(60, 300),
    overlap=st.integers(0, 30),
)
def test_chunks_keep_every_word_whole_within_the_limit_and_carry_the_title(lengths, limit, overlap):
    words = [f"w{number}{'x' * length}" for number, (length, _) in enumerate(lengths)]
    text = "".join(word + gap for word, (_, gap) in zip(words, lengths, strict=True))

    pieces = split("The title", text, max_characters=limit, overlap_characters=overlap)

    assert all(len(piece) <= limit and piece.startswith("The title") for piece in pieces)
    assert {word.rstrip(".") for piece in pieces for word in piece.split()[2:]} == set(words)


def test_neighbouring_chunks_overlap():
    text = " ".join(f"word{number}" for number in range(100))
    first, second, *_ = split("T", text, max_characters=200, overlap_characters=40)
    assert set(first.split()[-3:]) <= set(second.split())


def test_text_without_spaces_is_cut_too():
    pieces = split("T", "字" * 1000, max_characters=100, overlap_characters=0)
    assert "".join(piece.removeprefix("T\n") for piece in pieces) == "字" * 1000


@pytest.mark.parametrize("text", ["1-2/3." * 200, "泵阀门密封" * 240])
def test_no_chunk_is_longer_than_the_real_models_window(text):
    window = load_window(model_id(Project()), None)
    assert window.fits([text[:1100]]) == [False]

    assert all(window.fits(split("Title", text, window.fits)))
