"""The base class of each chat platform's environment settings."""

from abc import abstractmethod

from pydantic_settings import BaseSettings, SettingsConfigDict


class PlatformSettings(BaseSettings):
    """A subclass adds its `env_prefix` and its fields, each with a description."""

    model_config = SettingsConfigDict(env_ignore_empty=True, extra="ignore", frozen=True)

    @property
    @abstractmethod
    def enabled(self) -> bool: ...
