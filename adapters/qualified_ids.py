"""Qualified ids, written `platform:id` in `deskcrew.toml`."""

from typing import Annotated

from pydantic import AfterValidator

from adapters.registry import PLATFORMS


def _validate_qualified_id(qualified_id: str) -> str:
    platform, _, unqualified_id = qualified_id.partition(":")
    if (
        platform not in PLATFORMS
        or not unqualified_id
        or unqualified_id != "".join(unqualified_id.split())
    ):
        raise ValueError(
            f"write {qualified_id!r} as platform:id, such as slack:U01ABC; "
            f"the platforms are {', '.join(PLATFORMS)}"
        )
    return qualified_id


QualifiedId = Annotated[str, AfterValidator(_validate_qualified_id)]
