"""Loads the Python tools listed in `[tools] python`."""

from importlib.metadata import entry_points
from pkgutil import resolve_name

from crew.errors import CrewSetupError
from crew.tools.tool import Tool

ENTRY_POINT_GROUP = "deskcrew.tools"


def load_python_tools(reference: str) -> list[Tool]:
    """Load `reference`: a `Tool`, a list of them, or a function that returns either."""
    subject = f"{reference!r} in [tools] python"
    installed = entry_points(group=ENTRY_POINT_GROUP)
    if ":" not in reference and reference not in installed.names:
        raise CrewSetupError(
            f"{subject} matches no entry point in {ENTRY_POINT_GROUP}. "
            "Install its package, or write module:attribute."
        )
    try:
        loaded = resolve_name(reference) if ":" in reference else installed[reference].load()
        loaded = loaded() if callable(loaded) else loaded
    except Exception as error:
        raise CrewSetupError(f"{subject} cannot be loaded: {error!r}") from error
    tools = list(loaded) if isinstance(loaded, list | tuple) else [loaded]
    if not all(isinstance(tool, Tool) for tool in tools):
        raise CrewSetupError(
            f"{subject} should be a Tool, a list of them, or a function for either."
        )
    return tools
