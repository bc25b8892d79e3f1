import os

import pytest

from knowledge.errors import SourceUnavailableError, UnreadableDocumentError
from knowledge.parsers import limits
from knowledge.sources.directory import DirectorySource
from knowledge.sources.factory import build_sources
from knowledge.sources.settings import CollectionSettings


def write_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text("text")


def list_names(directory):
    return [entry.name for entry in DirectorySource(directory).list_entries()]


def test_documents_are_listed_and_hidden_files_are_not(tmp_path):
    write_files(
        tmp_path, "a.MD", "sub/b.pdf", "old.doc", "logo.png", ".c.md", ".git/d.md", "~$e.docx"
    )
    os.mkfifo(tmp_path / "pipe.txt")
    assert list_names(tmp_path) == ["a.MD", "old.doc", "sub/b.pdf"]


def test_follows_only_symlinks_to_visible_files_inside_root(tmp_path):
    write_files(tmp_path, "docs/a.md", "docs/.env", "docs-private/b.md", "docs/..2026/c.md")
    for name, target in {
        "inside.md": "a.md",
        "c.md": "..2026/c.md",
        "outside.md": "../docs-private/b.md",
        "outside": "../docs-private",
        "secret.txt": ".env",
        "broken.md": "nowhere",
        "circle.md": "circle.md",
        "again": ".",
    }.items():
        (tmp_path / "docs" / name).symlink_to(target)
    assert list_names(tmp_path / "docs") == ["a.md", "c.md", "inside.md"]


def test_rejects_file_replaced_by_external_symlink_after_listing(tmp_path):
    write_files(tmp_path, "docs/a.md", "private.md")
    source = DirectorySource(tmp_path / "docs")
    (entry,) = source.list_entries()
    (tmp_path / "docs/a.md").unlink()
    with pytest.raises(UnreadableDocumentError, match="cannot be opened"):
        source.load_content(entry)
    (tmp_path / "docs/a.md").symlink_to(tmp_path / "private.md")
    with pytest.raises(UnreadableDocumentError, match="leads out"):
        source.load_content(entry)


def test_version_changes_even_if_size_and_time_are_restored(tmp_path):
    write_files(tmp_path, "a.md")
    source, status = DirectorySource(tmp_path), (tmp_path / "a.md").stat()
    before = source.list_entries()
    assert source.list_entries() == before
    while (tmp_path / "a.md").stat().st_ctime_ns == status.st_ctime_ns:
        (tmp_path / "a.md").write_text("next")
    os.utime(tmp_path / "a.md", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert source.list_entries() != before


def test_base_url_sets_entry_url(tmp_path):
    write_files(tmp_path, "hr/a #1.md")
    (source,) = build_sources(
        CollectionSettings(path=tmp_path, base_url="https://example.com/docs")
    )
    assert source.list_entries()[0].url == "https://example.com/docs/hr/a%20%231.md"


def test_name_in_another_encoding_is_listed_and_loaded(tmp_path):
    write_files(tmp_path, os.fsdecode(b"caf\xe9.md"))
    source = DirectorySource(tmp_path)
    (entry,) = source.list_entries()
    assert (entry.name, source.load_content(entry).data) == ("caf\\xe9.md", b"text")


def test_large_file_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 3)
    write_files(tmp_path, "a.md")
    source = DirectorySource(tmp_path)
    with pytest.raises(UnreadableDocumentError, match="larger than"):
        source.load_content(source.list_entries()[0])


@pytest.mark.parametrize("name", ["missing", "a.md"])
def test_missing_or_non_directory_path_is_unavailable(tmp_path, name):
    write_files(tmp_path, "a.md")
    with pytest.raises(SourceUnavailableError, match=name):
        list_names(tmp_path / name)


def test_one_unlistable_subdirectory_makes_directory_unavailable(tmp_path, monkeypatch):
    write_files(tmp_path, "a.md", "locked/b.md")
    scandir = os.scandir

    def deny_scandir(path):
        # Permissions alone would not stop root, which CI often is.
        if path == tmp_path / "locked":
            raise PermissionError(13, "Permission denied", str(path))
        return scandir(path)

    monkeypatch.setattr(os, "scandir", deny_scandir)
    with pytest.raises(SourceUnavailableError, match=r"locked.*Permission denied"):
        list_names(tmp_path)
