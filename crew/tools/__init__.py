"""The tools that the crew calls, or proposes for approval."""
