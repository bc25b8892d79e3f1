"""Markdown rendering for the reference pages."""

from collections.abc import Iterable, Sequence


def render_page(title: str, blocks: Iterable[str]) -> str:
    notice = "<!-- Generated from the code by `make docs`. Change the code, not this page. -->"
    return "\n\n".join([f"# {title}", notice, *filter(None, blocks)]) + "\n"


def render_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a Markdown table, or an empty string if `rows` is empty."""
    lines = [_render_row(row) for row in rows]
    return "\n".join([_render_row(headers), "|" + "---|" * len(headers), *lines]) if lines else ""


def render_inline_code(text: str) -> str:
    return f"`` {text} ``" if "`" in text else f"`{text}`"


def _render_row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"
