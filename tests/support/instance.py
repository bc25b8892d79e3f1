"""Every role of a deployment in the test's own process, so that a restart is fast."""

import asyncio
import os
from contextlib import AsyncExitStack, asynccontextmanager
from types import SimpleNamespace
from uuid import uuid4

import httpx
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

from adapters.core.events import ButtonPressed, MessageReceived
from adapters.core.protocols import Capabilities
from adapters.queues.outbox import SendReply
from adapters.transport.background_tasks import run_background_tasks
from adapters.web.adapter import WebAdapter
from bot.auth.credentials import CredentialStore, Grant
from bot.chat.consumer import InboxConsumer
from bot.chat.factory import create_event_handler
from bot.config.console_settings import ConsoleSettings
from bot.config.settings import load_settings
from bot.container import open_container
from bot.gateway.delivery import MessageDeliverer
from bot.gateway.dispatcher import OutboxDispatcher
from bot.telemetry import spans
from bot.telemetry.trace_store.exporter import create_trace_store_processor
from bot.web.app import build_app
from bot.web.notifications import ChangeNotifier
from tests.support.platform_harness import wait_until
from workers.indexing.reindexer import Reindexer
from workers.indexing.requests import ReindexRequest

CAPABILITIES = {
    "slack": Capabilities(command_prefix="/deskcrew ", own_threads=True, ephemeral=True),
    "discord": Capabilities(command_prefix="/deskcrew ", own_threads=True, ephemeral=True),
    "telegram": Capabilities(command_prefix="/", own_threads=False),
    "web": WebAdapter.capabilities,
}


class Instance:
    """Chat events go straight to the router; HTTP requests go through the inbox and outbox."""

    def __init__(self, directory, tracer_provider):
        self._tracer_provider = tracer_provider
        self.directory = directory
        self._exit_stack = AsyncExitStack()

    def write_file(self, name, text):
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    async def restart(self, policy):
        """Load `policy` as deskcrew.toml. Unlike `serve`, this does not reindex."""
        await self.close()
        self.write_file("deskcrew.toml", policy)
        enter = self._exit_stack.enter_async_context
        container = self.container = await enter(open_container(load_settings()))
        for platform, capabilities in CAPABILITIES.items():
            await container.chats.set_capabilities(platform, capabilities)
        notifier, stop = ChangeNotifier(container.redis), asyncio.Event()
        consumer = InboxConsumer(container.inbox, container.outbox, create_event_handler(container))
        deliverer = MessageDeliverer(WebAdapter(container.redis), container.redis)
        await enter(
            run_background_tasks(
                notifier.relay_changes(),
                consumer.run("messages", 4, stop),
                consumer.run("clicks", 4, stop),
                OutboxDispatcher("web", container.outbox, deliverer.deliver_entry).run(),
            )
        )
        self._transport = httpx.ASGITransport(build_app(container, notifier))

    async def close(self):
        await self._exit_stack.aclose()

    async def reindex(self):
        container, collections = self.container, self.container.policy.collections
        await container.reindex_requests.submit_request(
            ReindexRequest(id=uuid4().hex, collections=tuple(collections))
        )
        learned_source = container.case_manager.learned_answers.load_source
        await Reindexer(container.redis, container.knowledge_base, collections, learned_source).run(
            {}
        )

    async def issue_token(self, name, scopes=("chat",), collections=("default",)):
        grant = Grant(person=f"web:{name}", scopes=scopes, collections=collections)
        return (await CredentialStore(self.container.redis).issue_token(grant, 3600, "a test"))[1]

    async def send_request(self, token, method, path, **options):
        async with httpx.AsyncClient(
            transport=self._transport,
            base_url=f"http://127.0.0.1:{self.container.settings.core.port}",
            headers={"Authorization": f"Bearer {token}"},
        ) as client:
            return await client.request(method, path, **options)

    async def read_traces(self, token):
        """Return the JSON text of each trace that `token` can list. Only HTTP requests have one."""

        async def is_inbox_empty():
            return not await self.container.inbox.count_pending_events()

        await wait_until(is_inbox_empty)
        await asyncio.to_thread(self._tracer_provider.force_flush)
        summaries = (await self.send_request(token, "GET", "/api/traces")).json()["traces"]
        paths = [f"/api/traces/{summary['id']}" for summary in summaries]
        return [(await self.send_request(token, "GET", path)).text for path in paths]

    async def send_message(self, sender, conversation, text):
        return await self._deliver_event(MessageReceived, sender, conversation, text=text)

    async def press_button(self, sender, send, label):
        (action,) = (button.action for button in send.reply.buttons if button.label == label)
        return await self._deliver_event(ButtonPressed, sender, send.to.conversation, action=action)

    async def drain_outbox(self):
        """Remove and return the final messages for Slack, Discord and Telegram."""
        sends = []
        for platform in CAPABILITIES.keys() - {"web"}:
            for entry_id, entry in await self.container.outbox.read_entries(platform):
                await self.container.outbox.acknowledge_entry(platform, entry_id)
                if isinstance(entry, SendReply) and not entry.transient:
                    sends.append(entry)
        return sends

    async def _deliver_event(self, event_type, sender, conversation, **fields):
        event_id = uuid4().hex
        event = event_type(
            id=event_id, message=event_id, sender=sender, conversation=conversation, **fields
        )
        await create_event_handler(self.container)(event)
        return await self.drain_outbox()


@asynccontextmanager
async def open_instance(request, store, directory, redis_url):
    """`store` is `lance` or `weaviate`. The caller restores the environment."""
    os.environ["REDIS_URL"] = redis_url
    if store == "weaviate":
        os.environ.update(request.getfixturevalue("weaviate_environment"))
        os.environ["WEAVIATE_PREFIX"] = f"Test{uuid4().hex}"
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(create_trace_store_processor(redis_url, ConsoleSettings()))
    # The global provider can be set only once per process, so only `start_span` gets this one.
    trace_api = SimpleNamespace(**vars(trace) | {"get_tracer": provider.get_tracer})
    request.getfixturevalue("monkeypatch").setattr(spans, "trace", trace_api)
    instance = Instance(directory, provider)
    try:
        yield instance
    finally:
        await instance.close()
        provider.shutdown()
