"""Writes `deskcrew.toml` and `.env` from the answers to `deskcrew init`."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path

import tomli_w
from pydantic import BaseModel, SecretStr

from bot.config.settings import OWNER
from bot.errors import SetupError

POLICY_FILE = Path("deskcrew.toml")
SECRETS_FILE = Path(".env")

_POLICY_HEADER = """\
# Deskcrew's policy. Secrets go in .env. Ids that start with web: belong to the web console.
# [access] lists who may read which collections. Full Slack members read `default` unlisted.

"""


class PolicyAnswers(BaseModel, frozen=True):
    directory: str
    admins: tuple[str, ...] = ()
    reviewers: tuple[str, ...] = ()
    channel: str = "web:reviewers"
    readers: tuple[str, ...] = ()
    clinical: bool = True


class InitAnswers(BaseModel, frozen=True):
    policy: PolicyAnswers | None
    """None keeps the existing file."""
    variables: dict[str, SecretStr]
    """Only variables that have no value in `.env`."""


def write_settings(answers: InitAnswers) -> Iterator[str]:
    """Write the files, and yield one status line for each change."""
    try:
        if answers.variables:
            _append_secrets(answers.variables)
            yield f"Wrote {', '.join(answers.variables)} to {SECRETS_FILE}, with mode 0600."
        if answers.policy:
            if os.path.lexists(POLICY_FILE):
                names = (Path(f"{POLICY_FILE}.{number}.old") for number in itertools.count(1))
                backup_path = POLICY_FILE.rename(next(name for name in names if not name.exists()))
                yield f"Kept the earlier {POLICY_FILE} as {backup_path}."
            POLICY_FILE.write_text(_render_policy(answers.policy), encoding="utf-8")
            yield f"Wrote {POLICY_FILE}."
    except OSError as error:
        raise SetupError(f"Cannot write {error.filename} ({error.strerror}).") from error


def _append_secrets(variables: dict[str, SecretStr]) -> None:
    SECRETS_FILE.touch(mode=0o600)
    SECRETS_FILE.chmod(0o600)
    lacks_final_newline = SECRETS_FILE.read_bytes()[-1:] not in (b"", b"\n")
    with SECRETS_FILE.open("a", encoding="utf-8") as file:
        file.write("\n" * lacks_final_newline)
        file.writelines(f"{name}={value.get_secret_value()}\n" for name, value in variables.items())


def _render_policy(policy: PolicyAnswers) -> str:
    readers = ("web:reviewers", policy.channel, *policy.readers)
    # Slack's members need no entry, and one would open the documents to a channel's guests.
    access = {
        reader: ["default"]
        for reader in readers
        if reader in policy.readers or "slack:" not in reader
    }
    return _POLICY_HEADER + tomli_w.dumps(
        {
            "admins": list(dict.fromkeys([*policy.admins, OWNER, "web:admins"])),
            "collections": {"default": {"path": policy.directory}},
            "access": access,
            "approvals": {
                "channel": policy.channel,
                "reviewers": list(dict.fromkeys([*policy.reviewers, OWNER, "web:reviewers"])),
            },
            "gate": {"clinical": policy.clinical},
        }
    )
