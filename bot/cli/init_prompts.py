"""The prompts of `deskcrew init`. No file is written until all are answered."""

import os
import re
import secrets
import sys
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

import click
from dotenv import dotenv_values
from pydantic import SecretStr, TypeAdapter, ValidationError

from adapters.qualified_ids import QualifiedId
from bot.cli.init_files import POLICY_FILE, SECRETS_FILE, InitAnswers, PolicyAnswers
from bot.errors import SetupError
from crew.validation import get_error_message

# Variable name, prompt and token prefix.
_SLACK_TOKENS = (
    ("SLACK_BOT_TOKEN", "Slack's Bot User OAuth Token", "xoxb-"),
    ("SLACK_APP_TOKEN", "Slack's app-level token", "xapp-"),
)
_OTHER_TOKENS = (
    ("DISCORD_TOKEN", "Discord's bot token", ""),
    ("TELEGRAM_TOKEN", "Telegram's token from @BotFather", ""),
    ("ANTHROPIC_API_KEY", "Anthropic's API key (without one, answers are quotations)", ""),
)
_COMPOSE_SECRETS = ("REDIS_PASSWORD", "WEAVIATE_API_KEY")
# Excludes characters that python-dotenv, Compose and shells parse differently.
_TOKEN_PATTERN = re.compile(r"[A-Za-z0-9_.:+/=-]{8,4096}")

_SLACK_STEPS = """
At https://api.slack.com/apps choose Create New App, then From a manifest, and paste the above.
Under Basic Information, generate an app-level token with the scope connections:write.
Under Install App, install it and copy the Bot User OAuth Token.
"""


def prompt_for_settings(*, compose: bool) -> InitAnswers:
    defined_names = _read_defined_variables()
    directory = None
    if not os.path.lexists(POLICY_FILE) or click.confirm(f"{POLICY_FILE} exists. Replace it?"):
        directory = click.prompt(
            "The document directory", value_proc=partial(_parse_directory, compose)
        )
    variables = _prompt_for_tokens(defined_names)
    if compose:
        missing_names = (name for name in _COMPOSE_SECRETS if name not in defined_names)
        variables |= {name: SecretStr(secrets.token_hex(24)) for name in missing_names}
    if directory is None:
        return InitAnswers(policy=None, variables=variables)
    policy = _prompt_for_policy(directory, {*defined_names, *variables})
    policy = policy.model_copy(update={"clinical": _prompt_for_clinical()})
    return InitAnswers(policy=policy, variables=variables)


def _read_defined_variables() -> set[str]:
    try:
        values = dotenv_values(SECRETS_FILE, interpolate=False, encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise SetupError(f"{SECRETS_FILE} cannot be read as UTF-8 text. Fix or move it.") from error
    return {name for name, value in values.items() if value}


def _prompt_for_tokens(defined_names: Collection[str]) -> dict[str, SecretStr]:
    click.echo("Tokens are not shown as you type. Press Enter to leave one out.")
    slack_variables = {variable for variable, _, _ in _SLACK_TOKENS}
    uses_slack = not slack_variables.isdisjoint(defined_names) or _prompt_for_slack()
    tokens = {}
    for variable, title, prefix in (*(_SLACK_TOKENS if uses_slack else ()), *_OTHER_TOKENS):
        if variable in defined_names:
            click.echo(f"{variable} is in {SECRETS_FILE} already, and stays.")
        elif token := click.prompt(
            title,
            # Slack needs both of its tokens.
            default=None if variable in slack_variables else "",
            show_default=False,
            hide_input=sys.stdin.isatty(),
            value_proc=partial(_parse_token, prefix),
        ):
            tokens[variable] = SecretStr(token)
    return tokens


def _prompt_for_slack() -> bool:
    if not click.confirm("Connect to Slack?"):
        return False
    if click.confirm("Show the manifest from which Slack makes the app?", default=True):
        from adapters.slack.checks import read_manifest

        click.echo(f"\n{read_manifest()}{_SLACK_STEPS}")
    return True


def _prompt_for_policy(directory: str, variables: Collection[str]) -> PolicyAnswers:
    public_platform_tokens = {"DISCORD_TOKEN", "TELEGRAM_TOKEN"} & set(variables)
    if not public_platform_tokens and "SLACK_BOT_TOKEN" not in variables:
        return PolicyAnswers(directory=directory)
    click.echo(
        "Write ids as slack:U01ABC, discord:1234 or telegram:4242, with spaces between them. "
        f"You can add them to {POLICY_FILE} later: the bot tells whoever it refuses their id."
    )
    admins = _prompt_for_ids("Admins", _parse_ids)
    reviewers = _prompt_for_ids("Reviewers, who approve actions and take tickets", _parse_ids)
    channel = _prompt_for_ids(
        "The reviewers' channel (by default the web console)", partial(_parse_ids, max_count=1)
    )
    readers = (
        _prompt_for_ids("Discord or Telegram chats that may ask", _parse_ids)
        if public_platform_tokens
        else ()
    )
    answers = PolicyAnswers(
        directory=directory, admins=admins, reviewers=reviewers, readers=readers
    )
    return answers.model_copy(update={"channel": channel[0]}) if channel else answers


def _prompt_for_clinical() -> bool:
    """This prompt is last and optional, so that piped input without its answer stays valid."""
    click.echo(
        "Requests for medical advice can go to a person instead of being answered. "
        "Emergencies are recognised either way."
    )
    try:
        return click.confirm("Will people bring health questions?", default=True)
    except click.Abort as abort:
        if sys.stdin.isatty() or not isinstance(abort.__context__, EOFError):
            raise
        click.echo()
        return True


def _prompt_for_ids(title: str, parse_ids: Callable[[str], tuple[str, ...]]) -> tuple[str, ...]:
    ids: tuple[str, ...] = click.prompt(title, default="", show_default=False, value_proc=parse_ids)
    return ids


def _parse_directory(compose: bool, text: str) -> str:
    """Return the path, relative if it is in the working directory so that both can move."""
    directory, working_directory = Path(os.path.expanduser(text.strip())), Path.cwd()  # noqa: PTH111
    if not text.strip() or not directory.is_dir():
        raise click.UsageError("There is no such directory. Create it first, or name another.")
    directory = directory.resolve()
    if compose and not directory.is_relative_to(working_directory):
        raise click.UsageError("The containers see only this directory. Name one inside it.")
    return str(
        directory.relative_to(working_directory)
        if directory.is_relative_to(working_directory)
        else directory
    )


def _parse_token(prefix: str, text: str) -> str:
    token = text.strip()
    if (token or prefix) and not (token.startswith(prefix) and _TOKEN_PATTERN.fullmatch(token)):
        hint = f"It starts with {prefix}." if prefix else "Paste it alone, without quotes."
        raise click.UsageError(f"That is not this token. {hint}")
    return token


def _parse_ids(text: str, max_count: int | None = None) -> tuple[str, ...]:
    try:
        ids = TypeAdapter(tuple[QualifiedId, ...]).validate_python(text.replace(",", " ").split())
    except ValidationError as error:
        raise click.UsageError(get_error_message(error.errors()[0])) from error
    if max_count and len(ids) > max_count:
        raise click.UsageError("Name one channel.")
    return ids
