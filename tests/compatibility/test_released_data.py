"""Data and public names recorded with a released version. README.md describes the recording."""

import json
import shutil
from pathlib import Path

import lancedb
import pytest

from tests.bot.web.live_server import open_live_server, post_question
from tests.compatibility.public_names import collect_public_names
from tests.support.deployment import Deployment
from tests.support.polling import wait_until_sync

FIXTURES = Path(__file__).with_name("fixtures")
RECORDED = json.loads((FIXTURES / "recorded.json").read_text())
DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"
KAYAK_QUESTION = "How much does a kayak cost per hour?"
DOGS_QUESTION = "Are dogs allowed on the pier?"


def unpack_deployment(directory):
    """Extract `deskcrew.toml`, `docs` and `data`, as if they had been recorded in `directory`."""
    shutil.unpack_archive(FIXTURES / "deployment.tar.gz", directory, filter="data")
    for table_path in directory.glob("data/**/*-records.lance"):
        table = lancedb.connect(table_path.parent).open_table(table_path.stem)
        relocated = f"replace(record, '{RECORDED['directory']}', '{directory}')"
        table.update(values_sql={"record": relocated})


def create_client(server, name):
    return server.create_client(RECORDED["tokens"][name])


def get_json(client, path):
    return client.get(path).raise_for_status().json()


@pytest.fixture(scope="module")
def upgraded_server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("upgraded")
    unpack_deployment(directory)
    with open_live_server(directory) as server:
        yield server


@pytest.fixture
async def restored_directory(tmp_path):
    unpack_deployment(tmp_path)
    deployment = Deployment(tmp_path)
    shutil.rmtree(deployment.data_directory)
    status, _, errors = await deployment.run_command("restore", str(FIXTURES / "backup.jsonl.gz"))
    assert status == 0, errors
    return tmp_path


@pytest.fixture
def restored_server(restored_directory):
    with open_live_server(restored_directory) as server:
        yield server


async def test_recorded_index_serves_before_reindex(tmp_path):
    unpack_deployment(tmp_path)
    # Only the recorded index has the original price.
    (tmp_path / "docs" / "rentals.md").write_text("# Boat rentals\n\nA kayak costs 99 euros.\n")
    questions = (json.dumps({"id": 1, "question": q}) for q in (KAYAK_QUESTION, DOGS_QUESTION))
    status, output, errors = await Deployment(tmp_path).run_command(
        "ask", "--jsonl", stdin="\n".join(questions)
    )
    assert status == 0, errors
    kayak, dogs = map(json.loads, output.splitlines())
    assert "14 euros" in kayak["reply"]
    assert kayak["citations"][0]["source"] == "rentals.md"
    assert "19:45" in dogs["reply"]
    assert dogs["citations"]


def test_no_public_name_was_removed(upgraded_server):
    expected = json.loads((FIXTURES / "public_names.json").read_text())
    actual = collect_public_names(create_client(upgraded_server, "root"), DOCS_DIRECTORY)
    removed = {kind: set(names) - set(actual[kind]) for kind, names in expected.items()}
    assert removed == {kind: set() for kind in expected}


@pytest.mark.parametrize("server_fixture", ["upgraded_server", "restored_server"])
def test_recorded_cases_can_be_completed(request, server_fixture):
    server = request.getfixturevalue(server_fixture)
    # ada has a session; the reviewers have API tokens.
    ada, rita, omar = (create_client(server, name) for name in ("ada", "rita", "omar"))
    check_cited_answers(ada)
    check_memory(server, ada)
    finish_approval(server, rita, omar)
    finish_ticket(ada, rita)


def check_cited_answers(requester):
    def count_documents():
        return get_json(requester, "/api/collections/default/size")["documents"]

    wait_until_sync(lambda: count_documents() == 3)  # Two files and the learned answer.
    kayak, dogs = post_question(requester, KAYAK_QUESTION), post_question(requester, DOGS_QUESTION)
    assert "14 euros" in kayak["reply"]
    assert kayak["citations"][0]["source"] == "rentals.md"
    assert "19:45" in dogs["reply"]
    assert dogs["citations"][0]["source"].startswith("learned/")


def check_memory(server, requester):
    conversation = RECORDED["conversation"]
    transcript = get_json(requester, f"/api/conversations/{conversation}")
    assert "16:30" in transcript["messages"][1]["body"]["text"]
    (metadata,) = transcript["grounds"].values()
    assert metadata["citations"][0]["source"] == "sauna.md"

    server.model.requests.clear()
    post_question(requester, "Can I borrow towels?", conversation=conversation)
    prompts = json.dumps([request.body for request in server.model.requests])
    assert "When does the sauna open on Fridays?" in prompts
    assert "Captain Ada" in prompts


def finish_approval(server, first_reviewer, second_reviewer):
    path = f"/api/approvals/{RECORDED['approval']}"
    approval = get_json(first_reviewer, path)
    assert (approval["state"], approval["approved_by"]) == ("pending", ["web:rita"])
    assert server.deployment.emails == []
    vote = {"version": approval["version"]}
    second_reviewer.post(f"{path}/approve", json=vote).raise_for_status()
    wait_until_sync(lambda: get_json(first_reviewer, path)["state"] == "done")
    (email,) = server.deployment.emails
    assert "Please reserve berth 7." in email.read_text()


def finish_ticket(requester, reviewer):
    path = f"/api/tickets/{RECORDED['ticket']}"
    ticket = get_json(reviewer, path)
    assert (ticket["state"], ticket["reviewer"]) == ("claimed", "web:rita")
    reviewer.post(f"{path}/reply", json={"text": "Yes, at the north jetty."}).raise_for_status()
    conversation_path = f"/api/conversations/{RECORDED['ticket_conversation']}"
    wait_until_sync(lambda: "north jetty" in requester.get(conversation_path).text)
    assert reviewer.post(f"{path}/resolve").raise_for_status().json()["state"] == "resolved"
