"""Loads the environment and the policy file, and reports all their errors together."""

import hashlib
import io
import ipaddress
import socket
import sys
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dotenv import load_dotenv
from pydantic import ValidationError
from pydantic_settings import BaseSettings

from adapters.core.settings import PlatformSettings
from adapters.registry import CHAT_PLATFORMS
from bot.config.core_settings import CoreSettings
from bot.config.error_formatting import (
    format_environment_errors,
    format_policy_errors,
    format_syntax_error,
)
from bot.config.otel_settings import OtelSettings
from bot.config.policy import DEFAULT_COLLECTION, SAMPLE_COLLECTION, Policy
from bot.errors import SetupError
from bot.sample import HANDBOOK_DIRECTORY
from crew.settings import AnthropicSettings
from crew.tools.settings import SmtpSettings
from knowledge.settings import WeaviateSettings
from knowledge.sources.scope import Scope
from knowledge.sources.settings import CollectionSettings

OWNER = "web:owner"
"""The user id of the sign-in link that `deskcrew serve` prints."""

ENVIRONMENT_GROUPS: dict[str, type[BaseSettings]] = {
    "core": CoreSettings,
    **CHAT_PLATFORMS,
    "anthropic": AnthropicSettings,
    "weaviate": WeaviateSettings,
    "smtp": SmtpSettings,
    "otel": OtelSettings,
}

_DEMO_POLICY = {
    "admins": [OWNER, "web:admins"],
    "approvals": {
        "channel": "web:reviewers",
        "reviewers": [OWNER, "web:reviewers"],
        "self_approval": True,
    },
}


@dataclass(frozen=True)
class Settings:
    core: CoreSettings
    by_platform: dict[str, PlatformSettings]
    """The settings of each chat platform that has a token."""
    anthropic: AnthropicSettings
    weaviate: WeaviateSettings
    smtp: SmtpSettings
    otel: OtelSettings
    policy: Policy
    demo: bool
    """No policy file, no chat platform, and a console on a loopback address."""
    configured_paths: dict[str, Path] = field(default_factory=dict)
    """Each collection's `path` as written in the policy file."""

    @property
    def scope(self) -> Scope:
        collections, paths = self.policy.collections, dict(self.configured_paths)
        if self.core.docs:
            paths.pop(DEFAULT_COLLECTION, None)
        return Scope(
            collections,
            relative_paths={name: path for name, path in paths.items() if not path.is_absolute()},
            host_id=f"{socket.gethostname()}:{self.core.data_dir}" if self.weaviate.url else "",
            has_override=DEFAULT_COLLECTION not in paths,
        )

    @property
    def platforms(self) -> list[str]:
        return list(self.by_platform)

    @property
    def responder_digest(self) -> str:
        """Equal for processes that give the same answers. A secret counts only as set or unset."""
        parts = (self.policy, self.anthropic, self.weaviate)
        return hashlib.sha256("".join(p.model_dump_json() for p in parts).encode()).hexdigest()

    @property
    def is_serving_sample(self) -> bool:
        return SAMPLE_COLLECTION in self.policy.collections


def load_settings() -> Settings:
    if Path(".env").is_file():
        _load_env_file(Path(".env"))
    errors: list[str] = []
    groups: dict[str, Any] = {}
    for name, group in ENVIRONMENT_GROUPS.items():
        try:
            groups[name] = group()
        except ValidationError as error:
            errors.extend(format_environment_errors(error, group))
    core: CoreSettings = groups.get("core") or CoreSettings.model_construct()
    file = core.config or Path("deskcrew.toml").absolute()
    has_policy_file = core.config is not None or file.exists()
    platform_groups = {name: groups.pop(name) for name in CHAT_PLATFORMS if name in groups}
    by_platform = {name: group for name, group in platform_groups.items() if group.enabled}
    demo = not has_policy_file and not by_platform and is_loopback(core.host)
    try:
        policy = (
            _read_policy(file)
            if has_policy_file
            else Policy.model_validate(_DEMO_POLICY if demo else {})
        )
    except SetupError as error:
        errors.append(str(error))
    if errors:
        raise SetupError("\n".join(errors))
    paths = {
        name: collection.path.expanduser()
        for name, collection in policy.collections.items()
        if collection.path
    }
    collections = _resolve_collections(policy, core, file.parent, sample_allowed=not by_platform)
    policy = policy.model_copy(update={"collections": collections})
    if policy.tools.python and str(file.parent) not in sys.path:
        # A tool's module may be beside the policy file. Append, so that it shadows no library.
        sys.path.append(str(file.parent))
    return Settings(
        **groups, by_platform=by_platform, policy=policy, demo=demo, configured_paths=paths
    )


def get_default_directory_file(core: CoreSettings) -> Path:
    """Return the file that stores the last PATH of `deskcrew index`.

    It applies when the policy gives the default collection no `path`.
    """
    return core.data_dir / "default-folder"


def _resolve_collections(
    policy: Policy, core: CoreSettings, base_directory: Path, *, sample_allowed: bool
) -> dict[str, CollectionSettings]:
    collections = {
        name: collection.model_copy(
            update={"path": collection.path and base_directory / collection.path.expanduser()}
        )
        for name, collection in policy.collections.items()
    }
    default = collections.get(DEFAULT_COLLECTION, CollectionSettings())
    directory = core.docs
    if (
        not directory
        and not default.path
        and (marker_file := get_default_directory_file(core)).exists()
    ):
        directory = Path(marker_file.read_text(encoding="utf-8"))
    if directory and (owner := Scope(collections).find_owner(directory)) not in (
        None,
        DEFAULT_COLLECTION,
    ):
        if core.docs:
            raise SetupError(
                f"{directory} belongs to the collection {owner!r}, so --docs and "
                "DESKCREW_DOCS cannot "
                f"publish it in {DEFAULT_COLLECTION!r}. Name another directory, or change "
                f"collections.{owner}.path."
            )
        directory = None
    if directory:
        return collections | {DEFAULT_COLLECTION: default.model_copy(update={"path": directory})}
    if not collections and sample_allowed:
        # A separate collection name keeps the sample out of a later deployment's results.
        return {
            SAMPLE_COLLECTION: CollectionSettings(
                path=HANDBOOK_DIRECTORY, watch=False, sync_minutes=0
            )
        }
    return collections or {DEFAULT_COLLECTION: default}


def _read_policy(file: Path) -> Policy:
    text = _read_text(file)
    try:
        return Policy.model_validate(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise SetupError(format_syntax_error(error, file.name)) from error
    except ValidationError as error:
        raise SetupError("\n".join(format_policy_errors(error, Policy, file.name))) from error


def _load_env_file(file: Path) -> None:
    try:
        load_dotenv(stream=io.StringIO(_read_text(file)), interpolate=False)
    except ValueError as error:  # `os.environ` rejects NUL characters.
        raise SetupError(f"{file.name} is invalid ({error}). Save it as UTF-8 text.") from error


def _read_text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise SetupError(
            f"{file.name} is not UTF-8 text. Save it again with that encoding."
        ) from error
    except OSError as error:
        raise SetupError(
            f"{file} cannot be read ({error.strerror}). Check the file, or DESKCREW_CONFIG."
        ) from error


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
