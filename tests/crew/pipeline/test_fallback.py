"""Replies without a model: quotations, closest pages, and search in uploads."""

import pytest

from knowledge.documents import Block
from knowledge.sources.directory import DirectorySource
from tests.fakes.anthropic.server import build_plan_reply
from tests.support.model_scripts import build_cited_reply, build_upload

CODE = "\n".join(
    [
        "from ledger import Exporter",
        "def export_accounts(accounts):",
        *(f"    exporter.add_column('column_{index}', width={index})" for index in range(40)),
        "    return exporter.finish()",
    ]
)
STEPS = [
    f"{n}. Turn valve {n} by a quarter, and wait until its lamp is green." for n in range(1, 21)
]
MANUAL = {
    "export.md": f"# Ledger\n\n## Exporting\n\nTo export accounts, write:\n\n```\n{CODE}\n```",
    "boiler.md": "# Boiler\n\n## Draining\n\nTo drain the boiler:\n\n"
    + "\n".join([*STEPS[:9], "\n   Expect some noise here.\n", *STEPS[9:]]),
}
FILLER = [
    Block(text=f"Clause {n}. Notices under item {n} are sent in writing to the registered office.")
    for n in range(300)
]
CONTRACT = build_upload(
    "supply.docx",
    *FILLER[:200],
    Block(text="The warranty lasts 30 months from delivery."),
    *FILLER[200:],
)
PAYROLL = build_upload(
    "payroll.xlsx",
    Block(
        kind="table",
        table_header="Name | Team | Salary",
        text="\n".join(
            "Imogen Achebe | Design | 71,300"
            if n == 5000
            else f"Employee {n} | Sales | {n + 40000}"
            for n in range(9000)
        ),
    ),
)
INVOICE = build_upload(
    "invoice.pdf",
    Block(text="Harbour Supplies. Payment is due within 14 days."),
    Block(kind="table", table_header="Item | Amount", text="Chairs | 400\nVAT | 80\nTotal | 480"),
)


@pytest.fixture
async def ask_without_model(ask, open_responder):
    responder = await open_responder(key=None)
    return lambda question, **fields: ask(question, via=responder, **fields)


@pytest.fixture(scope="module")
def manual(knowledge_base, tmp_path_factory):
    directory = tmp_path_factory.mktemp("manual")
    for name, text in MANUAL.items():
        (directory / name).write_text(text)
    knowledge_base.index_collection("manual", [DirectorySource(directory)])
    return ("manual",)


async def test_quotes_whole_code_block(ask_without_model, manual):
    answer = await ask_without_model("How do I export accounts?", collections=manual)

    assert f"```\n{CODE}\n```\n[1]" in answer.reply
    assert CODE in answer.citations[0].text


async def test_quotes_whole_procedure(ask_without_model, manual):
    answer = await ask_without_model("How do I drain the boiler?", collections=manual)

    assert [answer.reply.count(f"> {step}") for step in STEPS] == [1] * len(STEPS)


@pytest.mark.parametrize("question", ["Is there a bonus for staff?", "Do you deliver to Norway?"])
async def test_declines_with_closest_pages_of_readable_collections(ask_without_model, question):
    outcome = await ask_without_model(question)

    statement, pages = outcome.reply.split("\n\n")
    assert (outcome.decision, statement) == ("no_answer", "I found no answer in the documents.")
    assert pages.count("\n- ") == pages.count(".md)") == 3
    assert "lockers" not in pages


async def test_answers_question_after_greeting(ask_without_model):
    answer = await ask_without_model("Morning! Hope you had a great weekend. When can I visit?")

    assert "10:00 to 20:00" in answer.reply


@pytest.mark.parametrize("is_earlier", [False, True])
@pytest.mark.parametrize(
    ("upload", "question", "expected"),
    [
        (CONTRACT, "How long is the warranty?", "30 months"),
        (PAYROLL, "What is Imogen's salary?", "Name | Team | Salary\n> Imogen Achebe | Design"),
        (INVOICE, "what's the VAT on this invoice?", "Item | Amount\n> Chairs | 400\n> VAT | 80"),
        (INVOICE, "When is payment due?", "14 days"),
    ],
    ids=range(4),
)
async def test_quotes_upload(ask_without_model, upload, question, expected, is_earlier):
    earlier_uploads = {upload.name} if is_earlier else set()

    answer = await ask_without_model(question, uploads=(upload,), earlier_uploads=earlier_uploads)

    assert expected in answer.reply
    assert answer.citations[0].source == upload.name


async def test_does_not_quote_unrelated_upload(ask_without_model):
    answer = await ask_without_model("What are the visiting hours?", uploads=(INVOICE,))

    assert {citation.kind for citation in answer.citations} == {"document"}


async def test_model_receives_matching_part_of_long_upload(ask, model):
    model.enqueue_replies(
        build_plan_reply("research", "reader"),
        build_cited_reply("The warranty lasts 30 months from delivery", "30 months"),
    )

    answer = await ask("What is the warranty?", uploads=(CONTRACT,))

    assert not answer.quoted
    assert "30 months" in answer.citations[0].text
