"""Telegram connection settings."""

from pydantic import Field, SecretStr
from pydantic_settings import SettingsConfigDict

from adapters.core.settings import PlatformSettings


class TelegramSettings(PlatformSettings):
    model_config = SettingsConfigDict(env_prefix="TELEGRAM_")

    token: SecretStr | None = Field(
        default=None, description="The token from @BotFather. Setting it turns Telegram on."
    )
    api_url: str = Field(
        default="https://api.telegram.org",
        pattern=r"^https?://\S+$",
        description="The URL of the Bot API server.",
    )
    pace_sends: bool = Field(
        default=True,
        description="Keep under Telegram's sending limits. Turn off only where they are lifted.",
    )

    @property
    def enabled(self) -> bool:
        return self.token is not None
