"""Discord connection settings."""

from pydantic import Field, SecretStr
from pydantic_settings import SettingsConfigDict

from adapters.core.settings import PlatformSettings


class DiscordSettings(PlatformSettings):
    model_config = SettingsConfigDict(env_prefix="DISCORD_")

    token: SecretStr | None = Field(
        default=None, description="The bot's token. Setting it turns Discord on."
    )
    api_url: str = Field(
        default="https://discord.com/api/v10",
        pattern=r"^https?://\S+$",
        description="The URL of Discord's HTTP API, with its version.",
    )
    gateway_url: str = Field(
        default="wss://gateway.discord.gg/",
        pattern=r"^wss?://\S+$",
        description="The URL of Discord's gateway.",
    )
    requests_per_second: int = Field(
        default=50,
        ge=0,
        description="The bot's global rate limit, which Discord raises on request. 0: no pacing.",
    )

    @property
    def enabled(self) -> bool:
        return self.token is not None
