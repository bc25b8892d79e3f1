"""A remote agent on the real A2A SDK. The first word of a request selects the final task state."""

from a2a.helpers import new_task_from_user_message, new_text_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface
from starlette.applications import Starlette


class FakeAgent(AgentExecutor):
    def __init__(self):
        self.received = []

    async def execute(self, context, event_queue):
        self.received.append(context.message)
        text = context.get_user_input()
        if text.startswith("chat"):
            await event_queue.enqueue_event(new_text_message(f"Heard: {text}"))
            return
        task = new_task_from_user_message(context.message)
        await event_queue.enqueue_event(task)
        updater = TaskUpdater(event_queue, task.id, task.context_id)
        if text.startswith("reject"):
            await updater.reject()
        elif text.startswith("fail"):
            await updater.failed()
        else:
            await updater.add_artifact([new_text_part(f"Booked: {text}")])
            await updater.complete()

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()

    def build_app(self, url):
        """The application, with a card that sends callers to `url`."""
        card = AgentCard(
            name="Rooms",
            description="Books rooms.",
            version="1",
            capabilities=AgentCapabilities(),
            supported_interfaces=[
                AgentInterface(url=f"{url}/rpc", protocol_binding="JSONRPC", protocol_version="1.0")
            ],
        )
        handler = DefaultRequestHandler(self, InMemoryTaskStore(), card)
        return Starlette(
            routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/rpc")]
        )
