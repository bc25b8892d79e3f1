"""A real SMTP server on loopback, which records the messages that it receives."""

import ssl
from contextlib import contextmanager
from dataclasses import dataclass, field
from email import message_from_bytes, policy

import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.support.servers import find_free_ports

USERNAME, PASSWORD = "help@example.com", "correct horse"


@dataclass
class Mailbox:
    settings: dict = field(default_factory=dict)
    """The keyword arguments of an `SmtpSettings` that reaches the server."""
    messages: list = field(default_factory=list)
    recipients: list = field(default_factory=list)
    rejected_recipients: tuple = ()
    data_response: str = "250 OK"
    drop_connection: bool = False
    """Keep the message, then drop the connection without confirming it."""

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        if address in self.rejected_recipients:
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        if self.data_response.startswith("250"):
            self.messages.append(message_from_bytes(envelope.content, policy=policy.default))
            self.recipients.append(envelope.rcpt_tos)
        if self.drop_connection:
            server.transport.abort()
        return self.data_response


def _authenticate_user(server, session, envelope, mechanism, credentials):
    if credentials.password == b"later":
        return AuthResult(success=False, handled=False, message="454 Temporary failure")
    matches = (credentials.login.decode(), credentials.password.decode()) == (USERNAME, PASSWORD)
    return AuthResult(success=matches, handled=False)


@contextmanager
def run_smtp_server(directory, security="starttls"):
    """With `starttls`, the server requires TLS and authentication."""
    [port] = find_free_ports(1)
    mailbox = Mailbox({"host": "127.0.0.1", "port": port, "security": security, "sender": USERNAME})
    options = {}
    if security != "none":
        authority = trustme.CA()
        authority.cert_pem.write_to_path(directory / "smtp-ca.pem")
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(context)
        mailbox.settings["ca_file"] = str(directory / "smtp-ca.pem")
        options = {"ssl_context": context}
    if security == "starttls":
        mailbox.settings |= {"username": USERNAME, "password": PASSWORD}
        options = {
            "tls_context": context,
            "require_starttls": True,
            "auth_required": True,
            "authenticator": _authenticate_user,
        }
    controller = Controller(
        mailbox, "127.0.0.1", port, server_hostname="localhost", ready_timeout=30, **options
    )
    controller.start()
    try:
        yield mailbox
    finally:
        controller.stop()
