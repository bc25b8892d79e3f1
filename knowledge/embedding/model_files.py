"""Locates model files in a directory or the Hugging Face cache, or downloads them."""

import os
from pathlib import Path

_MAX_ETAG_TIMEOUT_SECONDS = 24 * 3600


def fetch_model_file(model: str, *filenames: str) -> Path:
    """Return the first of `filenames` that `model` has. A cached file causes no request."""
    _configure_hub_client()
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    is_directory = Path(model).is_dir()
    for filename in filenames:
        local_path = (
            Path(model, filename) if is_directory else try_to_load_from_cache(model, filename)
        )
        if isinstance(local_path, str | Path) and Path(local_path).is_file():
            return Path(local_path)
    for filename in () if is_directory else filenames:
        try:
            return Path(hf_hub_download(model, filename))
        except errors.RemoteEntryNotFoundError:
            continue
        except errors.LocalEntryNotFoundError as error:
            # A mirror's 404 lacks the header by which the client knows a missing file.
            cause = error.__cause__
            if not (isinstance(cause, errors.HfHubHTTPError) and cause.response.status_code == 404):
                raise
    raise FileNotFoundError(f"it has no {' or '.join(filenames)}")


def _configure_hub_client() -> None:
    """Set the variables that huggingface_hub reads on import. They override its parameters."""
    # Otherwise the client describes this machine to the hub, and fetches a list to do so.
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    # A mirror's setup may set a timeout of decades, which overflows the client's socket timer.
    if int(os.environ.get("HF_HUB_ETAG_TIMEOUT") or 0) > _MAX_ETAG_TIMEOUT_SECONDS:
        os.environ["HF_HUB_ETAG_TIMEOUT"] = str(_MAX_ETAG_TIMEOUT_SECONDS)
