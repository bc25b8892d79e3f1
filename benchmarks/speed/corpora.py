"""The documents that are searched, and as many distinct questions about them as a part needs."""

import itertools
import json
import random
import re
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bot.sample import HANDBOOK_DIRECTORY
from tests.fakes.anthropic.extractive_model import is_crew_required

ROOT = Path(__file__).resolve().parents[2]
CACHE_DIRECTORY = ROOT / ".bench_cache"
PUBLIC_SETS_DIRECTORY = ROOT.parent / "shared" / "data" / "qa"
GENERATED_DOCUMENTS = 1000

_SENTENCE = re.compile(r"\b[A-Z][a-z]+(?: [A-Za-z][A-Za-z0-9-]*,?){6,}")
_OPENINGS = ("What does it mean that", "Is it true that", "Can you confirm that", "Why is it that")


@dataclass
class Corpus:
    name: str
    source: Path
    """Holds `docs/`, or is the directory of documents itself. It may hold `questions.jsonl`."""

    @property
    def cache_directory(self):
        """Holds the copy of the documents and each system's index between runs."""
        return CACHE_DIRECTORY / self.name

    @cached_property
    def documents_directory(self):
        """A copy, which a part may edit as long as it puts the file back."""
        copy, nested = self.cache_directory / "docs", self.source / "docs"
        if not copy.exists():
            draft = self.cache_directory / "copying"
            original = nested if nested.is_dir() else self.source
            shutil.copytree(original, draft, copy_function=shutil.copyfile, dirs_exist_ok=True)
            draft.chmod(0o755)
            draft.rename(copy)
        return copy

    @cached_property
    def text_paths(self):
        return sorted(
            path for path in self.documents_directory.rglob("*") if path.suffix in (".md", ".txt")
        )

    def generate_questions(self, seed=0):
        """Yield routine questions without end: the labelled ones, then generated ones."""
        rng = random.Random(seed)
        labelled = self._read_labelled_questions() if seed == 0 else []
        rng.shuffle(labelled)
        generated = (self._generate_question(rng) for _ in itertools.count())
        return (each for each in itertools.chain(labelled, generated) if not is_crew_required(each))

    def _read_labelled_questions(self):
        beside = self.source.parent if self.source == HANDBOOK_DIRECTORY else self.source
        listed = beside / "questions.jsonl"
        rows = map(json.loads, listed.read_text().splitlines() if listed.exists() else ())
        return [r["question"] for r in rows if r.get("answerable", True) and not r.get("history")]

    def _generate_question(self, rng):
        words = rng.choice(self._sentences).split()[: rng.randint(7, 16)]
        words[0] = words[0].lower()
        return f"{rng.choice(_OPENINGS)} {' '.join(words).rstrip(',')}?"

    @cached_property
    def _sentences(self):
        text_paths = (path.read_text(errors="replace") for path in self.text_paths)
        return sorted({sentence for text in text_paths for sentence in _SENTENCE.findall(text)})


def select_corpora(small=None, large=None):
    """Return the `small` and `large` corpora. Defaults: the public sets, else built-in ones."""
    if small or (PUBLIC_SETS_DIRECTORY / "mtrag-cloud").is_dir():
        small = Path(small or PUBLIC_SETS_DIRECTORY / "mtrag-cloud").resolve()
    if large or (PUBLIC_SETS_DIRECTORY / "aws-docs").is_dir():
        large = Path(large or PUBLIC_SETS_DIRECTORY / "aws-docs").resolve()
    return (
        Corpus(small.name, small) if small else get_handbook_corpus(),
        Corpus(large.name, large) if large else get_generated_corpus(),
    )


def get_handbook_corpus():
    return Corpus("handbook", HANDBOOK_DIRECTORY)


def get_generated_corpus():
    corpus = Corpus("generated", CACHE_DIRECTORY / "generated")
    if not (corpus.source / "docs").exists():
        write_documents(corpus.source / "writing", GENERATED_DOCUMENTS)
        (corpus.source / "writing").rename(corpus.source / "docs")
    return corpus


def write_documents(directory, count, seed=0):
    """Manuals of about 12 kB in made-up prose, whose words are as unevenly common as real ones."""
    rng = random.Random(seed)
    handbook_text = " ".join(path.read_text() for path in sorted(HANDBOOK_DIRECTORY.iterdir()))
    common = list(dict.fromkeys(re.findall(r"\b[a-z]{2,}\b", handbook_text)))
    rare = [first + second for first in common[:150] for second in common[150:350]]
    rng.shuffle(rare)
    words = common + rare
    ranks = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def generate_phrase(shortest, longest):
        length = rng.randint(shortest, longest)
        return " ".join(rng.choices(words, cum_weights=ranks, k=length)).capitalize()

    def generate_section():
        prose = " ".join(f"{generate_phrase(8, 20)}." for _ in range(rng.randint(6, 18)))
        return f"## {generate_phrase(2, 5)}\n\n{prose}"

    directory.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        text = "\n\n".join([f"# {generate_phrase(2, 5)}", *(generate_section() for _ in range(10))])
        (directory / f"manual-{seed}-{number:04}.md").write_text(text)
