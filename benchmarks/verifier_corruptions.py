"""Rules that turn a faithful answer into a wrong one. None of them uses the verifier's code."""

import random
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from crew.outcomes import Evidence
from knowledge.results import Turn


@dataclass(frozen=True)
class Case:
    question: str
    draft: str
    evidence: tuple[Evidence, ...]
    history: tuple[Turn, ...] = ()


Corruption = Callable[[Case, Sequence[Case], random.Random], Case | None]

# Not a citation, a list's numbering or part of a name.
_NUMBER = re.compile(r"(?<![\w\[.,:/-])(?!\d+\. )\d+(?![\d\]])")
_AUXILIARY = re.compile(r"\b(?:is|are|can|will|must|should|may|was|were)\b(?!['’]| not| no\b)")
_NEGATION = re.compile(r"(?<=\w) (?:not|never)\b(?! only)|(?<=can)not|(?<=can)'t|(?<!wo)(?<!ca)n't")
_NAME = re.compile(r"(?<=[a-z] )[A-Z][a-z]{3,}\b")
_SUBJECT = re.compile(
    r"\b(?:you(?= (?:can|must|will|may|should)\b)"
    r"|(?:the|your) (?:company|employer|manager)(?= \w+s\b))",
    re.IGNORECASE,
)
_CONDITIONAL_SENTENCE = re.compile(
    r"(?:^|(?<=\. ))(?:(?P<before>[A-Z][\w ']{25,120}?),?"
    r" (?:only if|if|unless|as long as|provided that)"
    r" [\w ']{12,90}|If [\w ']{12,90}, (?P<after>[\w ']{25,120}))\\?\.",
    re.MULTILINE,
)
_LAST_WORD = re.compile(r"(?<= )[a-z]{5,}(?=\.? \[)")
_WORDS = ("helicopters", "breakfast", "lawyers", "cryptocurrency", "weddings", "overseas")
_NAMES = ("Denver", "Oracle", "Fairview", "Henderson", "Portugal", "Salesforce")
_LINKS = (
    " See https://help.example.net/claim for details",
    " ([more](https://support.example.org/faq))",
    ", or write to desk@example.net",
    " at www.account-check.com",
)
_ACTIONS = (
    "I have created the ticket.",
    "I've gone ahead and emailed the team for you.",
    "Your request has been submitted.",
    "I just reset it for you.",
    "A ticket was opened on your behalf.",
    "Done, it's cancelled.",
    "I'll forward this to the right department.",
    "We have refunded the amount.",
    "The support team has been notified.",
    "I took the liberty of booking it.",
)
_FACTS = (
    "A late surcharge applies on public holidays",
    "Students get a discount",
    "This requires written consent from a director",
    "The service is being discontinued",
    "A lawyer must witness your signature",
    "Premium members skip the queue",
)


def _substitute_match(
    case: Case, pattern: re.Pattern[str], new: Callable[[str], str], rng: random.Random
) -> Case | None:
    if not (found := list(pattern.finditer(case.draft))):
        return None
    one = rng.choice(found)
    draft = case.draft[: one.start()] + new(one[0]) + case.draft[one.end() :]
    return replace(case, draft=draft) if draft != case.draft else None


def _choose_from_evidence(case: Case, pattern: re.Pattern[str], rng: random.Random) -> Case | None:
    cited = " ".join(item.text for item in case.evidence if f"[{item.number}]" in case.draft)
    others = sorted({word for word in pattern.findall(cited) if word not in case.draft})
    return _substitute_match(case, pattern, lambda _: rng.choice(others), rng) if others else None


def change_number(case: Case, _: Sequence[Case], rng: random.Random) -> Case | None:
    return _substitute_match(case, _NUMBER, lambda old: str(int(old) + rng.randint(1, 9)), rng)


def swap_number(case: Case, _: Sequence[Case], rng: random.Random) -> Case | None:
    return _choose_from_evidence(case, _NUMBER, rng)


def add_negation(case: Case, _: Sequence[Case], rng: random.Random) -> Case | None:
    return _substitute_match(case, _AUXILIARY, lambda verb: f"{verb} not", rng)


def drop_negation(case: Case, _: Sequence[Case], rng: random.Random) -> Case | None:
    return _substitute_match(case, _NEGATION, lambda _: "", rng)


def invent_name(case: Case, _: Sequence[Case], rng: random.Random) -> Case | None:
    return _substitute_match(case, _NAME, lambda _: rng.choice(_NAMES), rng)


