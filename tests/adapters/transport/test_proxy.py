import asyncio
from contextlib import suppress

import pytest
from yarl import URL

from tests.support.platform_harness import open_harness, run_adapter


@pytest.fixture
async def proxied_bytes(monkeypatch):
    """Run a forward proxy on loopback, and yield the bytes that clients sent through it."""
    sent = bytearray()

    async def copy_stream(reader, writer, recorded_bytes):
        with suppress(OSError):
            while data := await reader.read(65536):
                recorded_bytes += data
                writer.write(data)
        writer.close()

    async def relay_connection(reader, writer):
        line = await reader.readline()
        sent.extend(line)
        upstream_reader, upstream_writer = await asyncio.open_connection(
            "127.0.0.1", URL(line.split()[1].decode()).port
        )
        upstream_writer.write(line)
        await asyncio.gather(
            copy_stream(reader, upstream_writer, sent),
            copy_stream(upstream_reader, writer, bytearray()),
        )

    async with await asyncio.start_server(relay_connection, "127.0.0.1", 0) as server:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        yield sent


@pytest.mark.parametrize("no_proxy", ["", "127.0.0.1"])
@pytest.mark.parametrize(
    ("platform", "expected_fragments"),
    [
        ("discord", [b"/users/@me", b"websocket", b"/attachments/"]),
        ("telegram", [b"/getUpdates", b"/file/bot"]),
    ],
)
async def test_connects_through_proxy_unless_exempt(
    proxied_bytes, monkeypatch, platform, expected_fragments, no_proxy
):
    monkeypatch.setenv("no_proxy", no_proxy)
    async with open_harness(platform, None) as harness:
        user, adapter = harness.add_user("asker"), harness.create_adapter()
        async with run_adapter(adapter) as host:
            await harness.send_direct_message(user, "Why?", file=("log.txt", b"out of paper"))
            [attachment] = (await host.wait_for_next_event()).attachments
            assert await adapter.download_attachment(attachment) == b"out of paper"

    assert [fragment for fragment in expected_fragments if fragment in proxied_bytes] == (
        [] if no_proxy else expected_fragments
    )
