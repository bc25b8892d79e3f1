import pytest

from tests.bot.web.live_server import open_live_server

# Names only: neither the owner nor the groups web:admins and web:reviewers are listed.
POLICY = """
admins = ["web:boss", "web:outsider", "web:fuzzer"]

[collections.default]
path = "docs"

[collections.staff]
path = "staff"

[approvals]
channel = "web:reviewers"
reviewers = ["web:boss", "web:outsider", "web:rita", "web:fuzzer"]

[limits]
person_per_minute = 10000

[console]
url = "https://desk.example.com"
requests_per_minute = 100000
"""

DOCUMENTS = {
    "docs/parking.md": "# Parking\n\n## Fees\n\nParking costs $3 an hour.\n\n"
    "## Bicycles\n\nBicycle racks stand beside the entrance.\n",
    "docs/broken.pdf": "This is no PDF.",
    "staff/bonus.md": "# Bonus\n\nThe annual bonus is $900 for nurses.\n",
}


@pytest.fixture(scope="package")
def live_server(tmp_path_factory):
    """A configured deployment. Tests share it, so each uses names of its own."""
    working_directory = tmp_path_factory.mktemp("console")
    for name, text in DOCUMENTS.items():
        (working_directory / name).parent.mkdir(exist_ok=True)
        (working_directory / name).write_text(text)
    with open_live_server(working_directory, POLICY) as opened:
        yield opened


@pytest.fixture(scope="package")
def admin_client(live_server):
    return live_server.create_user_client("boss", "chat", "review", "admin")
