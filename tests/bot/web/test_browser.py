"""The page in Chromium, against the unconfigured demo and a configured deployment."""

import re
import shutil
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.bot.web.live_server import EMAIL_COMMAND, ask_and_send, open_live_server

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PAGES = ("Approvals", "Tickets", "Documents", "Gaps", "Dashboard", "Traces", "People", "API")
MARKUP = '<img src=x onerror="window.ran=1"><script>window.ran=1</script> **b** [a](javascript:b)'

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs `chromium` on PATH")


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with open_live_server(tmp_path_factory.mktemp("demo")) as live_server:
        yield live_server


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.fixture(scope="module")
def owner_storage(demo, browser):
    with browser.new_context() as context:
        page = context.new_page()
        # A link preview may load the page and run its scripts, which must not use the link up.
        page.goto(demo.deployment.link)
        expect(page.get_by_role("button", name="Sign in")).to_be_visible()
        page.reload()
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_text("Nothing to review")).to_be_visible()
        assert (page.url, context.cookies()) == (f"{demo.url}/#/chat", [])
        return context.storage_state()


@pytest.fixture
def open_url(browser):
    """Open a URL. A script error, a blocked resource or an outside request is a failure."""
    contexts, browser_errors = [], []

    def open_page(url, **options):
        contexts.append(browser.new_context(**options))
        page, origin = contexts[-1].new_page(), url.partition("/#")[0]
        page.on("pageerror", browser_errors.append)
        page.on("console", lambda m: "Content Security" in m.text and browser_errors.append(m.text))
        page.on("request", lambda r: r.url.startswith(origin) or browser_errors.append(r.url))
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert browser_errors == []


@pytest.fixture
def owner(demo, open_url, owner_storage):
    return open_url(demo.url, storage_state=owner_storage)


def send_question(page, text):
    """Returns the reply."""
    box = page.get_by_label("Ask a question")
    box.fill(text)
    before = page.locator(".reply").count()
    box.press("Enter")
    expect(page.locator(".reply").nth(before)).to_be_visible()
    expect(box).to_have_value("")
    return page.locator(".reply").nth(before)


def open_section(page, name):
    page.get_by_role("navigation", name="Pages").get_by_role("link", name=name).click()
    expect(page.get_by_role("heading", name=name, level=1)).to_be_visible()


def test_a_guest_asks_and_opens_a_citation_by_keyboard_but_cannot_review(demo, open_url):
    page = open_url(demo.url)
    expect(page.get_by_role("heading", name="Sign in to review")).to_be_visible()
    reply = send_question(page, "How much is a weekly parking pass?")
    expect(reply).to_contain_text("$40")
    expect(reply.get_by_text("Trace")).to_have_count(0)
    page.reload()
    citation = page.get_by_role("button", name="Open source 1")
    citation.press("Enter")
    source = page.get_by_role("dialog")
    expect(source.locator(".cited mark")).to_contain_text("weekly parking pass costs $40")
    expect(source.get_by_role("heading", name="Accessible parking")).to_be_visible()
    page.keyboard.press("Escape")
    expect(citation).to_be_focused()
    for path in ("approvals", "traces", "passes"):
        assert demo.create_client().get(f"/api/{path}").status_code == 401
    assert demo.create_client().get("/api/conversations/reviewers").status_code == 404


def test_the_owner_approves_their_own_request_on_its_card(demo, owner):
    send_question(owner, "Email the refund policy to visitor@example.com")
    owner.get_by_role("log", name="Messages").get_by_role("button", name="Send").click()
    card = owner.get_by_role("region", name="Reviewers").locator(".card").first
    expect(card).to_contain_text("visitor@example.com")
    assert demo.deployment.emails == []
    card.get_by_role("button", name="Approve").click()
    expect(owner.get_by_role("log", name="Messages")).to_contain_text("Approved and done")
    expect(card.get_by_role("button")).to_have_count(0)
    [email] = demo.deployment.emails
    assert "visitor@example.com" in email.read_text()


def test_a_document_is_found_and_opened(owner):
    open_section(owner, "Documents")
    owner.get_by_role("searchbox").fill("parking")
    expect(owner.locator("tbody tr")).to_have_count(1)
    expect(owner.locator("tbody tr")).to_contain_text("Indexed")
    owner.get_by_role("button", name="Parking and transport").click()
    expect(owner.get_by_role("dialog")).to_contain_text("North Garage")


def test_used_link_shows_error(demo, open_url, owner_storage):
    page = open_url(demo.deployment.link)
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("heading", name="This link no longer works")).to_be_visible()


def test_a_trace_is_inspected_from_the_chat_and_from_the_list(owner):
    reply = send_question(owner, "When does the cafeteria open?")
    reply.get_by_text("Trace").click()
    expect(reply.locator(".timeline")).to_contain_text("verify passed")
    open_section(owner, "Traces")
    owner.get_by_role("searchbox").fill("cafeteria")
    expect(owner.locator("tbody tr")).to_have_count(1)
    owner.locator("tbody a").click()
    owner.locator(".timeline summary", has_text="gate").click()
    expect(owner.locator(".timeline details[open] dl")).to_contain_text("allow")
    expect(owner.get_by_text("Model call 1")).to_be_visible()


