"""Settings of search and of its store."""

from pydantic import BaseModel, Field, HttpUrl, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
DEFAULT_RERANKER_MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"


class SearchSettings(BaseModel, frozen=True, extra="forbid"):
    embedding_model: str = Field(
        default=DEFAULT_MODEL,
        min_length=1,
        description="A Hugging Face name or a directory. After a change, the next reindex rebuilds "
        "beside the old index and then switches.",
    )
    reranker_model: str = Field(
        default=DEFAULT_RERANKER_MODEL,
        min_length=1,
        description="The cross-encoder that selects English quotations: its Hugging Face name, or "
        "a directory with a copy. It is loaded for the first reply without a model.",
    )
    passages: int = Field(
        default=6,
        ge=1,
        le=50,
        description="How many passages a search returns. More follow if these are under "
        "4,000 characters together.",
    )
    min_confidence: float = Field(
        default=0.5,
        ge=0,
        le=1,
        description="Below this confidence a reply without a model declines instead of quoting.",
    )


class WeaviateSettings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="WEAVIATE_", env_ignore_empty=True, extra="ignore", frozen=True
    )

    url: HttpUrl | None = Field(
        default=None,
        description="Weaviate's HTTP URL; `https` turns on TLS for gRPC too. Without it the "
        "index is kept in the data directory.",
    )
    api_key: SecretStr | None = Field(default=None, description="Its API key, if it asks for one.")
    grpc_host: str | None = Field(
        default=None,
        description="Its gRPC host. By default the URL's host, or `grpc-` and that host on "
        "Weaviate Cloud.",
    )
    grpc_port: int | None = Field(
        default=None,
        ge=1,
        le=65535,
        description="Its gRPC port. By default 50051, or 443 on Weaviate Cloud.",
    )
    prefix: str = Field(
        default="Deskcrew",
        pattern=r"^[A-Z][A-Za-z0-9]{0,63}$",
        description="Starts the names of Deskcrew's classes, so that deployments can share "
        "a cluster.",
    )

    @field_validator("url", mode="before")
    @classmethod
    def _force_https_for_cloud(cls, url: object) -> object:
        """Weaviate Cloud's console shows a bare host, and the API key must be sent over TLS."""
        host = str(url).strip().rpartition("://")[2].rstrip("/")
        return f"https://{host}" if host.endswith((".weaviate.cloud", ".weaviate.network")) else url
