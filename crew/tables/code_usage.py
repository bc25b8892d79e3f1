"""Finds, from its syntax tree, which tables and columns the analyst's code may read."""

import ast
from collections.abc import Sequence
from decimal import Decimal

from crew.tables.extraction import Column, Table

_MIN_NAME_FRAGMENT_LENGTH = 3


class CodeUsage:
    def __init__(self, code: str) -> None:
        try:
            self._nodes = list(ast.walk(ast.parse(code)))
        except SyntaxError, ValueError, RecursionError:
            self._nodes = []  # The sandbox reports the error.
        constants = (node.value for node in self._nodes if isinstance(node, ast.Constant))
        self._strings = {value.casefold() for value in constants if isinstance(value, str)}

    @property
    def has_division(self) -> bool:
        return any(isinstance(node, ast.Div | ast.FloorDiv) for node in self._nodes)

    def find_listed_numbers(self) -> list[Decimal]:
        """Return the numeric literals in lists, which may have been copied from a table."""
        return [
            Decimal(repr(element.value))
            for node in self._nodes
            if isinstance(node, ast.List)
            for element in node.elts
            if isinstance(element, ast.Constant) and type(element.value) in (int, float)
        ]

    def find_tables(self, tables: Sequence[Table]) -> list[Table]:
        names = [node for node in self._nodes if isinstance(node, ast.Name)]
        reads_rows = {type(name.ctx) for name in names if name.id == "rows"} >= {ast.Load}
        if not any(name.id == "tables" for name in names):
            return list(tables[:1]) if reads_rows else []
        named = [table for table in tables if table.name.casefold() in self._strings]
        assigns_rows = any(name.id == "rows" and isinstance(name.ctx, ast.Store) for name in names)
        if named and reads_rows and not assigns_rows and named[0] is not tables[0]:
            named.insert(0, tables[0])
        return named or list(tables)

    def find_numeric_columns(self, table: Table) -> list[Column]:
        """Return the columns that the code names, or all if it selects them at run time."""
        columns = [column for column in table.columns if column.is_numeric]
        named = [column for column in columns if self._has_name(column.name.casefold())]
        return named or (columns if any(map(_is_dynamic_access, self._nodes)) else [])

    def _has_name(self, name: str) -> bool:
        return name in self._strings or any(
            len(text) >= _MIN_NAME_FRAGMENT_LENGTH and text in name for text in self._strings
        )


def _is_dynamic_access(node: ast.AST) -> bool:
    if isinstance(node, ast.Subscript):
        return not isinstance(node.slice, ast.Constant | ast.Slice | ast.UnaryOp)
    return isinstance(node, ast.Attribute) and node.attr in ("get", "items", "values")
