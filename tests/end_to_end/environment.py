"""A deployment on real processes, with people on the platforms' fakes and a scripted model."""

import shutil
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from bot.sample import HANDBOOK_DIRECTORY
from tests.fakes.anthropic.server import FakeAnthropic
from tests.support.deployment import Deployment
from tests.support.platform_harness import PlatformHarness, open_harness, wait_until


@dataclass
class PlatformFixture:
    """One platform's people and chats."""

    harness: PlatformHarness
    requester: str
    reviewer: str
    admin: str
    help_chat: str
    review_chat: str

    async def wait_for_next_message(self, act, text="", *, button=None, chat=None):
        """The first message that appears or changes after `act`, with this text and button."""
        before = {(shown.id, shown.text) for shown in self.harness.list_visible_messages()}

        def find_matching_messages():
            return [
                shown
                for shown in self.harness.list_visible_messages(chat)
                if (shown.id, shown.text) not in before
                and text in shown.text
                and button in (None, *shown.buttons)
            ]

        await act
        try:
            return (await wait_until(find_matching_messages, 60))[0]
        except TimeoutError:
            raise TimeoutError(
                f"no {text!r} among {self.harness.list_visible_messages()[-5:]}"
            ) from None


@dataclass
class EndToEndEnvironment:
    deployment: Deployment
    platforms: dict[str, PlatformFixture]
    model: FakeAnthropic

    @property
    def documents_directory(self):
        return self.deployment.directory / "docs"


def build_policy(fixtures, extra=""):
    """Cards go to the first platform."""
    everyone = list(fixtures.values())
    listed = [chat for fixture in everyone for chat in (fixture.help_chat, fixture.review_chat)]
    lines = [
        f"admins = {[fixture.admin for fixture in everyone]}",
        "[collections.default]\npath = 'docs'\nwatch = false",
        "[limits]\nperson_per_minute = 1000000\nchat_per_minute = 1000000",
        "[access]",
        *(f"'{chat}' = ['default']" for chat in listed if not chat.startswith("slack:")),
        f"[approvals]\nchannel = '{everyone[0].review_chat}'",
        f"reviewers = {[fixture.reviewer for fixture in everyone]}",
    ]
    return "\n".join([*lines, extra])


@asynccontextmanager
async def open_environment(
    directory,
    platforms,
    *,
    environment=None,
    extra=lambda fixtures: "",
    documents=HANDBOOK_DIRECTORY,
):
    """`extra` gives more policy, from the fixtures."""
    async with AsyncExitStack() as stack:
        model = stack.enter_context(FakeAnthropic())
        environment, fixtures = model.environment | (environment or {}), {}
        for platform in platforms:
            harness = await stack.enter_async_context(open_harness(platform, None))
            people = [harness.add_user(name) for name in ("asker", "reviewer", "admin")]
            fixtures[platform] = PlatformFixture(
                harness, *people, harness.add_channel("help"), harness.add_channel("review")
            )
            environment |= harness.environment
        deployment = Deployment(directory, build_policy(fixtures, extra(fixtures)), environment)
        shutil.copytree(documents, deployment.directory / "docs")
        stack.push_async_callback(deployment.stop_server)
        await deployment.start_server()
        yield EndToEndEnvironment(deployment, fixtures, model)
        assert [fixture.harness.violations for fixture in fixtures.values()] == [[]] * len(fixtures)
