"""`deskcrew audit`."""

import click
from redis.asyncio import Redis

from bot.cli.context import run_with_redis
from bot.config.settings import Settings
from workers.cases.audit import AuditLog


@click.command(name="audit")
@click.option("--csv", is_flag=True, help="Print CSV instead of JSON Lines.")
def export_audit_log(*, csv: bool) -> None:
    """Print the audit log: who asked, who decided and what ran."""

    async def print_audit_log(_: Settings, redis: Redis) -> None:
        audit_log = AuditLog(redis)
        async for line in audit_log.export_csv() if csv else audit_log.export_jsonl():
            # Write bytes, so that the output is UTF-8 in every locale.
            click.echo(line.encode(), nl=False)

    run_with_redis(print_audit_log)
