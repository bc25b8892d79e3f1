"""The stock stack: slack-bolt, and a CrewAI crew of a researcher, a writer and a reviewer.

Arguments: the directory of documents, and a directory to keep its index in.

Two choices favour it. Its knowledge is searched before the crew starts, which saves the model call
in which an agent would word a query. And it gets far more threads than Python's default.
"""

import asyncio
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from crewai import LLM, Agent, Crew, Knowledge, Task
from crewai.knowledge.source.string_knowledge_source import StringKnowledgeSource
from crewai.rag.config.utils import set_rag_config
from crewai.rag.embeddings.providers.custom.embedding_callable import CustomEmbeddingFunction
from crewai.rag.qdrant.config import QdrantConfig
from fastembed import TextEmbedding

from benchmarks.peers import embedding
from benchmarks.peers.slack_bot import serve_slack_bot

THREADS = 256
AGENT_SPECS = [
    ("Researcher", "Find the facts that answer a question", "Find the facts in: {passages}"),
    ("Writer", "Write short, clear answers", "Write an answer from the research, with citations."),
    ("Reviewer", "Let no unsupported claim through", "Check the answer, and give its final text."),
]


class Embedder(CustomEmbeddingFunction):
    def __init__(self, **_):
        self._model = TextEmbedding(embedding.MODEL, cache_dir=embedding.CACHE_DIRECTORY, threads=1)

    def __call__(self, input):
        return list(self._model.embed(input, batch_size=1))


def load_knowledge(documents, cache_path):
    # Its default directory is one process's own, and would be embedded again at each start.
    set_rag_config(
        QdrantConfig(options={"path": str(cache_path / "knowledge")}, embedding_function=Embedder())
    )
    indexed = cache_path / "indexed"
    files = [path for path in sorted(documents.rglob("*")) if path.suffix in (".md", ".txt")]
    sources = [StringKnowledgeSource(content=path.read_text(errors="replace")) for path in files]
    embedder = {"provider": "custom", "config": {"embedding_callable": Embedder}}
    knowledge = Knowledge("documents", [each for each in sources if each.content], embedder)
    if not indexed.exists():
        knowledge.add_sources()
        indexed.touch()
    if not knowledge.query([sources[0].content[:200]]):
        raise RuntimeError("The knowledge store finds nothing")
    return knowledge


def build_crew(llm):
    """A crew keeps the state of its run, so each question needs its own."""
    tasks = [
        Task(
            description=f"{work}\nQuestion: {{question}}",
            expected_output="A few sentences.",
            agent=Agent(role=role, goal=goal, backstory="You work at a help desk.", llm=llm),
        )
        for role, goal, work in AGENT_SPECS
    ]
    return Crew(agents=[task.agent for task in tasks], tasks=tasks)


def main(documents, cache_path):
    embedding.register_model()
    knowledge = load_knowledge(documents, cache_path)
    llm, threads = LLM(model=f"anthropic/{os.environ['MODEL']}"), ThreadPoolExecutor(THREADS)

    def run_crew(question):
        passages = "\n".join(found["content"] for found in knowledge.query([question]))
        return build_crew(llm).kickoff({"question": question, "passages": passages}).raw

    serve_slack_bot(lambda question: asyncio.wrap_future(threads.submit(run_crew, question)))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
