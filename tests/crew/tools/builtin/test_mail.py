import asyncio
from email import message_from_bytes, policy

import pytest
from pydantic import ValidationError

from crew.tools.settings import SmtpSettings
from crew.tools.tool import (
    OutcomeUnknownError,
    ToolArgumentsError,
    ToolContext,
    ToolError,
    ToolUnavailableError,
)
from tests.fakes.smtp.server import run_smtp_server
from tests.support.servers import find_free_ports
from tests.support.tool_calls import CONTEXT, REQUESTER, open_test_registry

EMAIL = {"to": "a@example.com", "subject": "Grüße {name}", "body": "Bcc: b@example.com\n.\n你好"}


async def send_email(directory, smtp=None, context=CONTEXT, **changes):
    async with open_test_registry(directory, smtp=smtp) as registry:
        return await registry.run_approved_tool("send_email", EMAIL | changes, context)


def assert_intact(message):
    assert (message["To"], message["Subject"], message["Bcc"]) == (
        EMAIL["to"],
        EMAIL["subject"],
        None,
    )
    assert message.get_content().splitlines() == EMAIL["body"].splitlines()


async def test_without_smtp_writes_one_outbox_file_per_action(tmp_path):
    results = await asyncio.gather(*(send_email(tmp_path) for _ in range(4)))
    [file] = (tmp_path / "outbox").iterdir()
    assert all("not sent" in result and f"outbox/{file.name}" in result for result in results)
    assert_intact(message_from_bytes(file.read_bytes(), policy=policy.default))
    await send_email(tmp_path, context=ToolContext(REQUESTER, "../another/key"))
    assert len(list(tmp_path.glob("outbox/*.eml"))) == 2


async def test_unwritable_outbox_raises_tool_error(tmp_path):
    (tmp_path / "outbox").touch()
    with pytest.raises(ToolError, match="outbox/"):
        await send_email(tmp_path)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("to", "a@example.com\r\nBcc: b@example.com"),
        ("to", "nobody"),
        ("to", "a@example.com b@example.com"),
        ("to", "a@example.com <b@example.com>"),
        ("to", ""),
        ("to", ",".join(f"a{n}@example.com" for n in range(21))),
        ("subject", "Hi\nBcc: b@example.com"),
        ("subject", "Hi\u2028Bcc: b@example.com"),
        ("subject", "=?utf-8?q?Hi=0D=0ABcc:_b@example.com?="),
    ],
)
async def test_headers_cannot_be_injected(tmp_path, key, value):
    with pytest.raises(ToolArgumentsError, match=f"`{key}` should"):
        await send_email(tmp_path, **{key: value})
    assert not (tmp_path / "outbox").exists()


@pytest.mark.parametrize("security", ["starttls", "tls", "none"])
async def test_delivers_mail_over_smtp(tmp_path, security):
    with run_smtp_server(tmp_path, security) as mailbox:
        assert (
            await send_email(tmp_path, mailbox.settings) == "The email to a@example.com was sent."
        )
        await send_email(tmp_path, mailbox.settings, to='"Doe, J" <j@bücher.de>; zoë@example.com')
    assert mailbox.recipients == [["a@example.com"], ["j@xn--bcher-kva.de", "zoë@example.com"]]
    assert_intact(mailbox.messages[0])
    assert mailbox.messages[1]["Content-Transfer-Encoding"] != "8bit"
    assert not (tmp_path / "outbox").exists()


@pytest.mark.parametrize(
    ("security", "changes", "kind"),
    [
        ("none", {"security": None}, ToolUnavailableError),
        ("starttls", {"ca_file": None}, ToolUnavailableError),
        ("starttls", {"password": "wrong"}, ToolError),
        ("starttls", {"password": "later"}, ToolUnavailableError),
        ("none", {"port": find_free_ports(1)[0]}, ToolUnavailableError),
    ],
    ids=["no TLS offered", "untrusted certificate", "wrong password", "login deferred", "down"],
)
async def test_does_not_send_without_secure_connection(tmp_path, security, changes, kind):
    with run_smtp_server(tmp_path, security) as mailbox, pytest.raises(ToolError) as failure:
        await send_email(tmp_path, mailbox.settings | changes)
    assert (failure.type, mailbox.messages) == (kind, [])


@pytest.mark.parametrize("security", ["starttls", "tls"])
async def test_error_names_certificate_verification_failure(tmp_path, security):
    with (
        run_smtp_server(tmp_path, security) as mailbox,
        pytest.raises(ToolError, match="local issuer"),
    ):
        await send_email(tmp_path, mailbox.settings | {"ca_file": None})


@pytest.mark.parametrize(
    ("fault", "kind", "delivered"),
    [
        ({"rejected_recipients": ("b@example.com",)}, ToolError, 0),
        ({"data_response": "554 Spam"}, ToolError, 0),
        ({"data_response": "451 Try later"}, ToolUnavailableError, 0),
        ({"drop_connection": True}, OutcomeUnknownError, 1),
    ],
)
async def test_only_an_undelivered_mail_is_a_tool_error(tmp_path, fault, kind, delivered):
    with run_smtp_server(tmp_path, "none") as mailbox:
        vars(mailbox).update(fault)
        with pytest.raises(kind) as failure:
            await send_email(tmp_path, mailbox.settings, to="a@example.com, b@example.com")
    assert (failure.type, len(mailbox.messages)) == (kind, delivered)


async def test_only_outbox_delivery_is_idempotent(tmp_path):
    smtp = {"host": "127.0.0.1", "sender": "a@example.com"}
    async with (
        open_test_registry(tmp_path) as outbox,
        open_test_registry(tmp_path, smtp=smtp) as real,
    ):
        assert outbox.get_tool("send_email").idempotent
        assert not real.get_tool("send_email").idempotent


def test_smtp_settings_load_from_environment_and_name_missing_variable(monkeypatch):
    monkeypatch.setenv("SMTP_HOST", "127.0.0.1")
    with pytest.raises(ValidationError, match="SMTP_SENDER"):
        SmtpSettings()
    monkeypatch.setenv("SMTP_SENDER", "Help Desk <help@example.com>")
    assert SmtpSettings().sender.email == "help@example.com"
