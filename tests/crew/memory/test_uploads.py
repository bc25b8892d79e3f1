import asyncio

import pytest

from crew.memory.settings import MemorySettings
from crew.memory.uploads import UploadLimitError, UploadStore
from crew.request import Upload
from knowledge.documents import Block, Document
from tests.support.redis_dump import dump_redis


def build_upload(name, text="text"):
    return Upload(name=name, document=Document(title=name, blocks=(Block(text=text),)))


@pytest.fixture
def uploads(redis):
    return UploadStore(redis, MemorySettings(max_uploads=3, max_upload_megabytes=0.01))


async def test_uploads_round_trip_and_are_isolated_per_conversation(uploads):
    sent = (
        build_upload("a.txt"),
        Upload(name="b.png", image_base64="AAAA"),
        Upload(name="c", error="no"),
    )
    for upload in sent:
        await uploads.add_upload("A", "p1", upload)
    assert await uploads.load_uploads("A") == sent
    assert [upload.name for upload in await uploads.list_uploads("A")] == ["a.txt", "b.png", "c"]
    assert await uploads.load_uploads("B") == ()


async def test_file_replaces_only_its_senders_file_of_that_name(uploads, redis):
    await uploads.add_upload("A", "p1", build_upload("a.txt", "marmalade"))
    await uploads.add_upload("A", "p2", build_upload("a.txt", "theirs"))
    await uploads.add_upload("A", "p1", build_upload("a.txt", "newer"))
    assert await uploads.load_uploads("A") == (
        build_upload("a.txt", "theirs"),
        build_upload("a.txt", "newer"),
    )
    assert "marmalade" not in await dump_redis(redis)


async def test_limit_rejects_new_upload_and_keeps_existing(uploads):
    adding = (uploads.add_upload("A", "p1", build_upload(f"{n}.txt")) for n in range(5))
    rejected = [
        str(upload) for upload in await asyncio.gather(*adding, return_exceptions=True) if upload
    ]
    assert rejected == ["A conversation holds at most 3 files. Delete one first."] * 2
    kept = await uploads.load_uploads("A")
    with pytest.raises(UploadLimitError, match="MB"):
        await uploads.add_upload("A", "p1", build_upload(kept[0].name, "x" * 20_000))
    assert len(kept) == 3
    assert await uploads.load_uploads("A") == kept


async def test_deletion_removes_upload_content(uploads, redis):
    for key, user_id, name in (
        ("A", "p1", "a"),
        ("A", "p2", "b"),
        ("A", "p2", "c"),
        ("B", "p1", "d"),
    ):
        await uploads.add_upload(key, user_id, build_upload(name, f"content of {name}"))
    assert await uploads.delete_uploads("A", "b", person="p1") == 0
    assert await uploads.delete_uploads("A", "b") == 1
    assert await uploads.delete_user_data("p1") == 2
    assert await uploads.load_uploads("A") == (build_upload("c", "content of c"),)
    assert (await dump_redis(redis)).count("content of") == 1
    assert await uploads.delete_uploads("A") == 1
    assert "content of" not in await dump_redis(redis)


async def test_every_key_has_a_ttl(redis):
    uploads = UploadStore(
        redis, MemorySettings(upload_hours=0.05 / 3600, conversation_days=0.05 / 86400)
    )
    await uploads.add_upload("A", "p1", build_upload("a.txt"))
    async with asyncio.timeout(30):
        while await redis.keys():
            await asyncio.sleep(0.02)
    assert await uploads.load_uploads("A") == ()


async def test_expired_upload_leaves_only_its_name_until_erased(redis):
    uploads = UploadStore(redis, MemorySettings(upload_hours=0.05 / 3600))
    await uploads.add_upload("A", "p1", build_upload("recipe.txt", "marmalade"))
    await asyncio.sleep(0.1)

    assert await uploads.list_uploads("A") == []
    assert [file.name for file in await uploads.list_expired_uploads("A")] == ["recipe.txt"]
    assert "marmalade" not in await dump_redis(redis)
    await uploads.delete_user_data("p1")
    assert "recipe" not in await dump_redis(redis)
