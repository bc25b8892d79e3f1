"""The fake model in a process of its own, so that its work delays no one's event loop.

Each line of standard input sets the latency in seconds, and is answered with the totals as JSON.
"""

import json
import re
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager

from tests.fakes.anthropic.server import (
    API_KEY,
    FakeAnthropic,
    build_text_reply,
    generate_extractive_reply,
)

_QUESTION = re.compile(r"Question: (.*)")


class FakeModelProcess:
    def __init__(self, process):
        self._process = process
        self.pid = process.pid
        self.environment = {
            "ANTHROPIC_API_KEY": API_KEY,
            "ANTHROPIC_BASE_URL": process.stdout.readline().strip(),
        }
        self._latency = 0

    def set_latency(self, seconds):
        self._latency = seconds
        self.get_totals()

    def get_totals(self):
        """`calls`, `input_tokens` and `output_tokens` so far."""
        print(self._latency, file=self._process.stdin, flush=True)
        return Counter(json.loads(self._process.stdout.readline()))


@contextmanager
def run_model_process():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-m", __name__], text=True, **pipes) as process:
        yield FakeModelProcess(process)


def _generate_reply(sent):
    """Like Deskcrew, a baseline gets one sentence of its prompt: the closest to the question."""
    question = _QUESTION.search(sent.text)
    if sent.find_data_blocks() or not question:
        return generate_extractive_reply(sent)
    words = set(question[1].lower().split())
    sentences = re.split(r"(?<=[.!?])\s+|\n+", sent.text.replace(question[0], ""))
    best = max(sentences, key=lambda sentence: len(words & set(sentence.lower().split())))
    return build_text_reply(f"{best[:300]} [1]")


def _serve_model():
    with FakeAnthropic() as server:
        server.default_responder = _generate_reply
        print(server.url, flush=True)
        for line in sys.stdin:
            server.latency = float(line)
            print(json.dumps(server.counts), flush=True)


if __name__ == "__main__":
    _serve_model()
