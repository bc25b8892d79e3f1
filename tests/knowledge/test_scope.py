"""A document is served only through the collection that the current settings give it."""

import json
from contextlib import closing
from uuid import uuid4

import boto3
import pytest

from bot.config.settings import get_default_directory_file, load_settings
from bot.errors import SetupError
from bot.evaluation.runner import evaluate_suite
from bot.evaluation.suite import load_suite
from bot.runtime.local_indexing import index_empty_collections
from knowledge.indexing import executor, plan
from knowledge.knowledge_base import KnowledgeBase
from knowledge.sources.directory import DirectorySource
from knowledge.sources.scope import Scope
from knowledge.sources.settings import CollectionSettings
from tests.knowledge.sources.test_s3 import endpoint as endpoint
from tests.knowledge.sources.website.test_crawler import render_links, serve_website


def index_without_scope(collection, directory):
    """Index all of `directory` without a scope and with an older pipeline version."""
    settings = load_settings()
    knowledge_base = KnowledgeBase(
        settings.policy.search, settings.weaviate, settings.core.data_dir
    )
    with closing(knowledge_base), pytest.MonkeyPatch.context() as patch:
        for module in (plan, executor):
            patch.setattr(module, "PIPELINE_VERSION", 2)
        knowledge_base.index_collection(collection, [DirectorySource(directory)])


def test_file_belongs_to_most_specific_collection(workspace):
    workspace.write_files("docs/a.md", "docs/crew-list/b.md", "docs/crew/c.md", "docs/crew/x/d.md")
    root = workspace.directory
    (root / "docs/shortcut.md").symlink_to("crew/c.md")
    (root / "docs/alias").symlink_to("crew")
    (root / "board").symlink_to("docs/crew/x")
    workspace.write_policy(default="docs", crew="docs/crew", board="board")
    assert "default: 2 added" in workspace.run_index().output
    assert workspace.list_served("default") == {"a.md", "crew-list/b.md"}
    assert workspace.list_served("crew") == {"c.md"}
    assert workspace.list_served("board") == {"d.md"}


def test_old_index_keeps_serving_except_nested_files(workspace):
    workspace.write_files("docs/a.md", "docs/crew/b.md", "docs/crew/c.md", "docs/crew/d.md")
    (workspace.directory / "docs/shortcut.md").symlink_to("crew/b.md")
    workspace.write_policy(default="docs", crew="docs/crew")
    index_without_scope("default", "docs")
    assert workspace.list_served("default") == {"a.md"}
    result = workspace.run_index()
    assert result.exit_code == 0
    assert "default: 0 added, 1 changed, 4 removed" in result.output


@pytest.mark.parametrize("workspace", ["lance"], indirect=True)
async def test_evaluation_excludes_nested_collections(workspace):
    workspace.write_files("docs/a.md", "docs/crew/b.md")
    workspace.write_policy(default="docs", crew="docs/crew")
    question = {"id": "1", "question": "Which harbour rule applies?", "sources": ["a.md"]}
    (workspace.directory / "questions.jsonl").write_text(json.dumps(question))
    settings = load_settings()
    suite = await load_suite(settings, workspace.directory, None, learned=False)
    [result] = (await evaluate_suite(settings, suite, {}, lambda _: None)).results
    assert result.retrieved == ("a.md",)


def test_default_does_not_serve_directory_of_other_collections(workspace):
    workspace.write_files("docs/a.md")
    workspace.write_policy(default="docs", crew="docs", board="./docs")
    workspace.run_index()
    served = [workspace.list_served(name) for name in ("default", "crew", "board")]
    assert served == [set(), {"a.md"}, {"a.md"}]


@pytest.mark.parametrize("path", ["crew", "crew/2026", "link"])
def test_indexing_another_collections_directory_reindexes_that_collection(workspace, path):
    workspace.write_files("crew/2026/a.md")
    (workspace.directory / "link").symlink_to("crew")
    workspace.write_policy("[collections.default]", crew="crew")
    assert "crew: 1 added" in workspace.run_index(path).output
    assert workspace.list_served("default") == set()
    assert not get_default_directory_file(load_settings().core).exists()
    with pytest.raises(SetupError, match="belongs to the collection 'crew'"):
        workspace.open_knowledge_base(DESKCREW_DOCS=path)


def test_remembered_directory_is_ignored_once_another_collection_has_it(workspace):
    workspace.write_files("crew/a.md", "other/b.md")
    workspace.run_index("other")
    workspace.run_index("crew")
    assert workspace.list_served("default") == {"a.md"}
    workspace.write_policy("[collections.default]", crew="crew")
    assert workspace.list_served("default") == set()


def test_indexing_parent_directory_excludes_other_collections(workspace):
    workspace.write_files("all/a.md", "all/crew/b.md")
    workspace.write_policy(crew="all/crew")
    workspace.run_index("all")
    assert workspace.list_served("default") == {"a.md"}


