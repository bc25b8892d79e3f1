"""Held removals and a damaged index, on a running service."""

import shutil

import pytest

from tests.bot.web.live_server import open_live_server, post_question
from tests.support.polling import wait_until_sync

POLICY = 'admins = ["web:admin"]\ncollections.default.path = "docs"'
ROOMS = ("archive", "boiler", "canteen")


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    directory = tmp_path_factory.mktemp("maintenance")
    (directory / "docs").mkdir()
    for room in ROOMS:
        (directory / "docs" / f"{room}.md").write_text(f"The {room} opens at nine.")
    with open_live_server(directory, POLICY) as live_server:
        yield live_server


def list_documents(admin):
    documents = admin.get("/api/collections/default/documents").json().get("documents", [])
    return {document["name"]: document["held"] for document in documents}


def test_a_deleted_index_is_reported_and_rebuilt(service):
    admin = service.create_user_client("admin", "admin")
    wait_until_sync(lambda: len(list_documents(admin)) == 3)
    shutil.rmtree(service.deployment.data_directory / "index")
    wait_until_sync(lambda: admin.get("/readyz/store").status_code == 503)
    wait_until_sync(lambda: admin.get("/readyz").status_code == 200)
    assert len(list_documents(admin)) == 3


def test_an_admin_sees_and_confirms_held_removals(service):
    admin = service.create_user_client("admin", "chat", "admin")
    # One step, so that the watcher cannot see the deletions one at a time.
    directory = service.deployment.directory
    shutil.copytree(
        directory / "docs", directory / "next", ignore=lambda *_: ["archive.md", "boiler.md"]
    )
    (directory / "docs").rename(directory / "previous")
    (directory / "next").rename(directory / "docs")
    wait_until_sync(lambda: admin.get("/api/collections").json()[0]["report"]["removals_held"] == 2)
    assert list_documents(admin) == {"archive.md": True, "boiler.md": True, "canteen.md": False}
    assert "2 held for removal" in post_question(admin, "/status")["reply"]
    assert admin.post("/api/collections/default/reindex?confirm=true").status_code == 202
    wait_until_sync(lambda: list_documents(admin) == {"canteen.md": False})
