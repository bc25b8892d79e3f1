"""`forget` and deleting a conversation, checked in every Redis value and on the disk."""

import httpx
import pytest
import pytest_asyncio

from bot.storage.redis_connection import create_redis_client_from_url
from tests.end_to_end.environment import open_environment
from tests.support.platform_harness import wait_until
from tests.support.redis_contents import find_files_containing, find_keys_containing

pytestmark = pytest.mark.asyncio(loop_scope="module")

PLATFORMS = ("slack", "discord", "telegram")
CONFIRM_LABEL = "Erase everything"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def system(tmp_path_factory):
    async with open_environment(tmp_path_factory.mktemp("erasure"), PLATFORMS) as system:
        yield system


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def web_client(system):
    _, token, _ = await system.deployment.run_command("token", "ada")
    headers = {"Authorization": f"Bearer {token.strip()}"}
    async with httpx.AsyncClient(
        base_url=f"{system.deployment.url}/api", headers=headers, timeout=60
    ) as client:
        yield client


async def find_copies(system, marker):
    async with create_redis_client_from_url(system.deployment.redis_url) as redis:
        keys = await find_keys_containing(redis, marker)
    return keys, find_files_containing(system.deployment.data_directory, marker)


async def wait_until_erased(system, marker):
    async def is_erased():
        return await find_copies(system, marker) == ([], [])

    try:
        await wait_until(is_erased)
    except TimeoutError:
        pytest.fail(f"{marker!r} remains in {await find_copies(system, marker)}")


async def send_question(client, question, **fields):
    response = await client.post("/chat", json={"question": question, **fields})
    return response.raise_for_status().json()


@pytest.mark.parametrize("platform", PLATFORMS)
async def test_forget_erases_only_after_its_sender_confirms(system, platform):
    fixture, marker = system.platforms[platform], f"quokka{platform}"
    harness = fixture.harness

    def send(text):
        return harness.send_mention(fixture.requester, fixture.help_chat, text)

    await fixture.wait_for_next_message(send(f"Remember that I prefer {marker} examples"), "Noted")
    await fixture.wait_for_next_message(
        send(f"Do you breed the {marker} in Mongolia?"), "do not say"
    )
    prompt = await fixture.wait_for_next_message(send("Forget"), button=CONFIRM_LABEL)
    await fixture.wait_for_next_message(
        harness.press_button(fixture.admin, prompt, CONFIRM_LABEL), "Nothing was erased"
    )
    keys, files = await find_copies(system, marker)
    assert f"deskcrew:memory:preferences:{fixture.requester}" in keys
    assert files

    await fixture.wait_for_next_message(
        harness.press_button(fixture.requester, prompt, CONFIRM_LABEL), "I have erased"
    )
    await wait_until_erased(system, marker)


async def test_forget_on_the_web_erases_after_the_button_is_pressed(system, web_client):
    await send_question(web_client, "Do you breed the numbat in Mongolia?")
    chat = (await send_question(web_client, "Forget"))["conversation"]
    assert all(await find_copies(system, "numbat"))
    # As left by a Redis that was killed during a rewrite.
    (system.deployment.data_directory / "redis" / "temp-rewriteaof-1.aof").write_text("numbat")

    prompt = (await web_client.get(f"/conversations/{chat}")).json()["messages"][-1]
    press = {"message": prompt["id"], "action": prompt["body"]["buttons"][0]["action"]}
    (await web_client.post(f"/conversations/{chat}/presses", json=press)).raise_for_status()
    await wait_until_erased(system, "numbat")


async def test_deleting_a_conversation_erases_it_and_no_other(system, web_client):
    await send_question(web_client, "Do you breed the dingo in Mongolia?")
    upload = await web_client.post("/uploads?name=note.txt", content=b"The bilby code is 31.")
    chat = (await send_question(web_client, "Do you breed the bilby in Mongolia?"))["conversation"]
    await send_question(web_client, "/person My bilby is ill", conversation=chat)
    await send_question(
        web_client, "What is the bilby code?", conversation=chat, uploads=[upload.json()["id"]]
    )
    assert all(await find_copies(system, "bilby"))

    (await web_client.delete(f"/conversations/{chat}")).raise_for_status()
    await wait_until_erased(system, "bilby")
    keys, _ = await find_copies(system, "dingo")
    assert {key.split(":")[1] for key in keys} >= {"web", "memory", "gaps", "traces"}
