"""The start-up output of `deskcrew serve`."""

import asyncio
import os
import time
from collections.abc import Sequence
from contextlib import suppress

from redis.asyncio import Redis
from redis.exceptions import RedisError

from bot.auth.links import get_console_url, issue_owner_link
from bot.config.settings import Settings
from bot.storage import heartbeats
from knowledge.sources.factory import build_sources
from workers.indexing.formatting import format_counts, format_progress
from workers.indexing.requests import ReindexRequestStore

_PLATFORM_TIMEOUT_SECONDS = 20
_MAX_REPORTED_FAILURES = 10


async def print_startup_report(settings: Settings, redis: Redis) -> None:
    """Wait until every role runs, then print the status and the sign-in link."""
    print("Starting…", flush=True)
    errors = await wait_for_roles(heartbeats.ROLES, settings.platforms, redis)
    records = await ReindexRequestStore(redis).get_last_reindexes(settings.policy.collections)
    lines = []
    for name, collection in settings.policy.collections.items():
        if settings.is_serving_sample:
            lines.append("Documents: the sample handbook. Serve your own with --docs FOLDER.")
        elif not build_sources(collection):
            lines.append(
                f"Documents, {name}: no source. Set collections.{name}.path or use --docs."
            )
        elif record := records.get(name):
            lines.append(f"Documents, {name}: {format_counts(record.report)}.")
            lines += [
                f"  {failure.name}: {failure.reason}"
                for failure in record.report.failed[:_MAX_REPORTED_FAILURES]
            ]
            lines += [
                f"  {warning.name}, read in part: {warning.reason}"
                for warning in record.report.warnings[:_MAX_REPORTED_FAILURES]
            ]
            lines += [
                f"  {skipped.name}, skipped: {skipped.reason}"
                for skipped in record.report.skipped[:_MAX_REPORTED_FAILURES]
            ]
            if held_count := record.report.removals_held:
                lines.append(
                    f"  {held_count} that are gone still serve; `reindex confirm` removes them."
                )
        else:
            lines.append(f"Documents, {name}: still being indexed; `status` shows how far.")
    for platform in settings.platforms:
        error = errors.get(platform, "held by another gateway")
        lines.append(f"{platform.title()}: {error or 'connected'}")
    lines.append(f"Deskcrew is ready at {get_console_url(settings)}")
    lines.append(
        f"Sign in with this link, which works once: {await issue_owner_link(settings, redis)}"
    )
    print("\n".join(lines), flush=True)


async def wait_for_roles(
    roles: Sequence[heartbeats.Role], platforms: Sequence[str], redis: Redis
) -> dict[str, str | None]:
    """Wait until `roles` run and `platforms` have connected or timed out.

    Print the indexing progress meanwhile, and return the result of `get_component_errors`.
    """
    start_time, printed_progress = time.monotonic(), None
    while True:
        await asyncio.sleep(0.05)
        with suppress(RedisError):
            if (
                progress := await ReindexRequestStore(redis).get_progress()
            ) and progress != printed_progress:
                printed_progress = progress
                print(format_progress(progress), flush=True)
            # Ignore heartbeats left by the children of an earlier, killed supervisor.
            errors = await heartbeats.get_component_errors(redis, supervisor_pid=os.getpid())
            if any(errors[role] for role in roles):
                start_time = time.monotonic()
                continue
            states = [errors.get(platform, heartbeats.CONNECTING) for platform in platforms]
            is_connecting = heartbeats.CONNECTING in states or (states and all(states))
            if not is_connecting or time.monotonic() - start_time > _PLATFORM_TIMEOUT_SECONDS:
                return errors
