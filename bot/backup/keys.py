"""Selects the keys of a backup. New keys are included unless they are listed here."""

from bot.storage.schema_version import SCHEMA_VERSION_KEY

KEY_PREFIX = "deskcrew:"

EXCLUDED_PREFIXES = (
    # Work in flight, such as clicks. A restore would process it a second time.
    "deskcrew:inbox:",
    "deskcrew:outbox:",
    "deskcrew:notes:",
    "deskcrew:calls",
    "deskcrew:download:",
    "deskcrew:draft:",
    # State of the processes that were running.
    "deskcrew:health:",
    "deskcrew:lease:",
    "deskcrew:metrics:",
    "deskcrew:rate:",
    "deskcrew:platforms",
    "deskcrew:chats:described:",
    # State of the search index, which is rebuilt.
    "deskcrew:reindex:",
    # A backup states its format in its first line.
    SCHEMA_VERSION_KEY,
)

# Keys that a service writes at start-up. A restore may overwrite them.
STARTUP_KEY_PREFIXES = (
    "deskcrew:console:key",
    "deskcrew:console:names",
    "deskcrew:console:passes",
    "deskcrew:gaps:digest",
    "deskcrew:rights:settings",
    "deskcrew:traces:",
)


def is_included_in_backup(key: str) -> bool:
    return key.startswith(KEY_PREFIX) and not key.startswith(EXCLUDED_PREFIXES)
