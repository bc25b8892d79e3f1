"""Fixtures: a fake Discord guild with two users and a channel, and a running adapter."""

import pytest

from adapters.core.replies import Reply
from adapters.discord import connection
from tests.adapters.discord.discord_harness import open_harness
from tests.support.platform_harness import run_adapter

ANSWER = Reply(markdown="At noon.")


@pytest.fixture
async def discord(monkeypatch):
    monkeypatch.setattr(connection, "_IDENTIFY_INTERVAL_SECONDS", 3)
    async with open_harness() as harness:
        harness.staff = f"discord:{harness.server.add_role('staff')}"
        harness.ana = harness.add_user("ana", roles=[harness.staff])
        harness.ben = harness.add_user("ben")
        harness.help = harness.add_channel("help")
        yield harness
        assert harness.violations == []


@pytest.fixture
def adapter(discord):
    return discord.create_adapter()


@pytest.fixture
async def host(adapter):
    async with run_adapter(adapter) as host:
        yield host


async def update_text(adapter, to, handle, text):
    return await adapter.update_message(
        to, handle, adapter.render_reply(Reply(markdown=text))[0], transient=False
    )
