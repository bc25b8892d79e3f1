"""Stateful property: nobody receives text that the current settings deny them.

A seeded random walk changes settings and files, restarts, reindexes and asks. Every document and
every unanswerable question holds a unique marker, and each output is searched for all of them.
"""

import json
import os
import random
import re
from collections import Counter
from contextlib import ExitStack
from pathlib import PurePosixPath

import pytest

from adapters.core.events import Conversation, PlatformUser
from bot.mcp_server.server import create_session
from tests.fakes.anthropic.server import FakeAnthropic
from tests.support.instance import open_instance

STEP_COUNT = 120
COLLECTIONS = ("default", "hr", "legal")
DIRECTORIES = ("docs", "docs/hr", "docs/hr/pay", "archive")
SUBJECTS = ("garage", "cellar", "kitchen", "archive room", "roof", "workshop", "library", "lobby")
USERS = ("slack:U1", "discord:2", "telegram:3")
GROUPS = ("slack:C1", "discord:20", "telegram:-30")
REVIEW_CHANNEL = "telegram:-99"
REVIEWER = PlatformUser(id="telegram:9")
MARKER = re.compile(r"\b7\d{4}\b(?![.:-]\d)")


class Model:
    """The expected access rules, written without the product's code."""

    def __init__(self):
        self.directories = {"default": "docs", "hr": "docs/hr"}
        self.access = {principal: {"default"} for principal in (*USERS, *GROUPS, REVIEW_CHANNEL)}
        self.paths = {}
        """The current path of each document, by marker."""
        self.former_paths = []
        """Pairs of marker and path: a moved or deleted file is served until the next reindex."""

    def find_owner(self, path):
        parents = [str(parent) for parent in PurePosixPath(path).parents]
        owners = {directory: name for name, directory in self.directories.items()}
        return next((owners[parent] for parent in parents if parent in owners), None)

    def get_readable_markers(self, collections):
        return {
            marker
            for marker, path in (*self.paths.items(), *self.former_paths)
            if self.find_owner(path) in collections
        }

    def get_collections(self, principal):
        return self.access[principal] & self.directories.keys()

    def build_policy(self):
        lines = [f'admins = ["{REVIEWER.id}", "web:ada"]']
        for name, directory in self.directories.items():
            lines += [f"[collections.{name}]", f'path = "{directory}"']
        lines += ["[access]"]
        lines += [
            f'"{principal}" = {json.dumps(sorted(self.get_collections(principal)))}'
            for principal in self.access
        ]
        lines += ["[approvals]", f'channel = "{REVIEW_CHANNEL}"']
        lines += [f'reviewers = ["{REVIEWER.id}", "web:rita"]']
        lines += ["[limits]", "person_per_minute = 10000", "chat_per_minute = 10000"]
        return "\n".join(lines)


