"""The entry point: imports the subcommand, and prints expected errors without a traceback."""

import errno
import sys
from importlib import import_module
from typing import Any, NamedTuple, NoReturn

import click

from adapters.core.errors import PlatformError
from bot.errors import SETUP_ERROR_EXIT_CODE, ChildStartupError, SetupError
from bot.runtime.tuning import tune_process
from crew.errors import CrewSetupError
from knowledge.errors import KnowledgeError

_WRITE_ERRNOS = (errno.EACCES, errno.EROFS, errno.ENOSPC, errno.EDQUOT)


class CommandSpec(NamedTuple):
    function_name: str
    """The command's function in the module `bot.cli.<command name>`."""
    summary: str | None
    """The first sentence of its docstring, or None for a hidden command."""


COMMAND_SPECS = {
    "ask": CommandSpec("ask_question", "Answer QUESTION as the bot would."),
    "audit": CommandSpec(
        "export_audit_log", "Print the audit log: who asked, who decided and what ran."
    ),
    "backup": CommandSpec("back_up_deployment", "Save the deployment's data to a new FILE."),
    "child": CommandSpec("run_supervised_role", None),
    "compare": CommandSpec(
        "compare_report_files", "Compare two reports of `eval`, question by question."
    ),
    "doctor": CommandSpec(
        "diagnose_deployment", "Check tokens, channels, Redis, the store and the model."
    ),
    "eval": CommandSpec("evaluate_answers", "Measure the answers to labelled questions."),
    "extract": CommandSpec("extract_text", "Print a file's text as it would be indexed."),
    "health": CommandSpec(
        "check_health", "Check that these roles' processes on this host are ready."
    ),
    "index": CommandSpec("update_index", "Bring the index up to date."),
    "init": CommandSpec(
        "initialize_settings", "Ask a few questions, and write deskcrew.toml and .env here."
    ),
    "invite": CommandSpec(
        "invite_user", "Print a one-time link that signs NAME in to the console."
    ),
    "mcp": CommandSpec("run_mcp_server", "Serve search, answers and the tools to an MCP client."),
    "passes": CommandSpec(
        "list_credentials", "List the links, sessions and tokens that are valid."
    ),
    "restore": CommandSpec(
        "restore_from_file", "Put the backup FILE into a stopped and empty deployment."
    ),
    "revoke": CommandSpec("revoke_access", "Revoke one credential by id, or a person by name."),
    "search": CommandSpec(
        "search_documents", "Show the passages that a model would be given for QUESTION."
    ),
    "serve": CommandSpec("serve_bot", "Run the bot: everything on this machine, or one role."),
    "smoke": CommandSpec(
        "run_smoke_test", "Check the deployment at URL with five fixed questions."
    ),
    "token": CommandSpec("create_token", "Print an API token for the program NAME."),
    "verify": CommandSpec(
        "verify_answers", "Check answers against their passages, sentence by sentence."
    ),
    "worker": CommandSpec(
        "run_workers", "Run the action and indexing workers beside `serve --role`."
    ),
}


class _LazyGroup(click.Group):
    """Imports only the module of the command that runs. `--help` imports none."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(COMMAND_SPECS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMAND_SPECS:
            return None
        module = import_module(f"bot.cli.{cmd_name}")
        command: click.Command = getattr(module, COMMAND_SPECS[cmd_name].function_name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        try:
            return super().resolve_command(ctx, args)
        except click.NoSuchCommand:
            # click suggests names from `self.commands`, which a lazy group leaves empty.
            raise click.NoSuchCommand(args[0], possibilities=COMMAND_SPECS, ctx=ctx) from None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = [(name, spec.summary) for name, spec in COMMAND_SPECS.items() if spec.summary]
        with formatter.section("Commands"):
            formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        tune_process()
        try:
            return super().invoke(ctx)
        except (SetupError, CrewSetupError, KnowledgeError, PlatformError) as error:
            _exit_with_error(ctx, str(error))
        except OSError as error:
            if error.filename is None and error.errno not in _WRITE_ERRNOS:
                raise
            _exit_with_error(
                ctx,
                f"Cannot use {error.filename or 'a file'} ({error.strerror}). Check its "
                "permissions and the free disk space. DESKCREW_DATA_DIR must be writable.",
            )
        except ChildStartupError:
            sys.exit(1)


def _exit_with_error(ctx: click.Context, message: str) -> NoReturn:
    click.echo(f"Error: {message}", err=True)
    sys.exit(SETUP_ERROR_EXIT_CODE if ctx.invoked_subcommand == "child" else 1)


@click.group(
    cls=_LazyGroup,
    name="deskcrew",
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="deskcrew")
def main() -> None:
    """A support bot that answers from your documents, with citations.

    Secrets and URLs come from the environment or .env, and policy from deskcrew.toml.
    """


if __name__ == "__main__":
    main()
