"""The passes that remove erased text from Redis's append-only file."""

import time

import pytest

from adapters.core.events import PlatformUser
from adapters.web.adapter import WebAdapter
from adapters.web.ingestion import EventIngestor
from adapters.web.transcript_store import TranscriptStore
from bot.chat.factory import create_eraser
from bot.storage.append_only_file import RewriteFailedError
from bot.storage.redis_connection import create_redis_client_from_url
from tests.bot.conftest import MEMBER, build_direct_conversation, get_visible_text
from tests.support.instance import open_instance
from tests.support.platform_harness import wait_until
from tests.support.redis_contents import find_files_containing, find_keys_containing
from tests.support.servers import run_redis_server

MARKER = "wombat"
QUESTION = f"Do you breed the {MARKER} in Mongolia?"
PENDING_KEY = "deskcrew:erasures"


@pytest.fixture
def redis_directory(tmp_path):
    return tmp_path / "redis"


@pytest.fixture
def redis_url(redis_directory):
    with run_redis_server(redis_directory) as url:
        yield url


@pytest.fixture
async def redis(redis_url):
    async with create_redis_client_from_url(redis_url) as client:
        yield client


async def drain_outbox(container, platform):
    for position, _ in await container.outbox.read_entries(platform):
        await container.outbox.acknowledge_entry(platform, position)


async def run_final_pass(container):
    await create_eraser(container).process_erasures(time.time() + 3600)


@pytest.mark.parametrize("text", ["Forget", "/forget", "forget it", "/forget everything"])
async def test_nothing_is_erased_without_confirmation(chat_driver, text):
    where = build_direct_conversation(MEMBER)
    await chat_driver.send_message(f"Remember that I prefer {MARKER} examples", where=where)
    await chat_driver.send_message(text, where=where)
    assert MARKER in get_visible_text(*await chat_driver.send_message("memory", where=where))


async def test_a_reply_that_was_still_queued_is_erased_once_sent(
    chat_driver, redis, redis_directory
):
    container, where = chat_driver.container, build_direct_conversation(MEMBER)
    await chat_driver.send_message(f"Remember that I prefer {MARKER} examples", where=where)
    await chat_driver.send_message("memory", where=where)
    await chat_driver.send_message("forget confirm", where=where)
    await run_final_pass(container)
    assert await find_keys_containing(redis, MARKER) == ["deskcrew:outbox:slack"]

    # A later entry shares the stream's node with the deleted ones, and keeps it allocated.
    sent = await container.outbox.read_entries("slack")
    await redis.xadd("deskcrew:outbox:slack", {"errand": ""}, id=f"{2**50}-0")
    await redis.xdel("deskcrew:outbox:slack", *(position for position, _ in sent))
    await run_final_pass(container)
    assert find_files_containing(redis_directory, MARKER) == []
    assert not await redis.exists(PENDING_KEY)


async def test_a_question_in_progress_is_erased_with_its_conversation(
    chat_driver, redis, redis_directory
):
    container, transcripts = chat_driver.container, TranscriptStore(redis)
    await container.chats.set_capabilities("web", WebAdapter.capabilities)
    user = PlatformUser(id="web:ada", collections=("default",))
    chat = await transcripts.create_conversation(user, QUESTION, 3600)
    await EventIngestor(transcripts, container.inbox.enqueue_event).ingest_message(
        user, chat, QUESTION
    )
    claim = await container.inbox.claim_event("messages")
    await create_eraser(container).erase_web_conversation(user.id, chat)
    await run_final_pass(container)

    await chat_driver.deliver_event(claim.event)
    await container.inbox.acknowledge_event(claim)
    await drain_outbox(container, "web")
    assert await find_keys_containing(redis, MARKER)
    await run_final_pass(container)
    assert await find_keys_containing(redis, MARKER) == []
    assert find_files_containing(redis_directory, MARKER) == []


async def test_a_failed_rewrite_is_retried(chat_driver, redis, redis_directory):
    await chat_driver.send_message(QUESTION)
    await chat_driver.send_message("forget confirm")
    await drain_outbox(chat_driver.container, "slack")
    # The rewrite cannot rename its output over a directory.
    blocking_directory = redis_directory / "appendonlydir" / "appendonly.aof.2.base.aof"
    blocking_directory.mkdir()
    with pytest.raises(RewriteFailedError):
        await run_final_pass(chat_driver.container)
    blocking_directory.rmdir()
    await run_final_pass(chat_driver.container)
    assert find_files_containing(redis_directory, MARKER) == []


async def test_a_server_that_forbids_the_rewrite_is_logged(chat_driver, redis, caplog):
    await redis.execute_command("ACL", "SETUSER", "default", "-bgrewriteaof")
    await chat_driver.send_message("forget confirm")
    await drain_outbox(chat_driver.container, "slack")
    await run_final_pass(chat_driver.container)
    assert "BGREWRITEAOF" in caplog.text
    assert not await redis.exists(PENDING_KEY)


async def test_forget_clears_a_resolved_ticket_s_card_in_the_web_channel(
    request, working_directory, redis, redis_url
):
    policy = """
    collections.default = {}
    access = { "web:reviewers" = ["default"] }
    tickets = { channel = "web:reviewers", reviewers = ["web:rita"] }
    """
    async with open_instance(request, "lance", working_directory, redis_url) as instance:
        await instance.restart(policy)
        ada = await instance.issue_token("ada")
        rita = await instance.issue_token("rita", ("review",))

        async def post(token, path, **body):
            response = await instance.send_request(token, "POST", f"/api{path}", json=body)
            return response.raise_for_status().json()

        async def is_on_card():
            return "deskcrew:web:entries:reviewers" in await find_keys_containing(redis, MARKER)

        async def is_erased():
            return not await find_keys_containing(redis, MARKER)

        await post(ada, "/chat", question=f"/person {QUESTION}")
        (draft_id,) = await redis.hkeys("deskcrew:draft:person:web:ada")
        sent = await post(ada, f"/drafts/{draft_id}/send")
        await post(rita, f"/tickets/{sent['ticket']}/resolve")
        await wait_until(is_on_card)
        await post(ada, "/chat", question="forget confirm")
        await wait_until(is_erased)