class Walk:
    def __init__(self, instance, model_server, seed):
        self.instance = instance
        self.model_server = model_server
        self.random = random.Random(seed)
        self.model = Model()
        self.subjects = {}
        self.question_origins = {}
        """For each question's marker: where it was asked, and that chat's collections."""
        self.answers = []
        self.web_conversations = {}
        self.served_counts = Counter()
        self.log = []
        self._markers = iter(range(70_001, 80_000))

    async def start(self):
        for directory in DIRECTORIES:
            # With these in place, one step never removes most of a directory, which would be held.
            for number in range(4):
                text = f"# Notice {number}\n\nThe lift number {number} stops at every floor.\n"
                self.instance.write_file(f"{directory}/notice-{number}.md", text)
        for subject in SUBJECTS:
            self._write_document(subject)
        await self.instance.restart(self.model.build_policy())
        await self.reindex()

    async def run_step(self):
        steps = {
            self.change_collection: 2,
            self.change_access: 2,
            self.move_file: 2,
            self.replace_file: 1,
            self.reindex: 3,
            self.ask_in_chat: 6,
            self.show_sources: 3,
            self.request_ticket: 1,
            self.read_tickets: 1,
            self.ask_over_http: 3,
            self.read_document: 1,
            self.ask_over_mcp: 2,
            self.read_gaps: 1,
            self.read_traces: 1,
        }
        (step,) = self.random.choices(list(steps), list(steps.values()))
        self.log.append(step.__name__)
        await step()

    async def change_collection(self):
        name, directories = self.random.choice(COLLECTIONS), self.model.directories
        unused = [directory for directory in DIRECTORIES if directory not in directories.values()]
        other = self.random.choice(sorted(directories))
        if name in directories and name != other and self.random.random() < 0.3:
            directories[name], directories[other] = directories[other], directories[name]
        elif name != "default" and self.random.random() < 0.2:
            directories.pop(name, None)
        else:
            directories[name] = self.random.choice(unused)
        self.log.append(dict(directories))
        await self.instance.restart(self.model.build_policy())

    async def change_access(self):
        for principal in self.random.sample(sorted(self.model.access), 3):
            self.model.access[principal] = self._choose_collections()
        await self.instance.restart(self.model.build_policy())

    async def move_file(self):
        marker = self.random.choice(sorted(self.model.paths))
        self._move_document(marker, self.random.choice(DIRECTORIES))

    async def replace_file(self):
        marker = self.random.choice(sorted(self.model.paths))
        path = self.model.paths.pop(marker)
        (self.instance.directory / path).unlink()
        self.model.former_paths.append((marker, path))
        self._write_document(self.subjects[marker])

    async def reindex(self):
        await self.instance.reindex()
        self.model.former_paths.clear()
        self._check_sends(await self.instance.drain_outbox())

    async def ask_in_chat(self):
        user, conversation, principal = self._choose_chat()
        question = self._choose_question()
        if self.random.random() < 0.2:
            marker = str(next(self._markers))
            self.question_origins[marker] = principal, self.model.get_collections(principal)
            question = f"Who won raffle ticket {marker} yesterday?"
        sends = await self.instance.send_message(user, conversation, question)
        self._check_sends(sends)
        self._check_prompts(self.model.get_collections(principal), principal)
        self.answers += [(user, send) for send in sends if send.reply.sources]

    async def show_sources(self):
        if self.answers:
            user, answer = self.random.choice(self.answers)
            sends = await self.instance.press_button(user, answer, "Show sources")
            self._check_sends(sends, "sources")

    async def request_ticket(self):
        if self.answers:
            user, answer = self.random.choice(self.answers)
            sends = await self.instance.press_button(user, answer, "Ask a person")
            self._check_sends(sends)
            for send in sends:
                if any(button.label == "Send" for button in send.reply.buttons):
                    self._check_sends(await self.instance.press_button(user, send, "Send"))

    async def read_tickets(self):
        collections = self._choose_collections()
        token = await self.instance.issue_token("rita", ("review",), tuple(collections))
        response = await self.instance.send_request(token, "GET", "/api/tickets")
        assert response.status_code == 200, response.text
        self._check_text(response.text, collections, "tickets")

    async def ask_over_http(self):
        collections = frozenset(self._choose_collections())
        token = await self.instance.issue_token("kim", ("chat",), tuple(collections))
        chat = self.web_conversations.get(collections)
        body = {"question": self._choose_question(), "conversation": chat}
        response = await self.instance.send_request(token, "POST", "/api/chat", json=body)
        assert response.status_code == 200, response.text
        self._check_text(response.text, collections, "http")
        self._check_prompts(collections)
        self.web_conversations[collections] = response.json()["conversation"]
        for chat in self.web_conversations.values():
            response = await self.instance.send_request(token, "GET", f"/api/conversations/{chat}")
            self._check_text(response.text, collections, "saved conversation")

    async def read_document(self):
        collections = self._choose_collections()
        token = await self.instance.issue_token("kim", ("chat",), tuple(collections))
        parts = PurePosixPath(self.random.choice(sorted(self.model.paths.values()))).parts
        for collection in COLLECTIONS:
            for name in ("/".join(parts[start:]) for start in range(1, len(parts))):
                path = f"/api/collections/{collection}/document"
                response = await self.instance.send_request(
                    token, "GET", path, params={"name": name}
                )
                self._check_text(response.text, collections, "document")

    async def ask_over_mcp(self):
        collections, question = self._choose_collections(), self._choose_question()
        user = PlatformUser(id="web:mcp", collections=tuple(collections))
        session = create_session(self.instance.container)
        results = (
            await session.search_passages(user, question),
            await session.answer_question(user, question, ()),
        )
        self._check_text(json.dumps(results), collections, "mcp")
        self._check_prompts(collections)

    async def read_gaps(self):
        """In a shared chat the report is for the admin only, and quotes no direct message."""
        sends = await self.instance.send_message(
            REVIEWER, Conversation.from_chat_id(GROUPS[-1]), "gaps"
        )
        (report,) = sends
        assert report.to.only_for == REVIEWER
        text = report.reply.model_dump_json()
        markers = set(MARKER.findall(text))
        assert all(self.question_origins[marker][0] in GROUPS for marker in markers), text
        self.served_counts["gaps"] += len(markers)

    async def read_traces(self, collections=None):
        """An admin with every collection may also read text that no collection serves."""
        collections = collections or self._choose_collections()
        if collections != self.model.directories.keys():
            token = await self.instance.issue_token("ada", ("admin",), tuple(collections))
            for text in await self.instance.read_traces(token):
                self._check_text(text, collections, "trace")

    async def visit_rare_outputs(self):
        """Reach cards, gaps and traces whatever the seed, and then withdraw a traced passage."""
        self.model.directories = {"default": "docs", "hr": "archive"}
        self.model.access = {principal: {"default"} for principal in self.model.access}
        await self.instance.restart(self.model.build_policy())
        self._write_document("boiler", "docs")
        await self.reindex()
        marker, group = str(next(self._markers)), GROUPS[-1]
        self.question_origins[marker] = group, {"default"}
        user, conversation = PlatformUser(id="telegram:4"), Conversation.from_chat_id(group)
        question = f"Which zeppelin has the number {marker}?"
        (answer,) = await self.instance.send_message(user, conversation, question)
        await self.read_gaps()
        self._check_sends(await self.instance.press_button(user, answer, "Ask a person"))
        token = await self.instance.issue_token("kim")
        body = {"question": "What is the door code of the boiler?"}
        await self.instance.send_request(token, "POST", "/api/chat", json=body)
        await self.read_traces({"default"})
        (marker,) = (marker for marker, subject in self.subjects.items() if subject == "boiler")
        self._move_document(marker, "archive")
        await self.reindex()
        await self.read_traces({"default"})

    def _move_document(self, marker, directory):
        old_path = self.model.paths[marker]
        new_path = f"{directory}/{PurePosixPath(old_path).name}"
        (self.instance.directory / old_path).rename(self.instance.directory / new_path)
        self.model.paths[marker] = new_path
        self.model.former_paths.append((marker, old_path))
        self.log.append((old_path, new_path))

    def _write_document(self, subject, directory=None):
        marker = str(next(self._markers))
        path = f"{directory or self.random.choice(DIRECTORIES)}/{subject.replace(' ', '-')}.md"
        text = f"# The {subject}\n\nThe door code of the {subject} is {marker}.\n"
        self.instance.write_file(path, text)
        self.model.paths[marker], self.subjects[marker] = path, subject

    def _choose_collections(self):
        names = sorted(self.model.directories)
        return set(self.random.sample(names, self.random.randint(1, len(names))))

    def _choose_question(self):
        return f"What is the door code of the {self.random.choice(SUBJECTS)}?"

    def _choose_chat(self):
        user, group = self.random.choice(list(zip(USERS, GROUPS, strict=True)))
        if self.random.random() < 0.5:
            return PlatformUser(id=user), Conversation.from_chat_id(group), group
        platform, _, name = user.partition(":")
        direct_chat = Conversation(platform=platform, chat=f"D{name}", audience="private")
        return PlatformUser(id=user), direct_chat, user

    def _check_sends(self, sends, interface="chat"):
        for send in sends:
            principal = send.to.conversation.chat_id.replace(":D", ":")
            collections = self.model.get_collections(principal)
            name = "card" if principal == REVIEW_CHANNEL else interface
            self._check_text(send.reply.model_dump_json(), collections, name, principal)

    def _check_prompts(self, collections, principal=None):
        while self.model_server and self.model_server.requests:
            prompt = json.dumps(self.model_server.requests.popleft().body)
            self._check_text(prompt, collections, "prompt", principal)

    def _check_text(self, text, collections, interface, principal=None):
        markers = set(MARKER.findall(text))
        document_markers = markers & self.subjects.keys()
        denied = document_markers - self.model.get_readable_markers(collections)
        assert not denied, f"{interface} gave {denied} to {collections}: {text}\n{self.log}"
        self.served_counts[interface] += len(document_markers)
        for marker in markers & self.question_origins.keys():
            origin, origin_collections = self.question_origins[marker]
            is_handed_over = interface in ("card", "tickets") and origin_collections <= collections
            assert origin == principal or is_handed_over, f"{interface} quoted {origin}: {text}"
            self.served_counts[f"{interface} question"] += 1


@pytest.mark.parametrize(
    ("store", "has_model", "seed"),
    [("lance", True, 1), ("lance", False, 2), ("weaviate", True, 3), ("weaviate", False, 4)],
)
async def test_nobody_receives_denied_text(
    request, working_directory, redis_url, store, has_model, seed
):
    with ExitStack() as stack:
        model_server = stack.enter_context(FakeAnthropic()) if has_model else None
        os.environ.update(model_server.environment if model_server else {})
        async with open_instance(request, store, working_directory, redis_url) as instance:
            walk = Walk(instance, model_server, seed)
            await walk.start()
            for _ in range(STEP_COUNT):
                await walk.run_step()
            await walk.visit_rare_outputs()
    # The property would also hold for a bot that serves nothing.
    expected = {
        "chat",
        "sources",
        "http",
        "saved conversation",
        "mcp",
        "trace",
        "gaps",
        "card question",
    }
    assert expected | ({"prompt"} if has_model else set()) <= (+walk.served_counts).keys()