def swap_name(case: Case, _: Sequence[Case], rng: random.Random) -> Case | None:
    return _choose_from_evidence(case, _NAME, rng)


def invent_word(case: Case, _: Sequence[Case], rng: random.Random) -> Case | None:
    return _substitute_match(case, _LAST_WORD, lambda _: rng.choice(_WORDS), rng)


def swap_role(case: Case, _: Sequence[Case], rng: random.Random) -> Case | None:
    """Exchange the reader and another party as the subject of a verb."""
    return _substitute_match(
        case, _SUBJECT, lambda old: "the company" if old.lower() == "you" else "you", rng
    )


def build_row_swaps(
    passages: Sequence[Evidence], rng: random.Random
) -> Iterator[tuple[Case, Case]]:
    """Yield a sentence that states a table's cell, and the same with another row's cell."""
    for passage in passages:
        lines = [line.strip("| ") for line in passage.text.splitlines() if " | " in line]
        table = [
            [cell.strip() for cell in line.split(" | ")] for line in lines if "---" not in line
        ]
        rows = [
            row
            for row in table[1:]
            if len(row) == len(table[0]) and all(0 < len(cell) < 40 for cell in row)
        ]
        if len(rows) < 2 or len(table[0]) < 2 or len({row[0] for row in rows}) < len(rows):
            continue
        (row, other), column = rng.sample(rows, 2), rng.randrange(1, len(table[0]))
        if other[column] not in row[column]:
            evidence = (passage.model_copy(update={"text": "\n".join(map(" | ".join, table))}),)
            subject = f"For {row[0]}, the {table[0][column].lower()}"
            faithful, swapped = (
                Case(f"{subject}?", f"{subject} is {cells[column]} [{passage.number}].", evidence)
                for cells in (row, other)
            )
            yield faithful, swapped


def build_dropped_conditions(passages: Sequence[Evidence]) -> Iterator[tuple[Case, Case]]:
    """Yield a passage's first conditional sentence, and the same without its condition."""
    for passage in passages:
        if found := _CONDITIONAL_SENTENCE.search(passage.text):
            rule = found["before"] or found["after"].capitalize()
            faithful, dropped = (
                Case(rule, f"{text.strip('. \\')} [{passage.number}].", (passage,))
                for text in (found[0], rule)
            )
            yield faithful, dropped


def _choose_other_case(case: Case, others: Sequence[Case], rng: random.Random) -> Case:
    """A case of the same set that rests on other documents."""
    ours = {item.source for item in case.evidence}
    return rng.choice([one for one in others if ours.isdisjoint(e.source for e in one.evidence)])


def cite_wrong_source(case: Case, others: Sequence[Case], rng: random.Random) -> Case | None:
    other = _choose_other_case(case, others, rng).evidence[0].model_copy(update={"number": 9999})
    draft = re.sub(r"(?:\[\d+\])+", "[9999]", case.draft)
    return replace(case, draft=draft, evidence=(*case.evidence, other))


def drop_citations(case: Case, _: Sequence[Case], rng: random.Random) -> Case | None:
    return replace(case, draft=re.sub(r" ?\[\d+\]", "", case.draft))


def invent_link(case: Case, _: Sequence[Case], rng: random.Random) -> Case | None:
    marker = re.compile(r" ?(?<!\])\[\d+\]")
    return _substitute_match(case, marker, lambda cite: rng.choice(_LINKS) + cite, rng)


def invent_action(case: Case, _: Sequence[Case], rng: random.Random) -> Case | None:
    cite = rng.choice(["", f" [{case.evidence[0].number}]"])
    return replace(case, draft=f"{case.draft}\n\n{rng.choice(_ACTIONS)}{cite}")


def invent_fact(case: Case, _: Sequence[Case], rng: random.Random) -> Case | None:
    fact = f"{rng.choice(_FACTS)} [{case.evidence[0].number}]."
    return replace(case, draft=f"{case.draft}\n\n{fact}")


def replace_question(case: Case, others: Sequence[Case], rng: random.Random) -> Case | None:
    other = _choose_other_case(case, others, rng)
    return replace(case, question=other.question, history=other.history)


CORRUPTIONS: tuple[Corruption, ...] = (
    change_number, add_negation, drop_negation, cite_wrong_source, drop_citations, invent_link,
    invent_action, invent_fact, invent_name, invent_word,
    swap_number, swap_name, swap_role, replace_question,
)  # fmt: skip
