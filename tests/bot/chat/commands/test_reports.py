from knowledge.results import IndexFailure, IndexReport
from tests.bot.conftest import ADMIN, get_visible_text
from workers.indexing.formatting import render_reports


def test_partially_parsed_file_is_named_only_to_authorized_readers():
    warning = IndexFailure(name="salaries.xlsx", reason="A hidden sheet was left out.")
    reports = [IndexReport(collection="staff", warnings=(warning,))]
    assert "salaries.xlsx: A hidden sheet" in render_reports(reports, {"staff"}).facts[0].value
    elsewhere = render_reports(reports, {"default"})
    assert "left out: 1" in elsewhere.markdown
    assert "salaries" not in elsewhere.model_dump_json()


async def test_status_shows_error_details_only_to_admin(chat_driver):
    assert "desk: not running" in get_visible_text(*await chat_driver.send_command("status", ADMIN))
    assert "desk: Not well" in get_visible_text(*await chat_driver.send_message("status", ADMIN))
