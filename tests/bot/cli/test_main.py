import subprocess
import sys

import pytest
from click.testing import CliRunner

from bot.cli.main import COMMAND_SPECS, main


@pytest.mark.parametrize("name", COMMAND_SPECS)
def test_spec_matches_command_name_and_untruncated_summary(name):
    command = main.get_command(None, name)
    summary = command.get_short_help_str(64)
    assert command.name == name
    assert not summary.endswith("...")
    assert COMMAND_SPECS[name].summary == (None if command.hidden else summary)


def test_help_imports_no_command_module():
    script = (
        "import sys; from bot.cli.main import main; main(['--help'], standalone_mode=False); "
        "print([name for name in sys.modules if name.startswith(('bot.cli.', 'pydantic'))])"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "  serve " in output
    assert output.splitlines()[-1] == "['bot.cli.main']"


def test_suggests_command_for_misspelled_name():
    result = CliRunner().invoke(main, ["serv"])
    assert result.exit_code == 2
    assert "'serve'" in result.output
