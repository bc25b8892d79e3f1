import os

import pytest

from bot.config.settings import OWNER, load_settings
from bot.errors import SetupError
from bot.sample import HANDBOOK_DIRECTORY

POLICY_TEXT = """
admins = ["slack:U01ADMIN"]

[collections.default]
path = "docs"

[access]
"telegram:-1001234" = ["default"]

[approvals]
channel = "slack:C01REVIEW"
reviewers = ["slack:U01REVIEWER", "telegram:4242"]
"""


def test_no_configuration_enables_demo(working_directory):
    settings = load_settings()
    assert settings.demo
    assert [collection.path for collection in settings.policy.collections.values()] == [
        HANDBOOK_DIRECTORY
    ]
    assert settings.policy.approvals.self_approval
    assert OWNER in settings.policy.approvals.reviewers


@pytest.mark.parametrize("name", ["SLACK_BOT_TOKEN", "DISCORD_TOKEN", "TELEGRAM_TOKEN"])
def test_platform_token_disables_demo_and_sample(working_directory, name):
    os.environ[name] = "42:secret"
    settings = load_settings()
    assert not settings.demo
    assert not settings.is_serving_sample
    assert not settings.policy.approvals.self_approval
    assert settings.policy.admins == ()


def test_non_loopback_host_disables_demo(working_directory):
    os.environ["DESKCREW_HOST"] = "0.0.0.0"
    assert not load_settings().demo


@pytest.mark.parametrize(
    "content", [POLICY_TEXT.encode(), POLICY_TEXT.replace("\n", "\r\n").encode("utf-8-sig")]
)
def test_paths_are_relative_to_policy_file_with_any_line_ending(working_directory, content):
    (working_directory / "etc").mkdir()
    (working_directory / "etc/policy.toml").write_bytes(content)
    (working_directory / ".env").write_text(
        "DESKCREW_CONFIG=etc/policy.toml\r\nPORT=8123\r\n", "utf-8-sig"
    )
    settings = load_settings()
    assert settings.policy.collections["default"].path == working_directory / "etc/docs"
    assert settings.core.port == 8123
    assert not settings.demo


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (
            "[approvals]\nreviewrs = []",
            "approvals.reviewrs is not a setting. Did you mean reviewers?",
        ),
        (
            '[collections.default]\npth = "x"',
            "collections.default.pth is not a setting. Did you mean path?",
        ),
        ('[collections.default]\npath = ""', "collections.default.path: name a folder"),
        ('[approvals]\nadmins = ["slack:U1"]', "Move admins above the first [table]"),
        ('admins = "slack:U1"', "admins must be a list"),
        ('admins = ["U01ADMIN"]', "admins[0]: write 'U01ADMIN' as platform:id"),
        ('[approvals]\nchannel = "slak:C1"', "'slak:C1' as platform:id"),
        ('[access]\n"slack:C1" = ["staf"]', "add [collections.staf]"),
        ("admins = [“slack:U1”]", "line 1, column 11). Remove or retype the left double quotation"),
        ("\nadmins =\u00a0[]", "no-break space"),
    ],
)
def test_policy_error_names_setting(working_directory, policy, message):
    (working_directory / "deskcrew.toml").write_text(policy)
    with pytest.raises(SetupError) as error_info:
        load_settings()
    assert message in str(error_info.value)


def test_accepts_lowercase_log_level(working_directory):
    os.environ["DESKCREW_LOG_LEVEL"] = "debug"
    assert load_settings().core.log_level == "DEBUG"


def test_rejects_non_utf8_policy(working_directory):
    (working_directory / "deskcrew.toml").write_text(POLICY_TEXT, "utf-16")
    with pytest.raises(SetupError, match="not UTF-8"):
        load_settings()


def test_reports_all_errors_without_secrets(working_directory):
    os.environ.update(PORT="eighty", REDIS_URL="user:hunter2@host", WEAVIATE_URL="nowhere")
    os.environ["DESKCREW_CONFIG"] = "missing.toml"
    with pytest.raises(SetupError) as error_info:
        load_settings()
    assert all(name in str(error_info.value) for name in ("PORT", "REDIS_URL", "WEAVIATE_URL"))
    assert "hunter2" not in str(error_info.value)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
def test_rejects_non_utf8_env_file(working_directory, encoding):
    (working_directory / ".env").write_text("PORT=8123\n", encoding)
    with pytest.raises(SetupError, match="UTF-8"):
        load_settings()
