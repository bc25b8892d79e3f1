"""Starts the roles of `deskcrew serve` and `deskcrew worker`."""

import asyncio
from functools import partial

import uvloop

from bot.config.settings import load_settings
from bot.runtime.launcher import supervise_roles
from bot.runtime.preflight import run_preflight_checks
from bot.runtime.startup_report import print_startup_report, wait_for_roles
from bot.storage.heartbeats import Role
from bot.telemetry.setup import configure_telemetry


def run_roles(roles: tuple[Role, ...], *, split: bool) -> None:
    """Run one role in this process, or several as supervised child processes.

    `split` means that the other roles run elsewhere.
    """
    settings = load_settings()
    run_preflight_checks(settings, roles, split=split)
    if len(roles) == 1:
        # Imported late, so that the supervisor does not hold the container's modules in memory.
        from bot.runtime.roles import run_role

        uvloop.run(run_role(settings, roles[0]))
        return
    configure_telemetry(settings, "supervisor")
    wait_until_ready = (
        partial(wait_for_roles, roles, ()) if split else partial(print_startup_report, settings)
    )
    asyncio.run(supervise_roles(settings, roles, wait_until_ready))
