"""One `[collections.NAME]` table: where its documents come from, and how often to look."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, Field, HttpUrl, field_validator


class WebsiteSettings(BaseModel, frozen=True, extra="forbid"):
    url: HttpUrl = Field(
        description="The page to start from, or a sitemap. Only its host and directory are read."
    )
    exclude: tuple[str, ...] = Field(
        default=(), description="Patterns of URL paths to leave out, such as `/help/old/*`."
    )
    max_pages: int = Field(
        default=5_000, gt=0, description="A site with more pages and files than this is rejected."
    )
    requests_per_second: float = Field(
        default=10, gt=0, description="The maximum request rate; robots.txt can lower it."
    )

    @field_validator("url")
    @classmethod
    def _reject_credentials(cls, url: HttpUrl) -> HttpUrl:
        if url.username or url.password:
            raise ValueError("remove the user name and password, which citations would show")
        return url


class S3Settings(BaseModel, frozen=True, extra="forbid"):
    bucket: str = Field(min_length=1, description="The S3 bucket's name.")
    prefix: str = Field(
        default="", description="Only keys in this directory of the bucket are read."
    )
    region: str | None = Field(default=None, description="Unset, AWS's own settings choose it.")
    endpoint_url: HttpUrl | None = Field(
        default=None, description="The URL of an S3-compatible server, such as MinIO or R2."
    )
    base_url: HttpUrl | None = Field(
        default=None, description="Where the prefix is published; makes citations links."
    )


def _expand_url_shorthand(value: object) -> object:
    return {"url": value} if isinstance(value, str) else value


class CollectionSettings(BaseModel, frozen=True, extra="forbid"):
    path: Path | None = Field(
        default=None, description="A directory of documents, with subdirectories."
    )
    base_url: HttpUrl | None = Field(
        default=None, description="Where that directory is published; makes citations links."
    )
    websites: tuple[Annotated[WebsiteSettings, BeforeValidator(_expand_url_shorthand)], ...] = (
        Field(default=(), description="Websites and sitemaps, each a URL or a table.")
    )
    s3: tuple[S3Settings, ...] = Field(default=(), description="S3 buckets. Needs the `s3` extra.")
    sync_minutes: float = Field(
        default=60, ge=0, description="Minutes between scheduled reindexes; 0 turns them off."
    )
    watch: bool = Field(default=True, description="Reindex as soon as the directory changes.")

    @field_validator("path", mode="before")
    @classmethod
    def _reject_blank_path(cls, path: object) -> object:
        """An empty path would resolve to the policy file's directory and serve all of it."""
        if path == "":
            raise ValueError("name a folder of documents, or leave the line out")
        return path
