"""The `PlatformHarness` of the web chat: makes the routes' calls against a real Redis."""

import time
from contextlib import asynccontextmanager

from redis import Redis as BlockingRedis
from redis.asyncio import Redis

from adapters.core.events import PlatformUser
from adapters.queues.inbox import Inbox
from adapters.web.adapter import WebAdapter
from adapters.web.ingestion import EventIngestor
from adapters.web.messages import Message
from adapters.web.transcript_store import TranscriptStore
from adapters.web.upload_store import PendingUploadStore
from tests.support.platform_harness import VisibleMessage


class WebHarness:
    platform = "web"
    unsupported_features = frozenset(
        {
            "channels",
            "commands",
            "redelivery",
            "tokens",
            "rate_limits",
            "connection",
            "length_limit",
        }
    )

    def __init__(self, redis_url, redis, sync_redis):
        self.environment = {"REDIS_URL": redis_url}
        self.violations = []
        self._redis = redis
        self._sync_redis = sync_redis
        self._transcripts = TranscriptStore(redis)
        self._enqueue_event = Inbox(redis).enqueue_event
        self._ingestor = EventIngestor(self._transcripts, lambda event: self._enqueue_event(event))
        self._chats = {}

    def create_adapter(self, *, wrong_token=False):
        """While it runs, events go to its host instead of the inbox."""
        harness = self

        class HostedWebAdapter(WebAdapter):
            async def run(self, host):
                harness._enqueue_event = host.enqueue_event
                await super().run(host)

        return HostedWebAdapter(self._redis)

    def add_user(self, name):
        return f"web:{name}"

    async def send_direct_message(self, user, text, *, file=None):
        if user not in self._chats:
            self._chats[user] = await self._transcripts.create_conversation(
                _build_user(user), text, 3600
            )
        upload_store, chat = PendingUploadStore(self._redis), self._chats[user]
        attachments = (
            [await upload_store.get_attachment(user, await upload_store.add_upload(user, *file))]
            if file
            else []
        )
        await self._ingestor.ingest_message(_build_user(user), chat, text, attachments)
        return f"web:{chat}"

    async def press_button(self, user, visible_message, label, values=None):
        chat = visible_message.chat.removeprefix("web:")
        [message] = [m for m in self._read_messages(chat) if m.id == visible_message.id]
        [button] = [button for button in message.body.buttons if button.label == label]
        form_values = {f.name: values[f.label] for f in button.form.inputs} if values else {}
        assert await self._ingestor.ingest_button_press(
            _build_user(user), chat, visible_message.id, button.action, form_values
        )

    def list_visible_messages(self, chat=None):
        return [
            _build_visible_message(chat_id, message)
            for chat_id in ([chat.removeprefix("web:")] if chat else self._chats.values())
            for message in self._read_messages(chat_id)
            if message.author == "bot"
        ]

    def is_typing(self, chat):
        return bool(self._sync_redis.exists(f"deskcrew:web:working:{chat.removeprefix('web:')}"))

    def lose_next_send_result(self):
        """Do nothing: the contract test ignores the first attempt's result."""

    def _read_messages(self, chat):
        pipeline = self._sync_redis.pipeline().zrange(f"deskcrew:web:order:{chat}", 0, -1)
        ids, stored = pipeline.hgetall(f"deskcrew:web:entries:{chat}").execute()
        return [Message.model_validate_json(stored[f"message:{id_}"]) for id_ in ids]


def _build_user(id_):
    return PlatformUser(id=id_, name=id_.removeprefix("web:"), collections=("default",))


def _build_visible_message(chat, message):
    body = message.body
    parts = [
        body.title,
        "".join(run.text for run in body.runs),
        *(f"{fact.label}: {fact.value}" for fact in body.facts),
        *(f"[{source.number}] {source.title}" for source in body.sources),
        body.footer,
    ]
    links = [*(run.link for run in body.runs), *(source.url for source in body.sources)]
    return VisibleMessage(
        id=message.id,
        chat=f"web:{chat}",
        text="\n".join(filter(None, parts)),
        buttons=tuple(button.label for button in body.buttons),
        links=tuple(filter(None, links)),
        only_for=message.only_for,
        at=time.monotonic(),
    )


@asynccontextmanager
async def open_harness(redis_url):
    with BlockingRedis.from_url(redis_url, decode_responses=True) as sync_redis:
        async with Redis.from_url(redis_url, decode_responses=True) as redis:
            yield WebHarness(redis_url, redis, sync_redis)
