from hypothesis import given, strategies

from knowledge.documents import Block, Document
from knowledge.indexing.chunking import TARGET_PASSAGE_CHARACTERS, chunk_document


@given(strategies.text("ab .。\n", max_size=60), strategies.integers(1, 80))
def test_chunks_preserve_text_within_length_limit(text, repeat_count):
    chunks = chunk_document(Document(title="T", blocks=(Block(text=text * repeat_count),)))
    assert "".join("".join(p.text for p in chunks).split()) == "".join(
        (text * repeat_count).split()
    )
    assert all(len(chunk.text) <= 2 * TARGET_PASSAGE_CHARACTERS for chunk in chunks)


def test_table_chunks_have_header_and_location():
    rows = [f"Ward {n} | {n} beds" for n in range(100)]
    table = Block(
        text="\n".join(rows),
        kind="table",
        table_header="Ward | Beds",
        place="page 3",
        headings=("Wards", "Size"),
    )
    chunks = chunk_document(Document(title="T", blocks=(table,)))
    assert len(chunks) > 1
    assert {(p.location, p.text.splitlines()[0]) for p in chunks} == {
        ("page 3, Wards > Size", "Ward | Beds")
    }
    assert [row for chunk in chunks for row in chunk.text.splitlines()[1:]] == rows
