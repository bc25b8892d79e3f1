"""Rejects claims that cite a local tool's result but come from the model's own input to it."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal

from crew.pipeline.context import RequestContext
from crew.verifier.actions import has_action_claim
from crew.verifier.values import Value, convert_number_words, extract_values
from crew.verifier.verifier import SentenceVerdict

_LINK = re.compile(r"://|www\.|\.[a-z]{2,}/")
_DECIMAL_PLACES = re.compile(r"\.\d+[f%]")
_OPERATOR_TRANSLATION = str.maketrans("×÷−\n", "*/- ")
_CONVERSION_FACTORS = {0, 0.01, 0.5, 1, 2, 7, 12, 24, 52, 60, 100, 365, 1000, 1024, 3600}
_PASS_THROUGH_NODES = (
    ast.Assign,
    ast.Expr,
    ast.FormattedValue,
    ast.Tuple,
    ast.List,
    ast.Dict,
    ast.IfExp,
)


def extract_model_literals(arguments: dict[str, object]) -> str:
    """Return the literals that a local tool may echo, then a last line with its operands."""
    if "code" in arguments:
        code = str(arguments["code"])
        literals = " ; ".join(_extract_printable_constants(code))
    else:
        code = str(arguments.get("expression", "")).translate(_OPERATOR_TRANSLATION).strip()
        literals = " ; ".join(re.findall(r"[\d.]+", code))
    return f"{literals}\n{' ; '.join(_extract_operands(code))}"


def _extract_operands(code: str) -> Iterator[str]:
    """Yield each number that is added, or is a factor other than a unit conversion."""
    try:
        tree = ast.parse(code)
    except SyntaxError, ValueError, RecursionError:
        return
    exempt: set[float]
    for parent in ast.walk(tree):
        match parent:
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                operands, exempt = [parent.left, parent.right], {0, 1, 100}
            case ast.BinOp(op=ast.Mult()):
                operands, exempt = [parent.left, parent.right], _CONVERSION_FACTORS
            case ast.BinOp(op=ast.Div()):
                # A divisor is often a count of rows or people, which no source states.
                operands, exempt = [parent.left], _CONVERSION_FACTORS
            case ast.Call(func=ast.Name(id="sum" | "mean")):
                operands = [one for each in parent.args for one in getattr(each, "elts", [each])]
                exempt = {0}
            case _:
                continue
        for operand in operands:
            number = operand.value if isinstance(operand, ast.Constant) else None
            if isinstance(number, int | float) and number not in exempt:
                yield str(number)


def apply_tool_result_checks(
    context: RequestContext, sentences: Sequence[SentenceVerdict]
) -> tuple[SentenceVerdict, ...]:
    """Mark as unsupported each sentence that rests on the model's own input to a local tool."""
    return tuple(
        sentence.model_copy(update={"verdict": "unsupported", "problem": problem})
        if (problem := next(_find_problems(context, sentence), ""))
        else sentence
        for sentence in sentences
    )


def _find_problems(context: RequestContext, claim: SentenceVerdict) -> Iterator[str]:
    if context.local_tool_inputs.keys().isdisjoint(claim.cites):
        return
    if has_action_claim(claim.text) or _LINK.search(claim.text):
        yield "a computed result supports no action and no link"
    fabricated = _find_fabricated_figures(context)
    for figure in _extract_figures([claim.text]):
        if figure.readings & fabricated:
            yield f"{figure.text} was written into a tool, not computed by it from given figures"


def _find_fabricated_figures(context: RequestContext) -> set[str]:
    """Return the readings of figures that the model passed to a tool without a source."""
    source_texts = [context.question, *(turn.text for turn in context.history)]
    source_texts += (
        e.text for e in context.evidence.entries if e.number not in context.local_tool_inputs
    )
    known = _collect_supported_readings(source_texts)
    fabricated: set[str] = set()
    for number, tool_input in context.local_tool_inputs.items():
        literals, _, operands = tool_input.rpartition("\n")
        unsourced = {
            r
            for figure in _extract_figures([literals])
            if not figure.readings & known
            for r in figure.readings
        }
        entry = context.evidence.entries[number - 1]
        if entry.source == "calculate" and ";" in literals:
            unsourced -= _collect_supported_readings(
                [entry.text.rpartition("=")[2]]
            )  # As in 4 / 2 = 2.
        if not all(_is_sourced(operand, known) for operand in _extract_figures([operands])):
            unsourced |= _collect_supported_readings([entry.text]) - known
        computed = _collect_supported_readings([entry.text]) - unsourced
        known |= computed
        fabricated = (fabricated - computed) | unsourced
    return fabricated


def _is_sourced(operand: Value, known: set[str]) -> bool:
    """Whether `operand` is known, or is 1 plus or minus a known rate, as 1.08 is for 8%."""
    amounts = [
        Decimal(reading[1:])
        for reading in operand.readings
        if operand.kind == "number" and reading[0] == "#"
    ]
    rates = {f"#{abs(amount - 1).normalize():f}" for amount in amounts if 0 < amount < 2}
    return not known.isdisjoint(operand.readings | rates)


def _extract_figures(texts: Iterable[str]) -> list[Value]:
    return [
        value
        for text in texts
        for *_, value in extract_values(convert_number_words(text))
        if not value.is_figurative
    ]


def _collect_supported_readings(texts: Iterable[str]) -> set[str]:
    return {
        reading
        for figure in _extract_figures(texts)
        for reading in figure.readings | figure.implies
    }


def _extract_printable_constants(code: str) -> Iterator[str]:
    """Yield the constants in `code`, except indexes and operands of comparisons or arithmetic."""
    try:
        tree = ast.parse(code)
    except SyntaxError, ValueError, RecursionError:
        yield code
        return
    for parent in ast.walk(tree):
        is_printing = (
            isinstance(parent, ast.Call)
            and isinstance(parent.func, ast.Name)
            and parent.func.id in ("print", "str")
        )
        for node in ast.iter_child_nodes(parent):
            if not isinstance(node, ast.Constant) or isinstance(
                parent, ast.Subscript | ast.Compare
            ):
                continue
            if isinstance(node.value, str):
                yield _DECIMAL_PLACES.sub("", node.value)
            # Zero is excluded because it initializes accumulators.
            elif node.value and (is_printing or isinstance(parent, _PASS_THROUGH_NODES)):
                yield str(node.value)
