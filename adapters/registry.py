"""The settings class and the adapter class of each chat platform."""

from pkgutil import resolve_name
from typing import Any

from adapters.core.protocols import Adapter
from adapters.core.settings import PlatformSettings
from adapters.discord.settings import DiscordSettings
from adapters.slack.settings import SlackSettings
from adapters.telegram.settings import TelegramSettings

CHAT_PLATFORMS: dict[str, type[PlatformSettings]] = {
    "slack": SlackSettings,
    "discord": DiscordSettings,
    "telegram": TelegramSettings,
}

# Import paths, so that the SDK of a disabled platform is never imported.
_ADAPTER_CLASS_PATHS = {
    "slack": "adapters.slack.adapter:SlackAdapter",
    "discord": "adapters.discord.adapter:DiscordAdapter",
    "telegram": "adapters.telegram.adapter:TelegramAdapter",
}

PLATFORMS = (*CHAT_PLATFORMS, "web")
"""The console's chat, `web`, is always enabled and has no settings."""


def create_chat_adapter(platform: str, settings: PlatformSettings) -> Adapter[Any]:
    """Import the adapter class of `platform` and instantiate it with `settings`."""
    adapter: Adapter[Any] = resolve_name(_ADAPTER_CLASS_PATHS[platform])(settings)
    return adapter
