"""The leanest peer: slack-bolt, Haystack's hybrid search and one model call.

Arguments: the directory of documents, and a directory to keep its index in.
"""

import asyncio
import os
import sys
from pathlib import Path

from haystack.components.builders import ChatPromptBuilder
from haystack.dataclasses import ChatMessage
from haystack_integrations.components.generators.anthropic import AnthropicChatGenerator

from benchmarks.peers import embedding, haystack_search
from benchmarks.peers.slack_bot import serve_slack_bot

PROMPT = """Answer from these passages, and cite them by number.
{% for passage in documents %}
[{{ loop.index }}] {{ passage.content }}
{% endfor %}
Question: {{ question }}"""


def main(documents, cache_path):
    embedding.register_model()
    store = haystack_search.load_store(documents, cache_path / "store.json")
    pipeline = haystack_search.build_hybrid_pipeline(store)
    prompt = ChatPromptBuilder([ChatMessage.from_user(PROMPT)], required_variables="*")
    pipeline.add_component("prompt", prompt)
    pipeline.add_component("model", AnthropicChatGenerator(model=os.environ["MODEL"]))
    pipeline.connect("joiner", "prompt.documents")
    pipeline.connect("prompt", "model")
    pipeline.warm_up()

    async def answer_question(question):
        inputs = haystack_search.build_inputs(question) | {"prompt": {"question": question}}
        return (await asyncio.to_thread(pipeline.run, inputs))["model"]["replies"][0].text

    serve_slack_bot(answer_question)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
