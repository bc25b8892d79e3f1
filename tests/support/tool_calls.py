"""Opens a tool registry, and defines the requester that tests call it as."""

from crew.request import Requester
from crew.tools.factory import open_tool_registry
from crew.tools.settings import SmtpSettings, ToolsSettings
from crew.tools.tool import ToolContext

REQUESTER = Requester(
    id="slack:U1", name="Asker", chat="slack:D1", private=True, collections=("default",)
)
CONTEXT = ToolContext(REQUESTER, "key-1")


def open_test_registry(data_directory, *, smtp=None, sample=False, **tables):
    return open_tool_registry(
        ToolsSettings(**tables), SmtpSettings(**smtp or {}), data_directory, sample=sample
    )


def build_requester(**changes):
    return REQUESTER.model_copy(update=changes)
