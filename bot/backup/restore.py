"""Restores a backup into an empty Redis, atomically."""

from redis.asyncio import Redis
from redis.exceptions import WatchError

from bot.auth.credentials import CredentialStore
from bot.backup.archive import Backup
from bot.backup.keys import KEY_PREFIX, STARTUP_KEY_PREFIXES, is_included_in_backup
from bot.backup.open_approvals import add_approval_reset_to_pipeline, find_open_approvals
from bot.config.settings import OWNER
from bot.errors import SetupError
from bot.storage import heartbeats
from bot.storage.schema_version import SCHEMA_VERSION, SCHEMA_VERSION_KEY, require_schema_version
from workers.approvals.models import Approval


async def restore_backup(redis: Redis, backup: Backup) -> list[Approval]:
    """Restore `backup`, and return its open approval requests, which a reviewer must check."""
    approvals = find_open_approvals(backup)
    async with redis.pipeline() as transaction:
        # Every restore writes this key, so only one of two concurrent restores succeeds.
        await transaction.watch(SCHEMA_VERSION_KEY)
        replaceable_keys = await _require_empty_target(redis)
        transaction.multi()  # type: ignore[no-untyped-call]
        transaction.delete(SCHEMA_VERSION_KEY, *replaceable_keys)
        transaction.set(SCHEMA_VERSION_KEY, SCHEMA_VERSION)
        for entry in backup.entries:
            for command in entry.build_write_commands():
                transaction.execute_command(*command)
            if entry.expires_at:
                transaction.pexpireat(entry.key, entry.expires_at)
        for approval in approvals:
            add_approval_reset_to_pipeline(redis, transaction, approval, backup.made_at)
        try:
            await transaction.execute()
        except WatchError as error:
            raise SetupError(
                "The restore was interrupted, and took effect wholly or not at all. Run it again: "
                "if it took effect, the target is refused as not empty."
            ) from error
    # A one-time link may have been redeemed since the backup.
    credential_store = CredentialStore(redis)
    await credential_store.revoke_credentials(
        *(
            credential.id
            for credential in await credential_store.prune_and_list_credentials()
            if credential.kind == "link"
        )
    )
    return approvals


async def _require_empty_target(redis: Redis) -> list[str]:
    """Return the keys to replace. Raise `SetupError` if Redis is in use or holds user data."""
    require_schema_version(await redis.get(SCHEMA_VERSION_KEY), "The data in Redis")
    if roles := sorted(
        {heartbeat.role for heartbeat in await heartbeats.list_live_processes(redis)}
    ):
        raise SetupError(
            f"Deskcrew is running on this Redis ({', '.join(roles)}). Nothing was changed. "
            "Stop it, and restore again."
        )
    keys = {str(key) async for key in redis.scan_iter(f"{KEY_PREFIX}*", count=5000)}
    included_keys = [key for key in keys if is_included_in_backup(key)]
    in_use = any(not key.startswith(STARTUP_KEY_PREFIXES) for key in included_keys) or any(
        credential.person != OWNER or credential.kind == "token"
        for credential in await CredentialStore(redis).prune_and_list_credentials()
    )
    if in_use:
        raise SetupError(
            "This Redis already holds Deskcrew's data, which a restore would lose. Nothing was "
            "changed. Set DESKCREW_DATA_DIR to a new directory, or REDIS_URL to an empty database."
        )
    return included_keys
