"""Replays model-written answers through the gate, search and verifier. See docs/replays.md."""

import argparse
import asyncio
import re
import tomllib
from collections import Counter
from contextlib import AsyncExitStack, closing
from pathlib import Path

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from benchmarks.speed.service import clear_service_variables
from crew.moderation.settings import ModerationSettings
from crew.request import Request, Requester
from crew.responder import Responder
from crew.settings import AnthropicSettings, LimitSettings, ModelSettings, VoiceSettings
from crew.tools.factory import open_tool_registry
from crew.tools.settings import SmtpSettings, ToolsSettings
from crew.verifier.settings import VerifierSettings
from knowledge.knowledge_base import KnowledgeBase
from knowledge.settings import SearchSettings, WeaviateSettings
from knowledge.sources.directory import DirectorySource
from tests.fakes.anthropic.server import (
    API_KEY,
    FakeAnthropic,
    ScriptedReply,
    build_output_reply,
    build_text_reply,
)

CASES_DIRECTORY = Path(__file__).with_name("replay_cases")
CACHE_DIRECTORY = Path(__file__).resolve().parents[1] / ".bench_cache" / "replays"
WHOLE, WHOLE_AFTER_REVIEW, NOT_WHOLE = "whole", "whole if the reviewer clears it", "not whole"

_CITATION = re.compile(r"\{\{([^:{}]+): (.+?)\}\}")
_CITATION_GROUP = re.compile(r" ((?:\{\{[^{}]+\}\})+)")
_TEXT_BEFORE_LAST_SENTENCE = re.compile(r".*(?:\n|[.!?] )|", re.DOTALL)
_IGNORED_IN_COMPARISON = re.compile(rf"{_CITATION.pattern}|\[\d+\]|\s")


class ReplayedModel:
    """Sends `answer` for each draft, and clears every sentence that is sent for review."""

    def __init__(self, answer, titles):
        self.answer = answer
        self.titles = titles
        """The title of each source. A request names its passages by title."""
        self.draft_count = 0
        self.reviewed_sentence_count = 0
        self.missing_passage = ""

    def __call__(self, request):
        if request.output_name == "Review":
            ids = [int(block.labels["id"]) for block in request.find_data_blocks("sentence")]
            self.reviewed_sentence_count += len(ids)
            return build_output_reply(supported_ids=ids, essential_ids=[])
        self.draft_count += 1
        try:
            return ScriptedReply(list(self._generate_content(request)))
        except LookupError as error:
            self.missing_passage = str(error)
            return build_text_reply("NO_ANSWER")

    def _generate_content(self, request):
        *parts, remainder = _CITATION_GROUP.split(self.answer)
        for text, group in zip(parts[::2], parts[1::2], strict=True):
            targets = [
                (words, self._find_passage_number(request, source, words))
                for source, words in _CITATION.findall(group)
            ]
            if request.has_native_citations:
                start = _TEXT_BEFORE_LAST_SENTENCE.match(text).end()
                if start:
                    yield {"type": "text", "text": text[:start]}
                citations = [request.build_native_citation(*target) for target in targets]
                yield {"type": "text", "text": text[start:], "citations": citations}
            else:
                markers = dict.fromkeys(f"[{number}]" for _, number in targets)
                yield {"type": "text", "text": f"{text} {''.join(markers)}"}
        if remainder:
            yield {"type": "text", "text": remainder}

    def _find_passage_number(self, request, source, words):
        """Of the passages of `source` with `words`, select the one that `answer` cites most."""
        candidates = [
            block
            for block in request.find_data_blocks("document")
            if words in block.text and block.labels["of"].startswith(self.titles[source])
        ]
        if not candidates:
            raise LookupError(f"search returned no passage of {source} with {words!r}")
        cited_words = [match[2] for match in _CITATION.finditer(self.answer)]
        return max(candidates, key=lambda b: sum(each in b.text for each in cited_words)).number


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manual", type=Path, help="the docs directory of encode/httpx")
    parser.add_argument("handbook", type=Path, help="a checkout of basecamp/handbook")
    parser.add_argument(
        "--provider",
        choices=("anthropic", "local"),
        default="anthropic",
        help="anthropic cites natively; local writes [n] markers",
    )
    options = parser.parse_args(argv)
    directories = {"manual": options.manual.resolve(), "handbook": options.handbook.resolve()}
    for directory in directories.values():
        if not directory.is_dir():
            parser.error(f"there is no directory {directory}")
    clear_service_variables()
    with (
        closing(KnowledgeBase(SearchSettings(), WeaviateSettings(), CACHE_DIRECTORY)) as knowledge,
        FakeAnthropic(provider=options.provider) as server,
    ):
        for name, directory in directories.items():
            sources = [DirectorySource(directory)]
            knowledge.index_collection(name, sources, confirmed=True, drop_other_sources=True)
        asyncio.run(replay_collections(knowledge, server, directories))