def test_changed_path_applies_before_any_reindex_and_is_not_held(workspace):
    workspace.write_files("docs/a.md", "docs/b.md", "docs/c.md", "docs/open/a.md", "docs/open/d.md")
    workspace.write_policy(default="docs")
    workspace.run_index()
    # It has the name of a private file, whose passages must not be served in its place.
    (workspace.directory / "docs/open/a.md").write_bytes(b"")
    workspace.write_policy(default="docs/open", crew="docs")
    knowledge_base = workspace.open_knowledge_base()
    assert workspace.list_served("default", knowledge_base) == set()
    index_empty_collections(load_settings(), knowledge_base)
    assert workspace.list_served("default", knowledge_base) == {"d.md"}
    assert workspace.list_served("crew", knowledge_base) == {"a.md", "b.md", "c.md"}
    assert "5 removed" in (output := workspace.run_index().output)
    assert "held" not in output


def test_collection_or_path_that_was_removed_serves_nothing(workspace):
    workspace.write_files("docs/a.md", "crew/b.md")
    workspace.write_policy(default="docs", crew="crew")
    workspace.run_index()
    workspace.write_policy("[collections.default]")
    assert workspace.list_served("default") == workspace.list_served("crew") == set()


def test_host_without_documents_applies_its_own_settings(workspace):
    workspace.write_files("docs/a.md", "docs/crew/b.md")
    workspace.write_policy(default="docs")
    workspace.run_index()
    config = workspace.directory / "desk" / "deskcrew.toml"
    config.parent.mkdir()
    config.write_text('[collections.default]\npath="docs"\n[collections.crew]\npath="docs/crew"')
    knowledge_base = workspace.open_knowledge_base(DESKCREW_CONFIG=str(config))
    assert workspace.list_served("default", knowledge_base) == {"a.md"}


@pytest.mark.parametrize("workspace", ["weaviate"], indirect=True)
def test_directory_given_on_indexing_host_is_served_by_other_hosts(workspace):
    workspace.write_files("docs/a.md")
    workspace.write_policy("[collections.default]")
    workspace.run_index("docs")
    other_host = workspace.open_knowledge_base(DESKCREW_DATA_DIR="elsewhere")
    assert workspace.list_served("default", other_host) == {"a.md"}
    get_default_directory_file(load_settings().core).unlink()
    assert workspace.list_served("default") == set()


def test_nested_s3_prefix_belongs_to_its_own_collection(workspace, endpoint):
    bucket = boto3.resource("s3", endpoint_url=endpoint).create_bucket(Bucket=uuid4().hex)
    for key in ("a.md", "crew-list/b.md", "crew/c.md"):
        bucket.put_object(Key=key, Body=f"The harbour rule of {key}.".encode())
    table = '[[collections.{}.s3]]\nbucket = "{}"\nendpoint_url = "{}"\nprefix = "{}"\n'
    default = table.format("default", bucket.name, endpoint, "")
    workspace.write_policy(default)
    workspace.run_index()
    workspace.write_policy(default + table.format("crew", bucket.name, endpoint, "/crew/"))
    assert workspace.list_served("default") == {"a.md", "crew-list/b.md"}
    assert "0 changed, 1 removed" in workspace.run_index().output
    assert workspace.list_served("crew") == {"c.md"}


def test_nested_excluded_and_forbidden_pages_are_not_served(workspace):
    with serve_website() as site:
        paths = ("/crew/", "/crew/pay", "/crew-list", "/old/1", "/old/2", "/fees")
        site.pages = {path: f"<p>The harbour rule of {path}.</p>" for path in paths}
        site.pages["/"] = "<p>The harbour.</p>" + render_links(*paths)
        table = '[[collections.{}.websites]]\nurl = "{}"\nrequests_per_second = 1000\n'
        default = table.format("default", site.url)
        workspace.write_policy(default)
        workspace.run_index()
        crew = table.format("crew", f"{site.url}/crew/")
        workspace.write_policy(f'{default}exclude = ["/old/*"]\n{crew}')
        expected = {site.url + path for path in ("/", "/crew-list", "/fees")}
        assert workspace.list_served("default") == expected
        site.pages["/fees"] = 403
        assert "4 removed" in workspace.run_index().output
        assert workspace.list_served("default") == expected - {f"{site.url}/fees"}
        assert workspace.list_served("crew") == {f"{site.url}/crew/"}


@pytest.mark.parametrize(
    ("default_path", "private_path", "is_public"),
    [
        ("wiki/", "wiki/start.html", False),
        ("", "index.html", False),
        ("sitemap.xml", "", False),
        ("", "sitemap.xml", False),
        ("public.xml", "private.xml", True),
    ],
)
def test_default_loses_tie_between_equivalent_website_urls(default_path, private_path, is_public):
    urls = {"default": f"https://x.test/{default_path}", "hr": f"https://x.test/{private_path}"}
    scope = Scope({name: CollectionSettings(websites=[url]) for name, url in urls.items()})
    served = {
        name: scope.create_filter(name, f"website:{url}")("https://x.test/wiki/pay.html")
        for name, url in urls.items()
    }
    assert served == {"default": is_public, "hr": True}
