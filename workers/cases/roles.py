"""Checks a user against the reviewer and admin lists in the settings."""

from collections.abc import Collection

from adapters.core.events import PlatformUser


def is_listed(user: PlatformUser, ids: Collection[str]) -> bool:
    """Return whether `ids` contains `user.id` or one of `user.groups`."""
    return user.id in ids or any(group in ids for group in user.groups)


def is_reviewer(user: PlatformUser, ids: Collection[str]) -> bool:
    return user.may_review and is_listed(user, ids)


def is_admin(user: PlatformUser, ids: Collection[str]) -> bool:
    return user.may_administer and is_listed(user, ids)
