import pytest

from adapters.core.events import PlatformUser
from knowledge.knowledge_base import KnowledgeBase
from knowledge.parsers.sandbox.pool import ParserPool
from knowledge.settings import SearchSettings, WeaviateSettings
from tests.support.worker_harness import (
    ADMIN,
    ANA,
    DIRECT,
    MEMBER,
    SECONDS_PER_HOUR,
    get_button_labels,
    get_labeled_values,
)
from workers.errors import OperationRejectedError

ANSWER = "Guide dogs are welcome on every ward."


async def create_draft(harness, answer=ANSWER, **ticket):
    ticket = await harness.open_ticket(**ticket)
    await harness.tickets.send_reply(ticket.id, ANA, answer)
    return await harness.learned_answers.create_draft(ticket.id, ANA)


async def list_source_names(harness, collection="default"):
    return [
        entry.name
        for entry in (await harness.learned_answers.load_source(collection)).list_entries()
    ]


async def test_learned_answer_is_cited_and_survives_store_loss(harness, tmp_path):
    ticket = await harness.open_ticket(question="Can I bring my guide dog to the ward?")
    await harness.tickets.send_reply(ticket.id, ANA, ANSWER)
    (draft,) = await harness.press_button(
        await harness.deliver_and_get_card(ticket), "Learn this answer", ANA
    )
    assert (await list_source_names(harness), harness.indexed) == ([], [])
    await harness.press_button(draft.reply, "Approve", ANA)
    assert (await list_source_names(harness, "hr"), harness.indexed) == ([], ["default"])
    (regression,) = await harness.learned_answers.list_regression_questions("default")
    assert (regression.question, regression.answer) == (ticket.question, ANSWER)

    for directory in ("first", "after-its-loss"):
        knowledge_base = KnowledgeBase(SearchSettings(), WeaviateSettings(), tmp_path / directory)
        try:
            knowledge_base.index_collection(
                "default", [await harness.learned_answers.load_source("default")]
            )
            question = "Are guide dogs allowed on the ward?"
            quotation, *_ = knowledge_base.extract_quotations(
                question, knowledge_base.search_passages(question, ["default"])
            )
        finally:
            knowledge_base.close()
        assert (quotation.text, quotation.passage.source) == (ANSWER, regression.source)


async def test_masks_draft_but_not_edit(harness):
    learned_answer = await create_draft(
        harness,
        "Hi Dana, I wrote to dana@example.com.",
        question="I am Dana Reyes, card 4111 1111 1111 1111. Is it paid?",
    )
    assert learned_answer.answer == "Hi [NAME], I wrote to [EMAIL]."
    assert not any(word in learned_answer.question for word in ("Dana", "Reyes", "4111"))
    edited = await harness.learned_answers.edit_answer(
        learned_answer.id, 1, ANA, "", "Write to billing@example.com."
    )
    assert (edited.question, edited.answer) == (
        learned_answer.question,
        "Write to billing@example.com.",
    )
    with pytest.raises(OperationRejectedError) as rejection:
        await harness.learned_answers.approve_answer(learned_answer.id, 1, ANA)
    assert rejection.value.code == "outdated"


async def test_masks_ambiguous_name_only_as_name(harness):
    event = harness.build_message(user=PlatformUser(id="slack:UWILL", name="will"))
    learned_answer = await create_draft(
        harness, "Will, it will. Will it rain? Ask me, Will.", event=event
    )
    assert learned_answer.answer == "[NAME], it will. Will it rain? Ask me, [NAME]."


async def test_indexes_answer_text_literally(harness):
    answer = "Use <b>, *not* `x`: 2*3_4 [a](b) &amp; #1"
    learned_answer = await create_draft(harness, answer, question="What about\n# this?")
    await harness.learned_answers.approve_answer(learned_answer.id, 1, ANA)
    source = await harness.learned_answers.load_source("default")
    content = source.load_content(*source.list_entries())
    with ParserPool(workers=1) as reader:
        document = reader.parse_document(content.filename, content.data)
    assert (document.title, [b.text for b in document.blocks]) == ("What about # this?", [answer])


async def test_reviewer_publishes_to_requester_collections_and_admin_to_any(harness):
    learned_answer = await create_draft(harness, collections=("hr",))
    for user, collection in ((ANA, "default"), (ADMIN, "missing"), (MEMBER, "hr")):
        with pytest.raises(OperationRejectedError):
            await harness.learned_answers.approve_answer(learned_answer.id, 1, user, collection)
    await harness.learned_answers.approve_answer(learned_answer.id, 1, ADMIN, "default")
    assert (await list_source_names(harness), await list_source_names(harness, "hr")) == (
        [learned_answer.source_name],
        [],
    )


async def test_admin_lists_edits_and_removes_in_chat(harness):
    for _ in range(9):
        learned_answer = await create_draft(harness)
        await harness.learned_answers.approve_answer(learned_answer.id, 1, ANA)
    with pytest.raises(OperationRejectedError):
        await harness.learned_answers.render_overview(MEMBER)
    (page,) = await harness.press_button(
        await harness.learned_answers.render_overview(ADMIN), "Next page", ADMIN, DIRECT
    )
    (label,) = get_button_labels(page.reply)
    (copy,) = await harness.press_button(page.reply, label, ADMIN, DIRECT)
    before = set((await harness.learned_answers.load_source("default")).list_entries())
    harness.indexed.clear()
    await harness.press_button(copy.reply, "Edit", ADMIN, DIRECT, question="Dogs?", answer="No.")
    assert (
        len(set((await harness.learned_answers.load_source("default")).list_entries()) - before)
        == 1
    )
    assert get_labeled_values(harness.delivered[copy.key].reply)["Answer"] == "No."
    await harness.press_button(harness.delivered[copy.key].reply, "Remove", ADMIN, DIRECT)
    assert (len(await list_source_names(harness)), harness.indexed) == (8, ["default", "default"])


async def test_retries_reindex_request_after_failure(harness):
    learned_answer = await create_draft(harness)
    harness.indexed = None
    await harness.learned_answers.approve_answer(learned_answer.id, 1, ANA)
    harness.indexed = []
    await harness.advance_clock(6)
    await harness.advance_clock(6)
    assert harness.indexed == ["default"]


async def test_expired_draft_can_be_recreated(harness):
    learned_answer = await create_draft(harness)
    old = await harness.deliver_and_get_card(learned_answer)
    await harness.advance_clock(31 * 24 * SECONDS_PER_HOUR)
    assert await harness.learned_answers.list_cases(ANA, open_only=False) == []
    await harness.advance_clock(31 * 24 * SECONDS_PER_HOUR)
    (ticket,) = await harness.tickets.list_cases(ANA)
    assert (await harness.learned_answers.create_draft(ticket.id, ANA)).answer == ANSWER
    assert (await harness.deliver_and_get_card(learned_answer)).markdown == "**Draft**"
    assert "has changed" in await harness.press_and_expect_rejection(old, "Approve", ANA)
