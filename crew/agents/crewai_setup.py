"""Imports CrewAI with telemetry, console output and disk storage disabled.

Every use of CrewAI's internals is in this module, and none has a public alternative.
tests/crew/agents/test_crewai_side_effects.py fails if a CrewAI release breaks one.
"""

import logging
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from pydantic import PrivateAttr

os.environ.update(
    CREWAI_DISABLE_TELEMETRY="true",
    CREWAI_DISABLE_VERSION_CHECK="true",
    CREWAI_TRACING_ENABLED="false",
    # The only switch for first-run trace collection and its interactive prompt.
    CREWAI_TESTING="true",
    # CrewAI creates this directory on import. Nothing is stored, so any existing one works.
    CREWAI_STORAGE_DIR=str(Path(__file__).parent),
    ORT_DISABLE_TELEMETRY="1",
)
with ExitStack() as _import_scope:
    # CrewAI would load any `.env` file in a parent directory of its package.
    if "PYTHON_DOTENV_DISABLED" not in os.environ:
        os.environ["PYTHON_DOTENV_DISABLED"] = "true"
        _import_scope.callback(os.environ.pop, "PYTHON_DOTENV_DISABLED")
    import crewai_core.auth.token
    import crewai_core.settings

    # Importing CrewAI would write a key and a directory to $HOME, or fail without one.
    crewai_core.auth.token.get_auth_token = lambda **_: ""
    crewai_core.settings.get_writable_config_path = lambda: None
    from crewai import Crew
    from crewai.events.event_bus import crewai_event_bus

# CrewAI's log records contain prompts and tool arguments.
logging.getLogger("crewai").setLevel(logging.CRITICAL)
# The default event handlers print to the console, and a flow blocks the event loop until they
# finish. They stay unregistered while this scope is open, which is for the life of the process.
_handler_scope = ExitStack()
_handler_scope.enter_context(crewai_event_bus.scoped_handlers())


class _NullTaskOutputStorage:
    def reset(self) -> None:
        pass

    def update(self, task_index: int, log: dict[str, Any]) -> None:
        pass


class InMemoryCrew(Crew):
    """A `Crew` that does not write its prompts and task outputs to a SQLite file."""

    _task_output_handler: Any = PrivateAttr(default_factory=_NullTaskOutputStorage)


class NoFlowMemoryMixin:
    """Prevents a `Flow` from creating a `Memory`, which opens a vector database on disk."""

    _skip_auto_memory = True
