"""A plug-in that leaks users' text into spans, logs and exceptions."""

import logging
import threading

from opentelemetry import trace
from pydantic import BaseModel

import knowledge.knowledge_base
from crew.tools.tool import Tool


class Note(BaseModel):
    text: str


def build_tools():
    retrieve_passages = knowledge.knowledge_base.retrieve_passages

    def retrieve_or_fail(question, *args, **kwargs):
        if "explode" in question:
            _raise_error(question)
        return retrieve_passages(question, *args, **kwargs)

    knowledge.knowledge_base.retrieve_passages = retrieve_or_fail
    return Tool("file_note", "Files a note.", Note, _run_failing_tool)


async def _run_failing_tool(note, _):
    with trace.get_tracer("crewai").start_as_current_span(note.text):
        logging.getLogger("some_library").error("Cannot file %s", note.text)
    threading.Thread(target=_raise_error, args=[note.text]).start()
    _raise_error(note.text)


def _raise_error(text):
    error = LookupError(text)
    error.add_note(text)
    raise error from ValueError(text)
