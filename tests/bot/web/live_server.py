"""A real `deskcrew serve` with a fake model, for tests that have no event loop."""

from contextlib import ExitStack, contextmanager

import httpx
from anyio.from_thread import start_blocking_portal
from redis.asyncio import Redis

from bot.auth.credentials import CredentialStore, Grant
from tests.fakes.anthropic.server import FakeAnthropic
from tests.support.deployment import run_deployment

EMAIL_COMMAND = 'do send_email to=a@example.com subject="Hi" body="Hello"'


class LiveServer:
    def __init__(self, deployment, model, portal, exit_stack):
        self.deployment = deployment
        self.model = model
        self.url = deployment.url
        self._portal = portal
        self._transport = exit_stack.enter_context(httpx.HTTPTransport())

    def issue_token(self, name, *scopes, collections=None):
        async def store_token():
            grant = Grant(person=f"web:{name}", scopes=scopes, collections=collections)
            async with Redis.from_url(self.deployment.redis_url, decode_responses=True) as redis:
                return (await CredentialStore(redis).issue_token(grant, 3600, "a test"))[1]

        return self._portal.call(store_token)

    def create_client(self, token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx.Client(
            base_url=self.url, headers=headers, timeout=60, transport=self._transport
        )

    def create_user_client(self, name, *scopes, collections=None):
        return self.create_client(self.issue_token(name, *scopes, collections=collections))

    def run_command(self, *arguments):
        return self._portal.call(self.deployment.run_command, *arguments)


@contextmanager
def open_live_server(working_directory, policy=None):
    with ExitStack() as exit_stack:
        model = exit_stack.enter_context(FakeAnthropic(latency=0))
        portal = exit_stack.enter_context(start_blocking_portal())
        started = portal.wrap_async_context_manager(
            run_deployment(working_directory, policy, model.environment)
        )
        yield LiveServer(exit_stack.enter_context(started), model, portal, exit_stack)


def post_question(client, question, **fields):
    response = client.post("/api/chat", json={"question": question, **fields})
    assert response.status_code == 200, response.text
    return response.json()


def ask_and_send(client, question, **fields):
    """Ask for a ticket or an action, and confirm its preview."""
    result = post_question(client, question, **fields)
    response = client.post(f"/api/drafts/{result['draft']}/send")
    assert response.status_code == 200, response.text
    return result | response.json()
