"""Reads the secrets whose environment variables the tool settings name."""

import os

from crew.errors import CrewSetupError
from crew.tools.settings import RemoteSettings


def read_secret(variable: str, table: str) -> str:
    if not (value := os.environ.get(variable, "").strip()):
        raise CrewSetupError(
            f"[tools.{table}] requires the environment variable {variable}, which is unset."
        )
    return value


class Credentials:
    def __init__(self, settings: RemoteSettings, table: str) -> None:
        self.headers = {
            name: read_secret(value, table) for name, value in settings.headers_env.items()
        }
        self._secrets = list(self.headers.values())
        if settings.token_env:
            self._secrets.append(token := read_secret(settings.token_env, table))
            self.headers["Authorization"] = f"Bearer {token}"

    def redact_secrets(self, text: str) -> str:
        """Replace the secrets in `text`, since some services echo request headers."""
        for value in self._secrets:
            # A shorter value is a tenant or a version, and would match ordinary words.
            if len(value) >= 8:
                text = text.replace(value, "[SECRET]")
        return text
