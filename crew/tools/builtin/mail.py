"""`send_email`: over SMTP, or into `outbox/` where no mail server is configured."""

import asyncio
import contextlib
import ssl
import unicodedata
from email.headerregistry import Address
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate, getaddresses
from pathlib import Path

import aiosmtplib
from email_validator import EmailNotValidError, validate_email
from pydantic import BaseModel, Field, field_validator

from crew.tools.action_files import write_file_once
from crew.tools.settings import SmtpSettings
from crew.tools.tool import OutcomeUnknownError, Tool, ToolContext, ToolError, ToolUnavailableError

MAX_RECIPIENTS = 20
_OUTBOX_SENDER = Address("Deskcrew", "deskcrew", "localhost")
# Below the tool's timeout, so that a missing SMTP greeting fails as "not sent".
_SMTP_TIMEOUT_SECONDS = 10


class Email(BaseModel, frozen=True, extra="forbid"):
    to: str = Field(
        max_length=2000, description="The recipient's address, or several separated by commas."
    )
    subject: str = Field(min_length=1, max_length=300, description="One line.")
    body: str = Field(min_length=1, max_length=50_000, description="Plain text.")

    @field_validator("to", "subject")
    @classmethod
    def _require_single_line(cls, text: str) -> str:
        if any(unicodedata.category(character) in ("Cc", "Zl", "Zp") for character in text):
            raise ValueError("It should be one line, without control characters")
        # The email package decodes these, which would send other text than a reviewer saw.
        if "=?" in text and "?=" in text:
            raise ValueError("It should be plain text, without MIME encoded words")
        return text

    @field_validator("to")
    @classmethod
    def _normalize_recipients(cls, text: str) -> str:
        """Drop display names, so that the approval card shows the exact recipients."""
        recipient_list = text.replace(";", ",").strip(", ")
        try:
            addresses = [
                validate_email(address, check_deliverability=False, test_environment=True)
                for _, address in getaddresses([recipient_list])
            ]
        except EmailNotValidError:
            addresses = []
        # The parser is lenient: it must neither drop an address nor split one entry into two.
        is_exact = len(addresses) == recipient_list.count("@") <= recipient_list.count(",") + 1
        if not is_exact or not 0 < len(addresses) <= MAX_RECIPIENTS:
            raise ValueError(
                f"It should be an email address, or up to {MAX_RECIPIENTS} separated by commas"
            )
        return ", ".join(
            dict.fromkeys(address.ascii_email or address.normalized for address in addresses)
        )


def build_email_tool(smtp: SmtpSettings, data_dir: Path) -> Tool:
    async def deliver_email(email: Email, context: ToolContext) -> str:
        if smtp.host:
            return await _send_email(email, context.digest, smtp)
        return await asyncio.to_thread(_write_to_outbox, email, context.digest, data_dir / "outbox")

    return Tool(
        name="send_email",
        description="Send a plain-text email.",
        arguments=Email,
        run=deliver_email,
        # A mail server delivers a repeated message again; the outbox does not.
        idempotent=not smtp.host,
        timeout_seconds=120,
    )


def _compose_message(email: Email, message_key: str, sender: Address) -> EmailMessage:
    # A body of 8-bit bytes would need the server's 8BITMIME.
    message = EmailMessage(SMTP.clone(cte_type="7bit", utf8=not email.to.isascii()))
    message["From"] = sender
    message["To"] = email.to
    message["Subject"] = email.subject
    message["Date"] = formatdate(usegmt=True)
    message["Message-ID"] = f"<{message_key}@{sender.domain}>"
    message["Auto-Submitted"] = "auto-generated"
    message.set_content(email.body)
    return message


def _write_to_outbox(email: Email, message_key: str, outbox: Path) -> str:
    path = outbox / f"{message_key}.eml"
    write_file_once(path, _compose_message(email, message_key, _OUTBOX_SENDER).as_bytes())
    return (
        f"No mail server is configured, so the email to {email.to} was not sent. "
        f"It was written to outbox/{path.name} in the data directory."
    )


async def _connect_smtp(smtp: SmtpSettings) -> aiosmtplib.SMTP:
    security = smtp.security or ("tls" if smtp.port == 465 else "starttls")
    try:
        client = aiosmtplib.SMTP(
            hostname=smtp.host,
            port=smtp.port or {"starttls": 587, "tls": 465, "none": 25}[security],
            username=smtp.username,
            password=smtp.password.get_secret_value() if smtp.password else None,
            use_tls=security == "tls",
            start_tls=security == "starttls",
            tls_context=ssl.create_default_context(cafile=smtp.ca_file),
            timeout=_SMTP_TIMEOUT_SECONDS,
        )
        await client.connect()
    except aiosmtplib.SMTPAuthenticationError as error:
        raise _translate_smtp_error(error, "SMTP_USERNAME or its password") from None
    except (aiosmtplib.SMTPException, OSError) as error:
        causes = (error, error.__cause__)
        certificate_errors = (
            c.verify_message for c in causes if isinstance(c, ssl.SSLCertVerificationError)
        )
        raise ToolUnavailableError(
            f"Not sent: no connection to the mail server with SMTP_SECURITY={security} "
            f"({next(certificate_errors, type(error).__name__)})."
        ) from None
    return client


async def _send_email(email: Email, message_key: str, smtp: SmtpSettings) -> str:
    sender = (
        Address(smtp.sender.name, addr_spec=smtp.sender.email)
        if smtp.sender
        else Address(addr_spec=smtp.username)
    )
    content = _compose_message(email, message_key, sender).as_bytes()
    client = await _connect_smtp(smtp)
    with contextlib.closing(client):
        try:
            needs_utf8 = not email.to.isascii()
            encoding = "utf-8" if needs_utf8 else "ascii"
            await client.mail(sender.addr_spec, options=["SMTPUTF8"] if needs_utf8 else [])
            # One rejected recipient aborts the message: an approved action is all or nothing.
            for recipient in email.to.split(", "):
                await client.rcpt(recipient, encoding=encoding)
        except aiosmtplib.SMTPResponseException as error:
            recipient_refused = isinstance(error, aiosmtplib.SMTPRecipientRefused)
            raise _translate_smtp_error(
                error, "a recipient" if recipient_refused else "the email"
            ) from None
        except aiosmtplib.SMTPException, OSError:
            raise ToolUnavailableError("Not sent: the mail server broke off.") from None
        try:
            await client.data(content, timeout=60)
        except (aiosmtplib.SMTPException, OSError) as error:
            if isinstance(error, aiosmtplib.SMTPDataError) and error.code >= 400:
                raise _translate_smtp_error(error, "the email") from None
            raise OutcomeUnknownError(
                "The mail server took the email but did not confirm."
            ) from None
        with contextlib.suppress(aiosmtplib.SMTPException, OSError):
            await client.quit(timeout=2)
    return f"The email to {email.to} was sent."


def _translate_smtp_error(error: aiosmtplib.SMTPResponseException, subject: str) -> ToolError:
    error_type = ToolError if error.code >= 500 else ToolUnavailableError
    return error_type(f"Not sent: the mail server refused {subject} (code {error.code}).")
