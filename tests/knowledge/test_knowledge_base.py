"""One contract for both stores."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from uuid import uuid4

import pytest

from knowledge.embedding.embedder import Embedder
from knowledge.errors import StoreError
from knowledge.indexing import writer
from knowledge.knowledge_base import KnowledgeBase
from knowledge.results import Turn
from knowledge.settings import DEFAULT_MODEL, SearchSettings, WeaviateSettings
from knowledge.sources.directory import DirectorySource
from knowledge.stores import lance, weaviate_lock
from knowledge.stores.index_state import FORMAT_VERSION, hash_collection_name, read_index_state
from tests.fakes.in_memory_source import HANDBOOK, InMemorySource
from tests.support.servers import find_free_ports

FILES = {"a.md": "Apples are red.", "b.md": "Bananas are yellow.", "c.md": "Cherries are dark."}
pytestmark = pytest.mark.usefixtures("shared_parser_pool")
PREFIX = f"Test{uuid4().hex}"


@pytest.fixture(scope="module", params=["lance", "weaviate"])
def open_knowledge_base(request, tmp_path_factory):
    directory, overrides = tmp_path_factory.mktemp("data"), {}
    if request.param == "weaviate":
        environment = request.getfixturevalue("weaviate_environment")
        overrides = {k.removeprefix("WEAVIATE_").lower(): v for k, v in environment.items()}
    weaviate = WeaviateSettings(**overrides | {"prefix": PREFIX})
    return lambda **settings: closing(
        KnowledgeBase(SearchSettings(**settings), weaviate, directory)
    )


@pytest.fixture(scope="module")
def knowledge_base(open_knowledge_base):
    with open_knowledge_base() as knowledge_base:
        knowledge_base.index_collection("handbook", [InMemorySource(HANDBOOK)])
        yield knowledge_base


@pytest.fixture(scope="module")
def second_process(open_knowledge_base):
    """Shares only the store with `knowledge_base`, as another process would."""
    with open_knowledge_base() as knowledge_base:
        yield knowledge_base


@pytest.fixture
def name():
    return f"it's {uuid4()}"


@pytest.fixture
def memory_source(knowledge_base, name):
    memory_source = InMemorySource(FILES)
    assert knowledge_base.index_collection(name, [memory_source]).added == 3
    memory_source.loaded.clear()
    return memory_source


def list_served_texts(knowledge_base, name):
    return sorted(
        passage.text for passage in knowledge_base.search_passages("fruit", [name]).passages
    )


def get_active_index(knowledge_base, name):
    store = knowledge_base._ensure_snapshot_reader().store
    return store.get_index(read_index_state(store, name).active.index)


def list_stored_texts(knowledge_base, name):
    rows = get_active_index(knowledge_base, name).search_rows(
        ["are"], knowledge_base.embed_texts(["fruit"])[0], 100
    )
    return sorted(row.text for row in rows)


@pytest.mark.parametrize(
    ("question", "source"),
    [
        ("what does err1043 mean", "e1043.md"),
        ("ERR-1042", "e1042.md"),
        ("cafetria", "meals.md"),
        ("药房几点开门", "zh.txt"),
        ("Wo ist die Rontgenabteilung?", "de.txt"),
    ],
)
def test_finds_identifiers_typos_and_other_languages(knowledge_base, question, source):
    assert knowledge_base.search_passages(question, ["handbook"]).passages[0].source == source


@pytest.mark.parametrize(
    ("previous_message", "text"),
    [("Where is the parking garage?", "$3"), ("Does the cafeteria serve halal meals?", "$9")],
)
def test_follow_up_keeps_its_subject(knowledge_base, previous_message, text):
    history = [Turn(role="user", text=previous_message)]
    assert (
        text
        in knowledge_base.search_passages("what are the fees?", ["handbook"], history)
        .passages[0]
        .text
    )


@pytest.mark.parametrize("history", [[], [Turn(role="user", text="Where is the parking garage?")]])
def test_quotes_answer_or_declines(knowledge_base, history):
    def ask(question):
        return knowledge_base.extract_quotations(
            question, knowledge_base.search_passages(question, ["handbook"], history), history
        )

    quotation = ask("when are visiting hours?")[0]
    assert "10:00 to 20:00" in quotation.text
    assert "We like guests" not in quotation.text
    assert quotation.text in quotation.passage.text
    assert "$3 an hour" in ask("How much does parking cost?")[0].text
    assert ask("what is the capital of France?") == ()


@pytest.mark.parametrize(
    ("previous_message", "question", "text"),
    [
        ("", "can I bring my puppy?", "dogs"),
        ("", "somewhere to eat?", "cafeteria"),
        ("When do I get a refund?", "how long will it take?", "10 business days"),
    ],
)
def test_quotes_answer_to_paraphrased_question(knowledge_base, previous_message, question, text):
    history = [Turn(role="user", text=previous_message)] if previous_message else []
    quotations = knowledge_base.extract_quotations(
        question, knowledge_base.search_passages(question, ["handbook"], history), history
    )
    assert any(text in quotation.text for quotation in quotations)


@pytest.mark.parametrize(
    "question",
    ["", "?", '"a AND (b* {name} \\', "' OR 1=1 --", "\ud83d\x00 cafeteria", "x y " * 250_000],
    ids=range(6),
)
def test_search_accepts_arbitrary_question(knowledge_base, question):
    assert knowledge_base.search_passages(question, ["handbook"]).passages


def test_collections_are_isolated(knowledge_base, name, memory_source):
    assert list_served_texts(knowledge_base, name) == sorted(FILES.values())
    found = knowledge_base.search_passages("Apples are red.", ["handbook"]).passages
    assert {passage.source for passage in found} <= HANDBOOK.keys()
    assert knowledge_base.list_passages("handbook", "a.md") == []
    assert (
        list_served_texts(knowledge_base, name.upper())
        == list_served_texts(knowledge_base, "never indexed")
        == []
    )
    assert knowledge_base.search_passages("apples", []).passages == ()


def test_reindex_reads_only_changes_and_prunes_store(
    knowledge_base, second_process, name, memory_source
):
    assert len(list_served_texts(second_process, name)) == 3
    del memory_source.files["a.md"]
    memory_source.files["b.md"] = "Bananas are green."
    preview = knowledge_base.index_collection(name, [memory_source], dry_run=True)
    assert list_stored_texts(knowledge_base, name) == sorted(FILES.values())
    report = knowledge_base.index_collection(name, [memory_source])
    assert report == preview
    assert (report.added, report.changed, report.removed, report.unchanged) == (0, 1, 1, 1)
    assert set(memory_source.loaded) == {"b.md"}
    assert (
        list_stored_texts(knowledge_base, name)
        == list_served_texts(second_process, name)
        == sorted(memory_source.files.values())
    )


def test_rejected_write_keeps_old_passages(knowledge_base, name, memory_source, monkeypatch):
    """The store itself refuses a vector of the wrong length."""
    memory_source.files |= {"a.md": "Apples are green.", "b.md": ""}
    embed = Embedder.embed_texts
    with monkeypatch.context() as patch:
        patch.setattr(Embedder, "embed_texts", lambda self, texts: embed(self, texts)[:, :7])
        report = knowledge_base.index_collection(name, [memory_source])
    assert {failure.name for failure in report.failed} == {"a.md", "b.md"}
    assert report.incomplete
    assert (
        list_stored_texts(knowledge_base, name)
        == list_served_texts(knowledge_base, name)
        == [FILES["a.md"], FILES["c.md"]]
    )
    assert [bool(each.error) for each in knowledge_base.list_documents(name)] == [True, True, False]
    again = knowledge_base.index_collection(name, [memory_source])
    assert (again.changed, len(again.failed), again.incomplete) == (1, 1, False)


def test_unavailable_or_empty_source_prunes_nothing(knowledge_base, name, memory_source):
    memory_source.available = False
    report = knowledge_base.index_collection(
        name, [memory_source], confirmed=True, drop_other_sources=True
    )
    assert "not mounted" in report.failed[0].reason
    assert report.incomplete
    assert (
        "no documents"
        in knowledge_base.index_collection(name, [InMemorySource({})]).failed[0].reason
    )
    assert list_served_texts(knowledge_base, name) == sorted(FILES.values())


def test_large_removals_stay_held_until_confirmed(knowledge_base, name, memory_source):
    memory_source.files = {f"{n}.md": f"Plum {n}." for n in range(4)}
    assert knowledge_base.index_collection(name, [memory_source]).removals_held == 3
    assert knowledge_base.index_collection(name, [memory_source]).removals_held == 3
    assert knowledge_base.index_collection(name, [], confirmed=True).removed == 0
    assert knowledge_base.index_collection(name, [memory_source], confirmed=True).removed == 3


def test_source_that_moved_keeps_one_copy_of_each_document(knowledge_base, name, memory_source):
    moved = InMemorySource(FILES | {"a.md": "Apples are green."}, id="elsewhere")
    del moved.files["c.md"]
    report = knowledge_base.index_collection(name, [moved], drop_other_sources=True)
    assert (report.added, report.changed, report.unchanged, report.removed) == (0, 1, 1, 1)
    assert list_stored_texts(knowledge_base, name) == sorted(moved.files.values())
    moved.loaded.clear()
    assert (knowledge_base.index_collection(name, [moved]).unchanged, moved.loaded) == (2, [])


def test_only_missing_directory_transfers_its_documents(knowledge_base, name, tmp_path):
    for directory in ("first", "second"):
        (tmp_path / directory).mkdir()
        (tmp_path / directory / "a.md").write_text(f"The {directory} apples are red.")
        assert (
            knowledge_base.index_collection(name, [DirectorySource(tmp_path / directory)]).added
            == 1
        )
    renamed = (tmp_path / "first").rename(tmp_path / "renamed")
    assert knowledge_base.index_collection(name, [DirectorySource(renamed)]).unchanged == 1
    assert list_stored_texts(knowledge_base, name) == [
        "The first apples are red.",
        "The second apples are red.",
    ]


def test_second_copy_left_by_stalled_indexer_is_removed(knowledge_base, name, memory_source):
    index, revision = get_active_index(knowledge_base, name), str(uuid4())
    record = index.read_records()[0]
    index.add_rows([row._replace(revision=revision) for row in index.read_rows([record.revision])])
    index.put_records([record.model_copy(update={"revision": revision})])
    knowledge_base.index_collection(name, [memory_source])
    assert list_stored_texts(knowledge_base, name) == sorted(FILES.values())


@pytest.mark.parametrize("crash_at", [2, 3])
def test_document_replacement_is_atomic_at_every_step_and_crash(
    knowledge_base, second_process, name, memory_source, monkeypatch, crash_at
):
    memory_source.files["a.md"] = "Apples are green."
    seen, write_state = [], writer.write_index_state

    def write_and_observe(*arguments):
        seen.append(list_served_texts(second_process, name))
        if len(seen) == crash_at:
            raise KeyboardInterrupt
        write_state(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(writer, "write_index_state", write_and_observe)
        knowledge_base.index_collection(name, [memory_source])
    assert all(
        texts in (sorted(FILES.values()), sorted(memory_source.files.values())) for texts in seen
    )
    knowledge_base.index_collection(name, [memory_source])
    assert list_stored_texts(knowledge_base, name) == sorted(memory_source.files.values())


def test_concurrent_reindexes_write_once(knowledge_base, second_process, name):
    with ThreadPoolExecutor() as pool:
        reports = list(
            pool.map(
                lambda each: each.index_collection(name, [InMemorySource(FILES)]),
                [knowledge_base, second_process],
            )
        )
    assert sorted(report.added for report in reports) == [0, 3]
    assert list_stored_texts(knowledge_base, name) == sorted(FILES.values())


def test_dead_indexers_lock_expires_and_stops_its_writes(knowledge_base, name, monkeypatch):
    store = knowledge_base._ensure_snapshot_reader().store
    if isinstance(store, lance.LanceStore):
        pytest.skip("the system releases a dead process's file lock")
    monkeypatch.setattr(weaviate_lock, "LEASE_SECONDS", 600)
    with store.hold_lock(name) as check:
        assert not weaviate_lock._try_acquire_lock(store._metadata, f"{name}-lock", uuid4())
        check()
        # The holder's next renewal is now too late, as if it had stalled.
        monkeypatch.setattr(weaviate_lock, "LEASE_SECONDS", 0.3)
        with store.hold_lock(name), pytest.raises(StoreError, match="another took over"):
            check()


@pytest.fixture
def changed(knowledge_base, open_knowledge_base):
    """The same store, with a model whose vectors have 100 dimensions."""

    class Shorter(Embedder):
        def embed_texts(self, texts):
            return knowledge_base.embed_texts(texts)[:, :100]

    knowledge_base._embedders["shorter"] = Shorter(DEFAULT_MODEL)
    knowledge_base._embedders["shorter"].model = "shorter"
    knowledge_base._embedders["shorter"].is_known_word = knowledge_base.get_embedder(
        DEFAULT_MODEL
    ).is_known_word
    with open_knowledge_base(embedding_model="shorter") as changed:
        changed._embedders = knowledge_base._embedders
        yield changed


def list_vector_lengths(knowledge_base, name):
    index = get_active_index(knowledge_base, name)
    return [len(row.vector) for row in index.read_rows(writer.get_revisions(index.read_records()))]


def test_model_change_builds_spare_index(knowledge_base, changed, name, memory_source):
    seen = [list_served_texts(knowledge_base, name)]
    changed.index_collection(
        name, [], on_progress=lambda _: seen.append(list_served_texts(knowledge_base, name))
    )
    assert seen == [sorted(FILES.values())] * 3
    assert list_vector_lengths(knowledge_base, name) == [100] * 3


def test_interrupted_rebuild_resumes(knowledge_base, changed, name, memory_source, monkeypatch):
    """The rebuild is interrupted between the second document's passages and its record."""
    monkeypatch.setattr(writer, "MAX_BATCH_DOCUMENTS", 1)
    kind, written = type(get_active_index(knowledge_base, name)), []
    put_records = kind.put_records

    def put_records_or_fail(index, records):
        written.append(records[0].name)
        if len(written) == 2:
            raise KeyboardInterrupt
        put_records(index, records)

    monkeypatch.setattr(kind, "put_records", put_records_or_fail)
    with pytest.raises(KeyboardInterrupt):
        changed.index_collection(name, [])
    assert list_served_texts(knowledge_base, name) == sorted(FILES.values())
    assert list_vector_lengths(knowledge_base, name) == [384] * 3
    changed.index_collection(name, [])
    assert written.count(written[0]) == 1
    assert list_served_texts(knowledge_base, name) == sorted(FILES.values())
    assert list_vector_lengths(knowledge_base, name) == [100] * 3


