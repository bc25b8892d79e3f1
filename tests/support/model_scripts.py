"""Builders for scripted model replies and for uploads."""

from crew.request import Upload
from knowledge.documents import Document
from tests.fakes.anthropic.server import build_citing_reply, build_plan_reply, build_tool_call


def build_delegation_steps(specialist):
    return build_tool_call("hand_to_crew"), build_plan_reply("research", specialist)


def build_cited_reply(sentence, words):
    return lambda request: build_citing_reply(request, (sentence, words), ".")


def build_upload(name, *blocks):
    return Upload(name=name, document=Document(title=name, blocks=blocks))
