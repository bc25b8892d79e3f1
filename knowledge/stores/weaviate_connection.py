"""Connects to Weaviate, and translates its errors to a `StoreError` that names the fix."""

import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import grpc  # type: ignore[import-untyped]
import httpx
from weaviate import WeaviateClient
from weaviate.classes.init import AdditionalConfig, Auth, GrpcConfig, Proxies, Timeout
from weaviate.connect import ConnectionParams
from weaviate.exceptions import (
    UnexpectedStatusCodeError,
    WeaviateBaseError,
    WeaviateConnectionError,
    WeaviateStartUpError,
    WeaviateTimeoutError,
)

from knowledge.errors import StoreError
from knowledge.settings import WeaviateSettings

_CONNECT_TIMEOUT_SECONDS = 5


def build_connection_params(settings: WeaviateSettings) -> ConnectionParams:
    url = urlsplit(str(settings.url))
    host, secure = url.hostname or "", url.scheme == "https"
    grpc_host, grpc_port = host, 50051
    if host.endswith(".weaviate.cloud"):
        grpc_host, grpc_port = f"grpc-{host}", 443
    elif host.endswith(".weaviate.network"):
        grpc_host, grpc_port = host.replace(".", ".grpc.", 1), 443
    return ConnectionParams.from_params(
        http_host=host,
        http_port=url.port or (443 if secure else 80),
        http_secure=secure,
        grpc_host=settings.grpc_host or grpc_host,
        grpc_port=settings.grpc_port or grpc_port,
        grpc_secure=secure,
    )


def connect_to_weaviate(settings: WeaviateSettings) -> WeaviateClient:
    try:
        params = build_connection_params(settings)
    except ValueError as error:
        raise StoreError(
            "WEAVIATE_URL and WEAVIATE_GRPC_PORT must name different ports."
        ) from error
    # A key that was kept in a file often ends in a line break.
    key = settings.api_key.get_secret_value().strip() if settings.api_key else ""
    if not (key.isascii() and key.isprintable()):
        raise StoreError(
            "WEAVIATE_API_KEY contains non-ASCII or control characters. Copy it again."
        )
    credentials = _load_grpc_credentials() if params.grpc.secure else None
    client = WeaviateClient(
        params,
        auth_client_secret=Auth.api_key(key) if key else None,
        additional_config=AdditionalConfig(
            timeout=Timeout(init=_CONNECT_TIMEOUT_SECONDS, query=15, insert=90),
            # httpx reads SSL_CERT_FILE only with `trust_env`. Proxies are left to httpx and gRPC,
            # because the Weaviate client's own handling ignores NO_PROXY.
            trust_env=params.http.secure,
            proxies=Proxies(),
            grpc_config=GrpcConfig(credentials=credentials) if credentials else None,
        ),
        # These checks include asking a package registry for the client's latest version.
        skip_init_checks=True,
    )
    try:
        with translate_errors():
            client.connect()
        _check_grpc_health(params, credentials)
    except StoreError:
        client.close()
        raise
    return client


def _load_grpc_credentials() -> grpc.ChannelCredentials:
    """Return credentials that trust SSL_CERT_FILE if it is set, as the HTTP client does."""
    path = os.environ.get("SSL_CERT_FILE")
    try:
        return grpc.ssl_channel_credentials(Path(path).read_bytes() if path else None)
    except OSError as error:
        raise StoreError(f"SSL_CERT_FILE cannot be read: {error.strerror}.") from error


def _check_grpc_health(
    params: ConnectionParams, credentials: grpc.ChannelCredentials | None
) -> None:
    """Call the standard health service. The client would retry a wrong port for a minute."""
    target = f"{params.grpc.host}:{params.grpc.port}"
    try:
        with (
            grpc.secure_channel(target, credentials)
            if credentials
            else grpc.insecure_channel(target)
        ) as channel:
            check_health = channel.unary_unary("/grpc.health.v1.Health/Check")
            check_health(b"", timeout=_CONNECT_TIMEOUT_SECONDS)
    except grpc.RpcError as error:
        raise StoreError(
            f"Weaviate's gRPC service does not answer at {target}. "
            "Open that port, or set WEAVIATE_GRPC_PORT and WEAVIATE_GRPC_HOST. "
            f"Like WEAVIATE_URL, it must {'use' if params.grpc.secure else 'not use'} TLS."
        ) from error


@contextmanager
def translate_errors() -> Iterator[None]:
    try:
        yield
    except (
        WeaviateConnectionError,
        WeaviateStartUpError,
        WeaviateTimeoutError,
        httpx.HTTPError,
    ) as error:
        if _is_certificate_error(error):
            raise StoreError(
                "Weaviate's TLS certificate is expired, for another host or not trusted. If your "
                "own authority signed it, set SSL_CERT_FILE to a file that holds its certificate."
            ) from error
        raise StoreError(
            "Weaviate cannot be reached at WEAVIATE_URL. Start it (version 1.32 or later), "
            "correct WEAVIATE_URL, or unset it to use the embedded store."
        ) from error
    except WeaviateBaseError as error:
        if isinstance(error, UnexpectedStatusCodeError) and error.status_code in (401, 403):
            raise StoreError(
                "Weaviate refused access. Set WEAVIATE_API_KEY to a key that may read and write."
            ) from error
        if "collections count limit" in str(error):
            raise StoreError(
                "This Weaviate allows no more collections, and Deskcrew needs three. Weaviate "
                "Cloud's free tier allows one: use a larger plan, or unset WEAVIATE_URL."
            ) from error
        raise StoreError(f"Weaviate at WEAVIATE_URL refused a request: {error}") from error


def _is_certificate_error(error: BaseException | None) -> bool:
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None
