"""Telegram has no modals, so each form input is a prompt message that the user replies to.

The values entered so far are stored under the pending prompt's handle, and survive a restart.
"""

import asyncio
from html import escape

from aiogram.types import ForceReply, Message
from pydantic import BaseModel
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_exponential

from adapters.core.errors import RetryLaterError
from adapters.core.events import ButtonPressed, PlatformUser
from adapters.core.protocols import Host
from adapters.core.replies import Destination, Form, FormInput
from adapters.telegram.parser import build_event_id, get_user_id, parse_conversation
from adapters.telegram.renderer import TelegramText, escape_text, render_preformatted
from adapters.telegram.sender import MessageSender
from adapters.transport.background_tasks import BackgroundTasks

_PROMPT_TTL_SECONDS = 30 * 24 * 60 * 60
_KEEP_VALUE_REPLY = "-"


class _Prompt(BaseModel, frozen=True):
    form: Form
    press: ButtonPressed
    answered_by: int | None = None
    """Id of the accepted reply. Only a redelivery of that message is accepted again."""

    @property
    def current_input(self) -> FormInput:
        return self.form.inputs[len(self.press.values)]


class FormPrompter:
    def __init__(self, host: Host, sender: MessageSender, tasks: BackgroundTasks) -> None:
        self._host = host
        self._sender = sender
        self._tasks = tasks
        self._prompt_tasks: dict[str, asyncio.Task[None]] = {}

    def prompt_next_input(self, form: Form, press: ButtonPressed, to: Destination) -> None:
        """Send the next prompt in a task, so that a chat's rate limit cannot block polling."""
        prompt_task = self._tasks.start_task(self._send_prompt(_Prompt(form=form, press=press), to))
        self._prompt_tasks[press.sender.id] = prompt_task
        prompt_task.add_done_callback(lambda _: self._prompt_tasks.pop(press.sender.id, None))

    async def handle_prompt_reply(self, message: Message, author: PlatformUser) -> bool:
        """Return False if `message` is not a reply to a prompt."""
        if message.reply_to_message is None:
            return False
        # The prompt may be sent but not yet stored.
        if prompt_task := self._prompt_tasks.get(author.id):
            await asyncio.wait([prompt_task], timeout=1)
        handle = f"{message.chat.id}:{message.reply_to_message.message_id}"
        stored_prompt = await self._host.get_state(f"prompt:{handle}")
        if stored_prompt is None:
            return False
        prompt = _Prompt.model_validate_json(stored_prompt)
        destination = Destination(
            conversation=parse_conversation(message), in_reply_to=str(message.message_id)
        )
        if error_message := _get_validation_error(prompt, message, author):
            self._tasks.start_task(self._send_validation_error(destination, error_message))
            return True
        await self._save_prompt(
            handle, prompt.model_copy(update={"answered_by": message.message_id})
        )
        values = {
            **prompt.press.values,
            prompt.current_input.name: _parse_input_value(prompt.current_input, message),
        }
        press = prompt.press.model_copy(update={"id": build_event_id(message), "values": values})
        if len(values) < len(prompt.form.inputs):
            self.prompt_next_input(prompt.form, press, destination)
        else:
            await self._host.enqueue_event(press)
        return True

    @retry(
        retry=retry_if_exception_type(RetryLaterError),
        wait=wait_exponential(max=15),
        stop=stop_after_delay(120),
    )
    async def _send_prompt(self, prompt: _Prompt, to: Destination) -> None:
        # `selective` opens the reply field only for the mentioned user.
        markup = ForceReply(
            selective=True, input_field_placeholder=prompt.current_input.label or None
        )
        handle = await self._sender.send_to_chat(to, TelegramText(_render_prompt(prompt), markup))
        await self._save_prompt(handle, prompt)

    async def _send_validation_error(self, to: Destination, error_message: str) -> None:
        await self._sender.send_to_chat(to, TelegramText(escape_text(error_message)))

    async def _save_prompt(self, handle: str, prompt: _Prompt) -> None:
        await self._host.set_state(
            f"prompt:{handle}", prompt.model_dump_json(), _PROMPT_TTL_SECONDS
        )


def _get_validation_error(prompt: _Prompt, message: Message, author: PlatformUser) -> str | None:
    if author.id != prompt.press.sender.id:
        return "Only the person who pressed the button can answer this, from their own account."
    if prompt.answered_by not in (None, message.message_id):
        return "That has been answered. Press the button again to start over."
    if not message.text or (
        prompt.current_input.required and not _parse_input_value(prompt.current_input, message)
    ):
        return "This needs an answer in words. Please reply to my question again."
    return None


def _parse_input_value(form_input: FormInput, message: Message) -> str:
    text = (message.text or "").strip()
    return form_input.initial if text == _KEEP_VALUE_REPLY else text


def _render_prompt(prompt: _Prompt) -> str:
    user, form_input, input_count = (
        prompt.press.sender,
        prompt.current_input,
        len(prompt.form.inputs),
    )
    step = f" ({len(prompt.press.values) + 1} of {input_count})" if input_count > 1 else ""
    mention = f'<a href="tg://user?id={get_user_id(user)}">{escape(user.name)}</a>'
    lines = [
        f"<b>{escape_text(prompt.form.title)}</b>{step}",
        f"{mention}, reply to this message with: {escape_text(form_input.label)}",
    ]
    if form_input.initial:
        lines += [
            f"Reply {_KEEP_VALUE_REPLY} to keep this:",
            render_preformatted(form_input.initial),
        ]
    elif not form_input.required:
        lines.append(f"Reply {_KEEP_VALUE_REPLY} to leave it empty.")
    return "\n".join(lines)
