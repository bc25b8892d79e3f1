"""A directory with a policy file and documents, driven through the real commands in-process."""

import os
from contextlib import closing
from unittest.mock import patch

from click.testing import CliRunner

from bot.cli.index import update_index
from bot.config.knowledge_base_factory import create_knowledge_base
from bot.config.settings import load_settings


class Workspace:
    def __init__(self, directory, store_kind, stack):
        self.directory, self.store_kind, self._stack = directory, store_kind, stack

    def write_files(self, *names):
        for name in names:
            path = self.directory / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"The harbour rule of {name} applies.")

    def delete_files(self, *names):
        for name in names:
            (self.directory / name).unlink()

    def write_policy(self, text="", **paths):
        tables = [f'[collections.{name}]\npath = "{path}"\n' for name, path in paths.items()]
        (self.directory / "deskcrew.toml").write_text(text + "\n" + "".join(tables))

    def run_index(self, *arguments):
        with patch.dict(os.environ):
            return CliRunner().invoke(update_index, arguments, catch_exceptions=False)

    def open_knowledge_base(self, **environment):
        """Return a knowledge base as a newly started process would create it."""
        with patch.dict(os.environ, environment):
            return self._stack.enter_context(closing(create_knowledge_base(load_settings())))

    def list_served(self, collection, knowledge_base=None):
        """Return the served names, after checking that all three ways of reading agree."""
        knowledge_base = knowledge_base or self.open_knowledge_base()
        served_names = {
            passage.source
            for passage in knowledge_base.search_passages("harbour", [collection]).passages
        }
        assert served_names == {
            state.name for state in knowledge_base.list_documents(collection) if state.passages
        }
        stored = knowledge_base._ensure_snapshot_reader().read_collection(
            collection, lambda each: each.list_stored_records()
        )
        assert served_names == {
            each.name for each in stored if knowledge_base.list_passages(collection, each.name)
        }
        return served_names