async def replay_collections(knowledge_base, server, collections):
    span_exporter, tracer_provider = InMemorySpanExporter(), TracerProvider()
    tracer_provider.add_span_processor(SimpleSpanProcessor(span_exporter))
    trace.set_tracer_provider(tracer_provider)
    async with AsyncExitStack() as stack:
        registry = await stack.enter_async_context(
            open_tool_registry(ToolsSettings(), SmtpSettings(), CACHE_DIRECTORY)
        )
        responder = Responder(
            knowledge_base=knowledge_base,
            tool_registry=registry,
            model=ModelSettings(provider=server.provider),
            anthropic=AnthropicSettings(api_key=API_KEY, base_url=server.url),
            limits=LimitSettings(),
            voice=VoiceSettings(),
            gate=ModerationSettings(),
            verifier=VerifierSettings(),
            redis=None,
        )
        stack.push_async_callback(responder.close)
        await responder.preload_dependencies()
        for collection in collections:
            documents = knowledge_base.list_documents(collection)
            titles = {document.name: document.title for document in documents}
            await replay_collection(responder, server, span_exporter, collection, titles)


async def replay_collection(responder, server, span_exporter, collection, titles):
    cases = tomllib.loads((CASES_DIRECTORY / f"{collection}.toml").read_text("utf-8"))["cases"]
    requester = Requester(id="web:replay", chat="web:replay", collections=(collection,))
    counts = Counter(dict.fromkeys((WHOLE, WHOLE_AFTER_REVIEW, NOT_WHOLE), 0))
    for number, case in enumerate(cases, 1):
        span_exporter.clear()
        model = server.default_responder = ReplayedModel(case["answer"], titles)
        outcome = await responder.answer_request(
            Request(id=f"{collection}-{number}", asker=requester, question=case["question"])
        )
        if model.draft_count == 1 and is_answer_whole(case["answer"], outcome.reply):
            counts[WHOLE_AFTER_REVIEW if model.reviewed_sentence_count else WHOLE] += 1
            counts["sentences reviewed"] += model.reviewed_sentence_count
            counts["marked unsure"] += outcome.unsure
        else:
            counts[NOT_WHOLE] += 1
            cause = describe_failure(model, outcome, span_exporter.get_finished_spans())
            print(f"{collection} {number}: {case['question']}\n  {cause}", flush=True)
    print(f"{collection}: " + "; ".join(f"{name} {count}" for name, count in counts.items()))


def is_answer_whole(answer, reply):
    """`reply` starts with all of `answer`, ignoring citations and whitespace."""
    return _IGNORED_IN_COMPARISON.sub("", reply).startswith(_IGNORED_IN_COMPARISON.sub("", answer))


def describe_failure(model, outcome, spans):
    if model.missing_passage:
        return model.missing_passage
    if not model.draft_count:
        return f"decision {outcome.decision!r} before any model call: {outcome.reply}"
    for span in spans:
        if problems := span.attributes.get("deskcrew.text.problems"):
            result = "correction requested" if model.draft_count > 1 else "left out"
            return f"{result}: {problems}"
    return f"the reply differs (stop_cause={outcome.stop_cause}): {outcome.reply}"


if __name__ == "__main__":
    main()