def test_a_request_is_edited_and_rejected_on_the_approvals_page(demo, owner):
    question_message = ask_and_send(demo.create_client(), EMAIL_COMMAND)
    open_section(owner, "Approvals")
    card = owner.locator(".card", has_text=question_message["approval"])
    card.get_by_role("button", name="Edit").click()
    owner.get_by_label("to", exact=True).fill("no address")
    owner.get_by_role("button", name="Save").click()
    expect(owner.get_by_role("dialog").get_by_role("alert")).to_be_visible()
    owner.get_by_label("to", exact=True).fill("b@example.com")
    owner.get_by_role("button", name="Save").click()
    expect(card).to_contain_text("b@example.com")
    card.get_by_role("button", name="Reject").click()
    owner.get_by_label("Why?").fill("Not today")
    owner.get_by_role("dialog").get_by_role("button", name="Reject").click()
    expect(card).to_have_count(0)
    owner.get_by_role("button", name="All").click()
    expect(card).to_contain_text("Not today")


def test_user_text_and_file_names_are_escaped(owner):
    file = {"name": "<i>note.txt", "mimeType": "text/plain", "buffer": b"The code is <i>4471</i>."}
    owner.locator("input[type=file]").set_input_files(file)
    expect(send_question(owner, "What is the code?")).to_contain_text("4471")
    send_question(owner, f"/person {MARKUP}")
    expect(owner.locator(".asked").last).to_have_text(f"/person {MARKUP}")
    owner.get_by_role("log", name="Messages").get_by_role("button", name="Send").click()
    expect(owner.get_by_text("I have passed this to the team")).to_be_visible()
    expect(owner.locator(".card").first).to_contain_text(MARKUP)
    expect(owner.locator("body :is(img, script, i, a[href^=javascript])")).to_have_count(0)
    open_section(owner, "Tickets")
    expect(owner.locator(".card").first).to_contain_text(MARKUP)
    assert owner.evaluate("window.ran") is None


def test_every_page_fits_mobile_viewport(owner):
    owner.set_viewport_size({"width": 360, "height": 700})
    for name in (*PAGES, "Chat"):
        owner.get_by_role("button", name="Menu").click()
        open_section(owner, name)
        assert owner.locator("main").evaluate("main => main.scrollWidth") <= 360, name
    owner.get_by_role("button", name="Reviewers").click()
    expect(owner.get_by_role("region", name="Reviewers")).to_be_visible()


def test_invited_user_signs_out_and_signs_in_again(owner, open_url):
    def invite():
        owner.get_by_role("button", name="Invite").click()
        owner.get_by_label("Name").fill("ada")
        owner.get_by_label("Review requests").check()
        owner.get_by_role("button", name="Make a link").click()
        link = owner.get_by_label("Link", exact=True).input_value()
        owner.keyboard.press("Escape")
        return link

    open_section(owner, "People")
    ada = open_url(invite())
    ada.get_by_role("button", name="Sign in").click()
    open_section(ada, "Approvals")
    ada.get_by_role("button", name="Sign out").click()
    expect(ada.get_by_role("heading", name="Sign in to see this")).to_be_visible()

    link = invite()
    unlisted_user = open_url(link)
    unlisted_user.get_by_role("button", name="Sign in").click()
    expect(unlisted_user.get_by_text("has been used before")).to_be_visible()
    ada.goto(link)
    ada.get_by_role("button", name="Sign in").click()
    expect(ada.get_by_role("button", name="Sign out")).to_be_visible()


def test_owner_signs_in_and_sees_ineffective_scopes_under_new_policy(live_server, open_url):
    page = open_url(live_server.url)
    expect(page.get_by_role("heading", name="Sign in to see this")).to_be_visible()
    page.goto(f"{live_server.url}/#/join/{live_server.deployment.link.rpartition('/')[2]}")
    page.get_by_role("button", name="Sign in").click()
    expect(send_question(page, "How much does parking cost?")).to_contain_text("$3")
    page.get_by_role("link", name="Traces").click()
    expect(page.locator(".empty")).to_contain_text('Add "web:owner" to admins in deskcrew.toml')


class _Blank(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(b"<title>Another site</title>")

    def log_message(self, *_):
        pass


def test_a_page_on_another_port_can_neither_post_nor_frame(demo, browser, owner_storage):
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), _Blank) as other,
        browser.new_context(storage_state=owner_storage) as context,
    ):
        Thread(target=other.serve_forever, args=[0.01], daemon=True).start()
        page = context.new_page()
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        with page.expect_event("console", lambda m: re.search("frame-ancestors", m.text)):
            page.set_content(f'<iframe src="{demo.url}/"></iframe>')
        page.set_content(f'<form method=post action="{demo.url}/api/uploads?name=a"><button>Go')
        page.get_by_role("button").click()
        expect(page.locator("body")).to_contain_text("Requests from other sites are refused")
        other.shutdown()
