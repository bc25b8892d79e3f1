"""The SLACK_ environment variables."""

from pydantic import Field, HttpUrl, SecretStr
from pydantic_settings import SettingsConfigDict

from adapters.core.settings import PlatformSettings


class SlackSettings(PlatformSettings):
    model_config = SettingsConfigDict(env_prefix="SLACK_")

    bot_token: SecretStr | None = Field(
        default=None, description="The Bot User OAuth Token (`xoxb-…`). Turns Slack on."
    )
    app_token: SecretStr | None = Field(
        default=None,
        description="An app-level token (`xapp-…`) with `connections:write`, for Socket Mode.",
    )
    api_url: HttpUrl = Field(
        default=HttpUrl("https://slack.com/api/"), description="The URL of Slack's Web API."
    )

    @property
    def enabled(self) -> bool:
        """True if either token is set, so that a missing one is reported, not ignored."""
        return bool(self.bot_token or self.app_token)