def test_deduplicates_passages_of_identical_documents(knowledge_base, name):
    copied = "# Fruit\n\nApples are red."
    knowledge_base.index_collection(
        name, [InMemorySource({"a.md": copied, "copy of a.md": copied, "b.md": FILES["b.md"]})]
    )
    assert list_served_texts(knowledge_base, name) == ["Apples are red.", "Bananas are yellow."]


def test_short_passages_still_add_up_to_4000_characters(knowledge_base, name):
    text = "".join(f"## Room {n}\n\nRoom {n} has a bed, a lamp and a door.\n\n" for n in range(130))
    knowledge_base.index_collection(name, [InMemorySource({"rooms.md": text})])
    assert (
        sum(len(each.text) for each in knowledge_base.search_passages("room", [name]).passages)
        >= 4000
    )
    assert [p.location for p in knowledge_base.list_passages(name, "rooms.md")][-2:] == [
        "Room 128",
        "Room 129",
    ]


def test_large_embedded_table_is_searched_through_its_indexes(tmp_path, monkeypatch):
    monkeypatch.setattr(lance, "MIN_VECTOR_INDEX_ROWS", 8)
    knowledge_base, memory_source = (
        KnowledgeBase(SearchSettings(), WeaviateSettings(), tmp_path),
        InMemorySource(HANDBOOK),
    )
    knowledge_base.index_collection("large", [memory_source])
    memory_source.files["e1043.md"] = "Error ERR-2077 means that the portal is closed."
    knowledge_base.index_collection("large", [memory_source])
    far = knowledge_base.embed_texts(["dogs"])[0]
    found = get_active_index(knowledge_base, "large").search_rows(["err2077", "err1043"], far, 2)
    assert {row.name for row in found} == {"visiting.md", "e1043.md"}
    assert "blocked" not in " ".join(list_served_texts(knowledge_base, "large"))


def test_index_from_newer_version_is_rejected(knowledge_base, name):
    knowledge_base._ensure_snapshot_reader().store.write_metadata(
        f"{hash_collection_name(name)}-head", f'{{"format": {FORMAT_VERSION + 1}}}'
    )
    with pytest.raises(StoreError, match="newer Deskcrew"):
        knowledge_base.index_collection(name, [])


def test_unreachable_weaviate_names_its_setting(tmp_path):
    weaviate = WeaviateSettings(url=f"http://127.0.0.1:{find_free_ports(1)[0]}")
    with pytest.raises(StoreError, match="cannot be reached at WEAVIATE_URL"):
        KnowledgeBase(SearchSettings(), weaviate, tmp_path).check_store()
