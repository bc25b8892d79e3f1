import base64
import time

import pytest

from adapters.core.events import Attachment
from adapters.queues.outbox import DownloadAttachment, DownloadResult
from bot.storage.result_queue import push_result
from tests.bot.conftest import get_visible_text
from tests.fakes.anthropic.server import FakeAnthropic, build_plan_reply, build_text_reply

HOURS = "When are the visiting hours?"
PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk"
    "YPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="
)
SCREENSHOT = (Attachment(name="shot.png", media_type="application/octet-stream", handle=PIXEL),)
NOTES = (
    Attachment(
        name="notes.txt", handle=base64.b64encode(b"The zebrafinch aviary opens at noon.").decode()
    ),
)


@pytest.fixture
def fake_gateway(monkeypatch, redis):
    """Serve downloads in place of the gateway. A file's handle is its content."""

    def serve(chat_driver):
        enqueue_entries = chat_driver.container.outbox.enqueue_entries

        async def enqueue_or_download(entry):
            if isinstance(entry, DownloadAttachment):
                download = DownloadResult(data_base64=entry.attachment.handle)
                await push_result(redis, entry.result_key, download.model_dump_json())
            else:
                await enqueue_entries(entry)

        monkeypatch.setattr(chat_driver.container.outbox, "enqueue_entries", enqueue_or_download)
        return chat_driver

    return serve


@pytest.mark.parametrize("question", ["Why this error?", ""])
async def test_reports_unreadable_screenshot_once_without_model(
    chat_driver, fake_gateway, question
):
    visible = get_visible_text(
        *await fake_gateway(chat_driver).send_message(question, attachments=SCREENSHOT)
    )
    assert "shot.png" in visible
    assert "no model that reads images" in visible
    assert "shot.png" not in get_visible_text(*await chat_driver.send_message(HOURS))


async def test_a_model_reads_a_screenshot(open_chat_driver, fake_gateway):
    with FakeAnthropic() as model:
        chat_driver = fake_gateway(await open_chat_driver(**model.environment))
        error = "Error 7 means that the card has expired"
        model.enqueue_replies(
            build_text_reply(error),
            build_plan_reply("research", "reader"),
            lambda question_message: f"{error} {question_message.find_citation(error)}.",
        )
        (answer,) = await chat_driver.send_message("Why this error?", attachments=SCREENSHOT)
    assert "the card has expired" in answer.reply.markdown
    assert [source.title for source in answer.reply.sources] == ["shot.png"]


async def test_attachment_of_ask_is_available_to_later_questions(chat_driver, fake_gateway):
    assert "Received: notes.txt" in get_visible_text(
        *await fake_gateway(chat_driver).send_message("ask", attachments=NOTES)
    )
    later = await chat_driver.send_message("When does the zebrafinch aviary open?", addressed=False)
    assert "opens at noon" in get_visible_text(*later)
    assert later[0].reply.sources[0].title.startswith("notes.txt")


async def test_escalates_emergency_in_screenshot_without_text(open_chat_driver, fake_gateway):
    with FakeAnthropic() as model:
        chat_driver = fake_gateway(await open_chat_driver(**model.environment))
        model.enqueue_replies(build_text_reply("Error 7"), build_text_reply("I can't breathe"))
        harmless = get_visible_text(*await chat_driver.send_message("", attachments=SCREENSHOT))
        urgent = get_visible_text(*await chat_driver.send_message("", attachments=SCREENSHOT))
        later = get_visible_text(*await chat_driver.send_message(HOURS))
    assert "Received: shot.png" in harmless
    assert "may be an emergency" in urgent
    assert "emergency" not in later
    assert [question_message.role for question_message in model.requests] == [
        "reader",
        "reader",
        "routine",
    ]


async def test_reply_says_that_upload_expired(chat_driver, fake_gateway, monkeypatch):
    await fake_gateway(chat_driver).send_message("", attachments=NOTES)
    monkeypatch.setattr("crew.memory.expiring_store.time", lambda: time.time() + 25 * 3600)

    replies = [
        get_visible_text(*await chat_driver.send_message(question))
        for question in (HOURS, HOURS, "When does the zebrafinch aviary open?")
    ]

    assert ["notes.txt has expired" in reply for reply in replies] == [True, False, True]
    assert "at noon" not in replies[-1]
