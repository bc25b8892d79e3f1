"""Each generated page, by its file name."""

from collections.abc import Callable, Mapping

from bot.reference.commands import render_commands_page
from bot.reference.settings import render_settings_page

PAGES: Mapping[str, Callable[[], str]] = {
    "settings.md": render_settings_page,
    "commands.md": render_commands_page,
}
