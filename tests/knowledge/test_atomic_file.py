import pytest

from knowledge.atomic_file import open_atomic


def test_writes_owner_only_file(tmp_path):
    with open_atomic(tmp_path / "a") as file:
        file.write(b"new")
        assert not (tmp_path / "a").exists()
    assert (tmp_path / "a").read_bytes() == b"new"
    assert (tmp_path / "a").stat().st_mode & 0o777 == 0o600


def test_failed_write_keeps_previous_content(tmp_path):
    (tmp_path / "a").write_bytes(b"old")
    with pytest.raises(TypeError), open_atomic(tmp_path / "a") as file:
        file.write("not bytes")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
