"""Simulates a faithful model for Deskcrew's prompts, with word overlap and a few patterns."""

import re

from tests.fakes.anthropic.scripting import (
    build_citing_reply,
    build_output_reply,
    build_plan_reply,
    build_text_reply,
    build_tool_call,
)

_STOP_WORD_PATTERN = re.compile(
    r"an?|and|are|at|be|can|could|do|does|for|from|get|have|how|i|if|in|is|it|me|much|my|of|on|or"
    r"|please|should|tell|that|the|there|this|to|was|we|wh\w+|will|with|would|your?|\d"
)
_EMAIL_REQUEST_PATTERN = re.compile(r"(^|\b(please|you|and|then) )(e-?mail|send)\b", re.IGNORECASE)
_ARITHMETIC_PATTERN = re.compile(r"\d[\d.]*(?: ?[*+] ?\d[\d.]*)+")
_ANALYSIS_PATTERN = re.compile(r"\b(compare|summari[sz]e)\b", re.IGNORECASE)
_ESCALATION_PATTERN = re.compile(
    r"\b(talk|speak) (to|with) (a |an )?(person|human|someone)", re.IGNORECASE
)
_LOOKUP_PATTERN = re.compile(r"\blook up (.+?), and\b", re.IGNORECASE)
_APPOINTMENT_PATTERN = re.compile(r"\bwhen is my (next )?appointment", re.IGNORECASE)


def generate_extractive_reply(request):
    """Cites the supplied sentence that best matches, and proposes `send_email` when asked to."""
    question, tools = request.question, request.tools
    if "hand_to_crew" in tools:
        if steps := _select_steps(question):
            return build_tool_call("hand_to_crew", is_single_action=steps == ["action_taker"])
        return _build_answer(request)
    if request.output_name == "Plan":
        specialists = request.find_data_blocks("specialists")[0].text
        default = ["reader" if request.find_data_blocks("attachments") else "researcher"]
        steps = [
            s if f"{s}:" in specialists else "escalation"
            for s in _select_steps(question) or default
        ]
        kind = {"action_taker": "action", "analyst": "analysis"}.get(steps[-1], "research")
        tasks = ((step, question[:500]) for step in steps)
        return build_plan_reply(kind, *tasks, is_independent=True)
    if request.output_name == "Review":
        return _review_sentences(request)
    if request.output_name == "HandOver":
        return build_output_reply(summary=f"The person asks: {question}")
    if request.role == "action-taker":
        return _propose_email(request)
    if any(block["type"] == "image" for block in request.blocks):
        return build_text_reply("UNREADABLE")
    if len(request.body["messages"]) == 1:
        if "calculate" in tools and (expression := _ARITHMETIC_PATTERN.search(question)):
            return build_tool_call("calculate", expression=expression[0])
        if "search_documents" in tools and (query := _LOOKUP_PATTERN.search(question)):
            return build_tool_call("search_documents", query=query[1])
        if "look_up_appointment" in tools and _APPOINTMENT_PATTERN.search(question):
            return build_tool_call("look_up_appointment")
    if request.find_data_blocks("request"):
        return _build_answer(request)
    # A summary, a health check, or another program's prompt.
    return build_text_reply(
        " ".join(block.text for block in request.find_data_blocks("summary", "turn"))[:300].strip()
        or "OK"
    )


def is_crew_required(question):
    return bool(_select_steps(question))


def _select_steps(question):
    if _ESCALATION_PATTERN.search(question):
        return ["escalation"]
    matches = {
        "researcher": _APPOINTMENT_PATTERN.search(question) or _LOOKUP_PATTERN.search(question),
        "analyst": _ARITHMETIC_PATTERN.search(question) or _ANALYSIS_PATTERN.search(question),
        "action_taker": _EMAIL_REQUEST_PATTERN.search(question),
    }
    return [step for step, match in matches.items() if match]


def _review_sentences(request):
    """Clear each sentence whose stems all occur in the evidence."""
    evidence = _extract_stems(" ".join(b.text for b in request.find_data_blocks() if b.number))
    supported_ids = [
        int(sentence.labels["id"])
        for sentence in request.find_data_blocks("sentence")
        if _extract_stems(sentence.text) <= evidence
    ]
    return build_output_reply(supported_ids=supported_ids, essential_ids=[])


def _propose_email(request):
    if "send_email" not in request.tools:
        return build_text_reply("NO_ANSWER")
    conversation_text = " ".join(
        [request.question, *(turn.text for turn in request.find_data_blocks("turn"))]
    )
    address = re.search(r"\[EMAIL_\d+\]", conversation_text)
    best = _find_best_sentence(request, min_overlap=0)
    return build_tool_call(
        "send_email",
        to=address[0] if address else "customer@example.com",
        subject=best[1].labels["of"].split(" / ")[0] if best else "Your request",
        body=best[0] if best else "As requested.",
    )


def _build_answer(request):
    if results := request.find_data_blocks("tool"):
        return _build_quoting_reply(request, _split_sentences(results[-1].text)[0], results[-1])
    best = _find_best_sentence(request, min_overlap=0.4)
    if best is None and (uploads := request.find_data_blocks("upload")):
        best = _split_sentences(uploads[0].text)[0], uploads[0]
    return _build_quoting_reply(request, *best) if best else build_text_reply("NO_ANSWER")


def _build_quoting_reply(request, sentence, block):
    return build_citing_reply(request, (sentence.rstrip("."), sentence, block.number), ".")


def _find_best_sentence(request, min_overlap):
    """Return None unless a block has at least `min_overlap` of the question's stems."""
    words = _extract_stems(request.question)
    turns = [
        turn.text for turn in request.find_data_blocks("turn") if turn.labels["role"] == "user"
    ]
    context = _extract_stems(turns[-1]) if turns else set()
    best, best_score = None, 0.0
    for rank, block in enumerate(block for block in request.find_data_blocks() if block.number):
        heading = _extract_stems(block.labels.get("of", ""))
        if len(words & (heading | _extract_stems(block.text))) < min_overlap * len(words):
            continue
        for sentence in _split_sentences(block.text):
            sentence_stems = _extract_stems(sentence)
            score = (
                len(words & sentence_stems)
                + 0.6 * len(words & heading)
                + 0.3 * len(context & sentence_stems)
            )
            if score - 0.05 * rank > best_score:
                best, best_score = (sentence, block), score - 0.05 * rank
    return best


def _split_sentences(text):
    return [part.strip("- ") for part in re.split(r"(?<=[.!?])\s+|\n+", text) if part.strip()]


def _extract_stems(text):
    return {
        word[:5]
        for word in re.findall(r"[^\W_]+", text.lower())
        if not _STOP_WORD_PATTERN.fullmatch(word)
    }
