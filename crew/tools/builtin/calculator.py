"""Decimal arithmetic, bounded in length and magnitude."""

import ast
import decimal
import math
import operator
from decimal import Decimal

from pydantic import BaseModel, Field
from simpleeval import InvalidExpression, SimpleEval

from crew.tools.tool import Tool, ToolContext, ToolError

_PRECISION_DIGITS = 40
_DISPLAY_DIGITS = 15
_SYMBOL_TRANSLATION = str.maketrans(
    {"^": "**", "×": "*", "÷": "/", "−": "-", "\n": " ", ";": "?", "#": "?"}
)
# `%` is left out: read as a remainder, "200 + 15% - 3" would give a wrong answer, not an error.
_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS = {
    "abs": abs,
    "min": min,
    "max": max,
    "sum": lambda *numbers: sum(numbers, Decimal(0)),
    "mean": lambda *numbers: sum(numbers, Decimal(0)) / len(numbers),
    "round": lambda number, decimal_places=0: number.quantize(Decimal(1).scaleb(-decimal_places)),
    "floor": lambda number: number.to_integral_value(decimal.ROUND_FLOOR),
    "ceil": lambda number: number.to_integral_value(decimal.ROUND_CEILING),
    "sqrt": Decimal.sqrt,
    "exp": Decimal.exp,
    "ln": Decimal.ln,
    "log10": Decimal.log10,
}
_SYNTAX_HELP = f"Use numbers without separators, + - * / ** ( ), pi, e and {', '.join(_FUNCTIONS)}."


class Calculation(BaseModel, frozen=True, extra="forbid"):
    expression: str = Field(min_length=1, max_length=500, description=_SYNTAX_HELP)


def evaluate_expression(expression: str) -> str:
    source = expression.translate(_SYMBOL_TRANSLATION).strip()
    constants = {"pi": Decimal(repr(math.pi)), "e": Decimal(repr(math.e))}
    evaluator = SimpleEval(operators=_OPERATORS, functions=_FUNCTIONS, names=constants)
    evaluator.nodes = {
        node_type: evaluator.nodes[node_type]
        for node_type in (ast.BinOp, ast.UnaryOp, ast.Call, ast.Name)
    } | {ast.Constant: lambda node: +Decimal(ast.get_source_segment(source, node) or "")}
    try:
        with decimal.localcontext(
            prec=_PRECISION_DIGITS, Emax=300, Emin=-300, rounding=decimal.ROUND_HALF_UP
        ) as context:
            result = evaluator.eval(source, ast.parse(source, mode="eval").body)
            if not result.is_finite():
                raise decimal.InvalidOperation
            context.prec = min(_PRECISION_DIGITS, max(_DISPLAY_DIGITS, result.adjusted() + 5))
            rounded = (result + 0).normalize()
            return (
                f"{rounded:f}" if abs(rounded.adjusted()) < _PRECISION_DIGITS else f"{rounded:.14e}"
            )
    except ZeroDivisionError:
        raise ToolError("That divides by zero.") from None
    except decimal.Overflow:
        raise ToolError("The result is too large.") from None
    except ArithmeticError:
        raise ToolError(f"That has no value as a real number. {_SYNTAX_HELP}") from None
    except InvalidExpression, SyntaxError, TypeError, ValueError, AttributeError, RecursionError:
        raise ToolError(f"That cannot be calculated. {_SYNTAX_HELP}") from None


async def _run_calculation(calculation: Calculation, _: ToolContext) -> str:
    return f"{calculation.expression} = {evaluate_expression(calculation.expression)}"


CALCULATOR_TOOL = Tool(
    name="calculate",
    description="Work out an arithmetic expression exactly.",
    arguments=Calculation,
    run=_run_calculation,
    read_only=True,
)
