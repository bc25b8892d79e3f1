"""Fixtures: a fake Telegram group with two users, and a running adapter."""

import pytest

from adapters.core.replies import Button, Form, FormInput, Reply
from tests.adapters.telegram.telegram_harness import open_harness
from tests.support.platform_harness import run_adapter, wait_until

FORM = Form(
    title="Edit the email",
    inputs=(
        FormInput(name="subject", label="Subject", initial="Hi <@all>"),
        FormInput(name="body", label="Body"),
    ),
)
CARD = Reply(markdown="Send it?", buttons=(Button(label="Edit", action="card:edit:1", form=FORM),))


@pytest.fixture
async def telegram():
    async with open_harness() as harness:
        harness.ana, harness.ben = harness.add_user("Ana"), harness.add_user("Ben")
        harness.group = harness.add_channel("help")
        yield harness
        assert harness.violations == []


@pytest.fixture
def adapter(telegram):
    return telegram.create_adapter()


@pytest.fixture
async def host(adapter):
    async with run_adapter(adapter) as host:
        host.forms["card:edit:1"] = FORM
        yield host


def upload_photo(telegram, data=b"jpeg"):
    return [
        telegram.server.upload_file(size) | {"width": 9, "height": 9} for size in (b"small", data)
    ]


async def collect_received_texts(telegram, host):
    """Send a marker and return the texts received before it. Updates are processed in order."""
    await telegram.send_direct_message(telegram.ben, "marker")
    await wait_until(lambda: host.events and getattr(host.events[-1], "text", "") == "marker")
    return [getattr(event, "text", None) for event in host.events[:-1]]
