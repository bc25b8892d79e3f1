"""Commands that list or erase a user's stored data."""

import hashlib
from dataclasses import dataclass

from adapters.core.events import ButtonPressed
from adapters.core.replies import Button, LabeledValue, Reply
from bot.chat.commands.command import Command, CommandHandler
from bot.chat.context import EventContext
from bot.chat.erasure import Eraser
from crew.memory.preferences import PreferenceMemory
from crew.memory.uploads import UploadStore

FORGET_ACTION_PREFIX = "forget:confirm:"

_DELETE_KEYWORD = "delete"
_CONFIRM_KEYWORD = "confirm"
_ERASED_DATA = (
    "preferences, history, summaries, uploads, traces, unanswered questions and resolved tickets"
)


@dataclass(frozen=True)
class UserDataCommands:
    preferences: PreferenceMemory
    uploads: UploadStore
    eraser: Eraser

    @property
    def handlers(self) -> dict[str, CommandHandler]:
        return {
            "uploads": self._handle_uploads,
            "memory": self._handle_memory,
            "forget": self._handle_forget,
        }

    async def _handle_memory(self, context: EventContext, _: str) -> None:
        # Only the requester sees the list, so it may include private preferences.
        requester = context.requester.model_copy(update={"private": True})
        preferences = await self.preferences.list_preferences(requester)
        reply = Reply(
            title="What I remember about you",
            markdown=""
            if preferences
            else 'Nothing. Start a message with "remember that" to add to it.',
            facts=tuple(
                LabeledValue(label="You said", value=preference.text) for preference in preferences
            ),
            footer="The forget command erases this, and your history.",
        )
        await context.send_reply(reply, context.private_destination)

    async def _handle_forget(self, context: EventContext, arguments: str) -> None:
        if arguments:
            await self._erase_and_reply(context)
            return
        action, prefix = _build_forget_action(context), context.capabilities.command_prefix
        reply = Reply(
            title="Erase what I keep about you?",
            markdown=f"This erases your {_ERASED_DATA}, and your saved web conversations. "
            "It cannot be undone. Nothing has been erased yet.",
            footer=f"You can also confirm with {prefix}forget {_CONFIRM_KEYWORD}",
            buttons=(Button(label="Erase everything", action=action, style="danger"),),
        )
        await context.send_reply(reply)

    async def handle_forget_button(self, context: EventContext, event: ButtonPressed) -> None:
        if event.action == _build_forget_action(context):
            await self._erase_and_reply(context)
        else:
            await context.send_reply(
                "That button is for the person who wrote `forget`. Nothing was erased.",
                context.private_destination,
            )

    async def _erase_and_reply(self, context: EventContext) -> None:
        await self.eraser.erase_user(context.event.sender, context.event.conversation)
        await context.send_reply(
            f"I have erased your {_ERASED_DATA}.\n\n"
            "Open tickets, requests for actions and approved learned answers stay. "
            "The audit log keeps who asked for each "
            "action, its arguments, who decided and what ran. Saved web conversations are erased; "
            "messages in a chat service belong to it, and stay there."
        )

    async def _handle_uploads(self, context: EventContext, text: str) -> None:
        uploads, key = self.uploads, context.memory_key
        if text:
            owner_id = None if context.is_admin else context.requester.id
            deleted_count = await uploads.delete_uploads(
                key, text.removeprefix(_DELETE_KEYWORD).strip() or None, person=owner_id
            )
            if deleted_count:
                await self.eraser.schedule_disk_erasure(context.event.conversation.platform)
            await context.send_reply(f"Files deleted: {deleted_count}.")
            return
        stored = await uploads.list_uploads(key)
        # A slash command is outside every thread, and files belong to the one they were sent in.
        is_outside_thread = context.capabilities.own_threads and not (
            context.is_in_own_thread or context.event.conversation.is_private
        )
        reply = Reply(
            title="Files in this conversation",
            markdown="" if stored else "None.",
            facts=tuple(LabeledValue(label="File", value=upload.name) for upload in stored),
            footer="For a thread's files, mention me there with this command."
            if is_outside_thread
            else "",
        )
        await context.send_reply(reply)


def _build_forget_action(context: EventContext) -> str:
    """Specific to the sender, because other members of a shared chat can press the button."""
    return FORGET_ACTION_PREFIX + hashlib.sha256(context.requester.id.encode()).hexdigest()[:24]


COMMANDS = (
    Command(
        "uploads",
        "List or delete this conversation's files",
        "[delete [NAME]]",
        accepts_arguments=lambda _, text: text.split()[:1] in ([], [_DELETE_KEYWORD]),
    ),
    Command("memory", "Show what I remember about you"),
    Command(
        "forget",
        "Erase what I keep about you",
        f"[{_CONFIRM_KEYWORD}]",
        accepts_arguments=lambda _, text: text.lower() in ("", _CONFIRM_KEYWORD),
    ),
)
