"""Dependencies shared by all requests of one process."""

import asyncio
import contextvars
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

from crew.i18n.catalog import MessageCatalog
from crew.llm.prompts import PromptCatalog
from crew.masking import mask_reply
from crew.moderation.classifier import MODERATION_EMBEDDING_MODEL, InputClassifier
from crew.moderation.settings import ModerationSettings
from crew.outcomes import Evidence
from crew.settings import LimitSettings, ModelSettings, VoiceSettings
from crew.tools.registry import ToolRegistry
from crew.verifier.settings import VerifierSettings
from crew.verifier.verifier import Verifier
from knowledge.knowledge_base import KnowledgeBase

# Search, moderation and verification are CPU-bound, so more threads would not help.
THREAD_COUNT = 4


class CrewServices:
    def __init__(
        self,
        knowledge_base: KnowledgeBase,
        tool_registry: ToolRegistry,
        model: ModelSettings,
        limits: LimitSettings,
        voice: VoiceSettings,
        moderation: ModerationSettings,
        verifier: VerifierSettings,
    ) -> None:
        def embed_texts(texts: Sequence[str]) -> Any:
            return knowledge_base.get_embedder(MODERATION_EMBEDDING_MODEL).embed_texts(texts)

        self.knowledge_base = knowledge_base
        self.tool_registry = tool_registry
        self.model = model
        self.limits = limits
        self.classifier = InputClassifier(moderation, embed_texts)
        self.verifier = Verifier(verifier, embed_texts)
        self.prompts = PromptCatalog(voice, has_native_citations=model.is_claude)
        self.message_catalog = MessageCatalog(voice)
        self.mask_document = lru_cache(maxsize=2048)(lambda text: mask_reply(text, [text]))
        """Masks everything except contact details, which documents publish on purpose."""
        # Separate from the loop's default executor, which CrewAI's flows and DNS lookups use.
        self._executor = ThreadPoolExecutor(THREAD_COUNT, thread_name_prefix="answering")

    def preload_dependencies(self) -> None:
        """Run each check once to load its libraries and weights. Blocking."""
        question, fact = "When does the desk open?", "The desk opens at nine."
        self.classifier.classify_message(self.mask_document(question))
        self.verifier.verify_draft(
            question, f"{fact} [1]", [Evidence(number=1, source="", text=fact)]
        )

    async def run_in_thread[Result](
        self, function: Callable[..., Result], *arguments: Any
    ) -> Result:
        run = contextvars.copy_context().run
        return await asyncio.wrap_future(self._executor.submit(run, function, *arguments))

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)
