"""A `CaseManager` on real Redis, with an adjustable clock and a fake gateway."""

import itertools
import json
import time

from pydantic import BaseModel, Field, JsonValue
from redis import Redis as SyncRedis
from rq import Queue
from rq.serializers import JSONSerializer

from adapters.core.events import ButtonPressed, Conversation, MessageReceived, PlatformUser
from adapters.queues.outbox import Outbox, build_delivery_key
from crew.outcomes import Proposal
from crew.request import Requester
from crew.tools.registry import ToolRegistry
from crew.tools.tool import Tool
from workers.case_manager import CaseManager
from workers.jobs.queues import build_queue_name
from workers.settings import ApprovalSettings, TicketSettings
from workers.ticket_tool import register_ticket_tool

DANA = PlatformUser(id="slack:UDANA", name="Dana Reyes", member=True)
ANA = PlatformUser(id="slack:UANA", name="Ana")
BO = PlatformUser(id="slack:UBO", name="Bo")
MEMBER = PlatformUser(id="slack:UMEMBER", name="Ana", member=True)
ADMIN = PlatformUser(id="slack:UADMIN")
CHANNEL = "slack:CREVIEW"
THREAD = Conversation(platform="slack", chat="CHELP", thread="1.1", audience="members")
DIRECT = Conversation(platform="telegram", chat="77", audience="private")
SECONDS_PER_HOUR = 3600


class Refund(BaseModel, extra="forbid"):
    order: str
    amount: float = Field(gt=0)
    note: JsonValue = None


class WorkerHarness:
    def __init__(self, redis, redis_url):
        self.redis = redis
        self.queue = Queue(
            build_queue_name("actions"), SyncRedis.from_url(redis_url), serializer=JSONSerializer
        )
        self.clock_offset_seconds = 0.0
        self.ids = itertools.count()
        self.delivered = {}
        self.tool_calls = []
        self.tool_override = None
        self.indexed = []
        self.account_directory = None
        self.readable = {CHANNEL: {"default"}}
        self.configure_services()

    def configure_services(self, tickets=None, **approvals):
        """Rebuild the services. Like a restart, this keeps only the state in Redis."""
        approvals = {"channel": CHANNEL, "reviewers": (ANA.id, BO.id)} | approvals
        tools = [
            Tool("refund", "", Refund, self.run_tool),
            Tool("safe_refund", "", Refund, self.run_tool, idempotent=True),
            Tool("own_refund", "", Refund, self.run_tool, personal=True),
        ]
        registry = ToolRegistry(tools)
        self.case_manager = CaseManager(
            self.redis,
            tool_registry=registry,
            approvals=ApprovalSettings(**approvals),
            tickets=TicketSettings(**(tickets or {})),
            admins=[ADMIN.id],
            collections=["default", "hr"],
            get_readable_collections=self.get_readable_collections,
            on_learned=self.record_reindex,
            clock=lambda: time.time() + self.clock_offset_seconds,
            directory=self.account_directory,
        )
        register_ticket_tool(registry, self.case_manager)
        self.approvals, self.tickets = self.case_manager.approvals, self.case_manager.tickets
        self.learned_answers = self.case_manager.learned_answers

    async def get_readable_collections(self, chat_id):
        return frozenset(self.readable[chat_id])

    async def record_reindex(self, collection):
        self.indexed.append(collection)

    async def run_tool(self, arguments, context):
        self.tool_calls.append((arguments, context))
        if self.tool_override:
            return await self.tool_override()
        return f"Refunded order {arguments.order}"

    def build_message(self, text="Please help", user=DANA, where=THREAD):
        return MessageReceived(
            id=f"test:{next(self.ids)}", sender=user, conversation=where, message="m", text=text
        )

    def build_requester(self, event, collections=("default",)):
        where = event.conversation
        return Requester(
            id=event.sender.id,
            chat=where.chat_id,
            private=where.is_private,
            collections=collections,
        )

    async def request_approval(self, tool="refund", event=None, **fields):
        event = event or self.build_message()
        fields = {"arguments": {"order": "A1", "amount": 20}, "reason": "Charged twice"} | fields
        proposal = Proposal(reply="I have prepared the refund.", tool=tool, **fields)
        requester = self.build_requester(event, proposal.collections or ("default",))
        return await self.approvals.create_request(event, proposal, requester)

    async def open_ticket(self, event=None, collections=("default",), **fields):
        event = event or self.build_message()
        fields = {"question": "Can I bring my dog?", "reason": "Not in the documents"} | fields
        return await self.tickets.open_ticket(
            event, self.build_requester(event, collections), **fields
        )

    async def deliver_messages(self, *, lose=False):
        """Drain the outbox as the gateway does, and return the messages that are new."""
        outbox, new = Outbox(self.redis), []
        for platform in ("slack", "discord", "telegram", "web"):
            for position, send in await outbox.read_entries(platform):
                await outbox.acknowledge_entry(platform, position)
                earlier = self.delivered.get(send.key)
                if lose or (earlier and earlier.version >= send.version):
                    continue
                new += [] if earlier else [send]
                self.delivered[send.key] = send
                await self.redis.hset(build_delivery_key(send.key), "version", send.version)
        return new

    async def deliver_and_get_card(self, case):
        await self.deliver_messages()
        return self.delivered[case.card_key].reply

    def build_button_event(self, action, user, where=None, **values):
        return ButtonPressed(
            id=f"test:{next(self.ids)}",
            sender=user,
            conversation=where or Conversation.from_chat_id(CHANNEL),
            action=action,
            values=values,
        )

    async def press_button(self, reply, label, user, where=None, **values):
        """Press a button twice with one event id, as a retry does, and return the new messages."""
        await self.deliver_messages()
        event = self.build_button_event(find_button(reply, label).action, user, where, **values)
        await self.case_manager.handle_button_press(event)
        await self.case_manager.handle_button_press(event)
        return await self.deliver_messages()

    async def press_and_expect_rejection(self, reply, label, user, where=None, **values):
        (send,) = await self.press_button(reply, label, user, where, **values)
        assert send.key.startswith("refusal:")
        assert send.to.only_for == user or send.to.conversation.is_private
        return serialize_reply(send.reply)

    def drain_jobs(self):
        jobs = self.queue.jobs
        self.queue.empty()
        return jobs

    async def run_jobs(self):
        for job in self.drain_jobs():
            await self.case_manager.handlers[job.func_name](job.args[0])

    async def advance_clock(self, seconds):
        self.clock_offset_seconds += seconds
        await self.case_manager.process_due_records()
        return await self.deliver_messages()

    async def read_audit_trail(self, case):
        entries = self.case_manager.audit.read_entries(subject=case.id)
        return [(entry.action, entry.actor) async for entry in entries]


def find_button(reply, label):
    return next(item for item in reply.buttons if item.label == label)


def get_button_labels(reply):
    return [item.label for item in reply.buttons]


def get_labeled_values(reply):
    return {fact.label: fact.value for fact in reply.facts}


def serialize_reply(reply):
    """Serialize `reply`, including its forms."""
    return json.dumps(reply.model_dump(), ensure_ascii=False)
