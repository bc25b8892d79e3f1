"""What a spreadsheet or CSV file stores about a table, beyond the text that it displays."""

import re

from pydantic import BaseModel

PLACEHOLDER = re.compile(
    r"[-–—−?.…/x]+|#[a-z/0]+[!?]?|n[./]? ?[acdv]\.?|k\. ?a\.?|t\.?b\.?[acd]\.?|nan|nil|null|none"
    r"|unknown|pending|missing|free|offen|unbekannt|inconnu|pendiente|未定|不明|待定",
    re.IGNORECASE,
)
"""Text that is typed in place of a missing number, and Excel's error values."""


class GridData(BaseModel, frozen=True):
    """Row indexes count from the header row, which is 0."""

    numbers: tuple[tuple[float | None, ...], ...] = ()
    """The unrounded value of each numeric cell, by row and column. Empty for a CSV file."""
    aggregate_rows: tuple[int, ...] = ()
    """The rows with a formula that aggregates other rows of its own column, such as SUM."""
    repeated_cells: tuple[tuple[int, int], ...] = ()
    """The row and column of each number that only repeats a merged cell above it."""
    delimiter: str = ""
    """The field delimiter of a CSV file, which is evidence of its locale."""
