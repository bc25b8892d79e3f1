import pytest

from adapters.core.errors import UndeliverableError
from adapters.core.events import PlatformUser
from adapters.web import transcript_store, upload_store
from adapters.web.messages import Message, MessageBody
from adapters.web.transcript_store import TranscriptStore
from adapters.web.upload_store import PendingUploadStore, UploadQuotaError

ADA = PlatformUser(id="web:ada", collections=("default",))


def build_message(id_, **fields):
    return Message(id=id_, author="bot", body=MessageBody(text=id_), **fields)


async def test_late_reply_does_not_recreate_deleted_conversation(redis):
    store = TranscriptStore(redis)
    chat = await store.create_conversation(ADA, "Hello", 60)
    await store.delete_conversations(ADA.id, chat)
    await store.record_permissions(chat, ADA)
    await store.write_message(chat, build_message("late"))
    await store.set_message_metadata(chat, "late", "metadata")
    await store.set_typing_indicator(chat, True)
    assert await redis.keys() == []


async def test_trims_oldest_entries_and_sets_ttl_on_every_key(redis, monkeypatch):
    monkeypatch.setattr(transcript_store, "MAX_MESSAGES", 3)
    monkeypatch.setattr(transcript_store, "MAX_CONVERSATIONS", 2)
    store = TranscriptStore(redis)
    _, second, third = [await store.create_conversation(ADA, "Hello", 600) for _ in range(3)]
    for id_ in "abcdc":
        await store.write_message(second, build_message(id_))
        await store.set_message_metadata(second, id_, "metadata")
    assert [saved.id for saved in await store.list_conversations(ADA)] == [second, third]
    transcript = await store.read_transcript(second, ADA.id)
    assert [m.id for m in transcript.messages] == list(transcript.metadata) == ["b", "c", "d"]
    assert await redis.hlen(f"deskcrew:web:entries:{second}") == 6
    assert all([0 < await redis.ttl(key) <= 600 for key in await redis.keys()])


async def test_enforces_upload_quota_and_deletes_user_uploads(redis, monkeypatch):
    monkeypatch.setattr(upload_store, "MAX_PENDING_BYTES", 10)
    store = PendingUploadStore(redis)
    attachment = await store.get_attachment(
        ADA.id, await store.add_upload(ADA.id, "a.bin", b"\xff" * 6)
    )
    with pytest.raises(UploadQuotaError):
        await store.add_upload(ADA.id, "b.bin", b"\xff" * 6)
    assert await store.read_content(attachment) == b"\xff" * 6
    await store.delete_user_data(ADA.id)
    with pytest.raises(UndeliverableError):
        await store.read_content(attachment)
