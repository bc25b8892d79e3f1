import time
import tracemalloc

import pytest

from knowledge.errors import UnreadableDocumentError
from knowledge.parsers.dispatch import parse_document
from tests.support.document_files import parse_block_texts, parse_tables


@pytest.mark.parametrize("extension", ["html", "md"])
@pytest.mark.parametrize(
    "markup",
    [
        "<p hidden>secret</p>",
        '<p style="color: red; DISPLAY : None !important">secret</p>',
        '<div style="visibility:hidden"><p>secret</p></div>',
        '<p class="d-none">secret</p>',
        "<template><p>secret</p></template>",
        "<!-- secret -->",
        "{% comment %}\n\nsecret\n\n{% endcomment %}",
        "{# secret #}",
        "{{/* secret */}}",
        '<style>/* a{} */ h6, .old { display: none; }</style><p class="old">secret</p>',
        '<style>#a{display:none} p{display:block}</style><p id="a">secret</p>',
        "<style>@media screen{div > i{visibility:hidden}}</style><div><i>secret</i></div>",
        '<style>a:unknown(,){display:none} .x{display:none}</style><p class="x">secret</p>',
        '<div role="tabpanel" hidden><p></p><p hidden>secret</p></div>',
        '<div class="faq"><p></p><p style="display:none">secret</p></div>',
        '<div id="cookieNotice">Cookies: secret <button>Accept</button></div>',
        '<div class="consent-banner">We set cookies, secret</div>',
        '<div id="onetrust-consent-sdk">secret</div>',
        '<div class="faq"><h2></h2><div class="faq-item" hidden><h3>Old?</h3>secret</div></div>',
        '<div class="panel panel-default" hidden>secret</div>',
        "<details hidden><summary>Old</summary>secret</details>",
        '<div><a href="#old"></a><section id="old" hidden>secret</section></div>',
        '<div><button></button><p style="display:none">secret</p></div>',
        '<p style="font-size: 0px"><b>secret</b></p>',
        '<p style="opacity:0">secret</p>',
        '<p class="is-hidden">secret</p>',
        '<p class="invisible">secret</p>',
    ],
)
def test_hidden_html_is_omitted_with_warning(markup, extension):
    document = parse_document(
        f"a.{extension}", f"<p>Before</p>\n\n{markup}\n\n<p>After</p>".encode()
    )
    assert [block.text for block in document.blocks] == ["Before", "After"]
    assert len(document.warnings) == 1
    assert "secret" not in document.warnings[0]


@pytest.mark.parametrize(
    "markup",
    [
        '<div role="tabpanel" hidden>content</div>',
        '<div hidden="until-found">content</div>',
        "<details><summary>Why?</summary>content</details>",
        '<b aria-controls="a1">Why?</b><hr><div id="a1" hidden>content</div>',
        '<a href="#a1">Why?</a><hr><div id="a1" style="display:none">content</div>',
        '<div class="accordionBody" style="display:none">content</div>',
        '<h3><button aria-expanded="false">Why?</button></h3><div hidden>content</div>',
        '<div class="faq"><h3>Why?</h3><p style="display:none">content</p></div>',
        '<div class="tab-content"><div>A</div><div style="display:none">content</div></div>',
        "<style>.a{display:none} .q.open .a{display:block}</style><p class=q><i class=a>content",
        "<style>p{display:none} input:checked ~ p{display:block}</style><input><p>content",
        "<style>@media print{p{display:none}}</style><p>content",
        '<style media="print">p{display:none}</style><p>content',
        "<style>@media (max-width:40em){p{display:none}}</style><p>content",
        "<style>p{display:none} @media (min-width:40em){p{display:block}}</style><p>content",
        "<style>p::before, p:after{display:none}</style><p>content",
        '<style>p{display:none}</style><p style="display:block">content',
        "<noscript><style>p{display:none}</style></noscript><p>content",
        "<style>body{display:none}</style>content",
        '<p class="hidden md:block">content',
        '<p aria-hidden="true" style="backface-visibility:hidden">content',
        '<div style="visibility:hidden"><p style="visibility:visible">content</div>',
        '<div hidden id="S:1">content</div>',
        '<div style="display:none"><main>content</main></div><script>show()</script>',
        '<section id="cookie-notice"><h2>Cookies</h2>content</section>',
        '<div class="consent-form">Surgery content <button>I agree</button></div>',
        '<div class="cookie-card">Oat cookie content <button>Add to cart</button></div>',
        "<pre>{# content #}</pre>",
        '<main><div class="consent-form">GPS tracking content <button>I agree</button></div>',
        '<article><p id="cookie-sale">Cookie content <a class="btn">Close of orders</a>',
        '<select><option>UK<option>US</select><hr><div id="us" style="display:none">content',
        '<select><option value="b">US</select><hr><div id="fee-b" hidden>content',
        '<button class="accordion">Fees</button><div class="panel" hidden><h3>A</h3>content',
        "<button>Why?</button><p hidden>content",
        '<ul class="tabs"><li><a href="#b">B</a></ul><section id="b" hidden><h2>B</h2>content',
        '<div style="font-size:0"><p style="font:12px serif">content',
        "<style>p{opacity:0; transition:opacity 1s}</style><p>content",
        '<p style="opacity:0.5; font-size:0.8em">content',
    ],
)
def test_content_that_visitor_can_see_is_read(markup):
    document = parse_document("a.html", markup.encode())
    assert "content" in document.render_text()
    assert document.warnings == ()


def test_hidden_text_is_in_no_title_and_selects_no_main():
    page = "<main hidden>A much longer old page</main><main><p>New<h1>Fees<i hidden> old</i></h1>x"
    assert parse_document("a.html", page.encode()).render_text() == "# Fees\n\nNew\n\n## Fees\n\nx"


def test_invisible_cell_keeps_its_column():
    page = """<table><tr><th>Plan<th hidden>Margin<th>Code<th>Fee
    <tr><td>A<td hidden>9<td style="visibility:hidden">X<td>5<tr hidden><td>B<td>1<td>2</table>"""
    assert parse_tables("a.html", page) == [["Plan | Code | Fee", "A |  | 5"]]


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ('Fee <i style="text-decoration: red line-through">$9</i> $7', ["Fee ~~$9~~ $7"]),
        ("<style>.was{text-decoration-line:line-through}</style><p class=was>$9", ["~~$9~~"]),
        ("<s>was <b>$9</b> </s>$7<del></del>", ["~~was $9~~ $7"]),
        ("<del><p>One. Two.</p><ul><li>Three</ul></del>", ["~~One.~~ ~~Two.~~", "- ~~Three~~"]),
        ("<table><tr><th>a<th>b<tr class=line-through><td>1<td>2</table>", ["~~1~~ | ~~2~~"]),
        ("<pre>port <del>80</del> 443</pre>", ["port ~~80~~ 443"]),
    ],
)
def test_struck_out_html_is_marked(markup, expected):
    assert parse_block_texts("a.html", markup) == expected


@pytest.mark.parametrize(
    ("filename", "comment"),
    [
        ("a.md", "<!-- secret\n\n```\nsecret\n```\n\nsecret -->"),
        ("a.md", "%% secret %%"),
        ("a.md", "%%\nsecret\n\nsecret\n%%"),
        ("a.md", "[//]: # (it's (very) secret)"),
        ("a.md", "{::comment}\nsecret\n{:/comment}"),
        ("a.md", "{%- # secret -%}"),
        ("a.md", "{#secret#}"),
        ("a.mdx", "{/* secret\n\n# secret */}"),
        ("a.mdx", "    {/* secret */}"),
        ("a.rst", ".. secret: yes\n   secret\n\n   secret"),
        ("a.rst", "..\n   secret"),
        ("a.rst", ".. todo:: secret"),
        ("a.adoc", "// secret"),
        ("a.adoc", "////\nsecret\n\nsecret\n////"),
        ("a.adoc", "[comment]\n--\nsecret\n\nsecret\n--"),
        ("a.adoc", "[comment]\nsecret\nsecret"),
    ],
)
def test_comments_are_omitted_with_warning(filename, comment):
    document = parse_document(filename, f"Größe\n\n{comment}\n\nAfter".encode())
    assert [block.text for block in document.blocks] == ["Größe", "After"]
    assert document.warnings == ("left out: comments",)


def test_unterminated_html_comment_block_extends_to_end_of_markdown():
    assert parse_block_texts("a.md", "Type <!-- here\n\n<!-- secret\n\nsecret") == [
        "Type <!-- here"
    ]


def test_comment_inside_paragraph_or_table_is_omitted():
    assert parse_block_texts("a.md", "Größe `é` <!-- a\n\nb --> is `%%` 5%%c%%.") == [
        "Größe é is %% 5%%c%%."
    ]
    assert parse_block_texts("a.md", "The fee %%ask Jo%% is 5.") == ["The fee is 5."]
    assert parse_tables("a.md", "a|b\n-|-\n{# 0|0 #}\n1|2") == [["a | b", "1 | 2"]]


@pytest.mark.parametrize(
    ("filename", "source"),
    [
        ("a.md", "Größe `<!-- content -->` and `{# a #}`"),
        ("a.md", "```\n%% content %%\n```"),
        ("a.md", "Code:\n\n    {# content #}"),
        ("a.md", "## A {#a}\n\ncontent\n\n`#}`"),
        ("a.md", "Use %%time for content and %%bash for scripts"),
        ("a.md", "Type %% for content.\n\nOnly %% works."),
        ("a.md", "Use LIKE '%%content%%' here"),
        ("a.md", "Dear %%NAME%%, content %%DATE%%."),
        ("a.md", "{% raw %}{# content #}{% endraw %}"),
        ("a.mdx", "```jsx\n{/* content */}\n```"),
        ("a.rst", ".. note::\n\n   content"),
        ("a.rst", ".. [1] content"),
        ("a.rst", "Example::\n\n   .. content"),
        ("a.rst", "..\n\n   content"),
        ("a.rst", "... content"),
        ("a.adoc", "[source]\n----\n// content\n----"),
        ("a.txt", "// content\n\n.. content"),
    ],
)
def test_text_that_only_resembles_comment_is_read(filename, source):
    document = parse_document(filename, source.encode())
    assert "content" in document.render_text()
    assert document.warnings == ()


def test_each_struck_out_sentence_of_markdown_is_marked():
    assert parse_block_texts("a.md", "~~One. Two.~~ `~~A. B~~`") == ["~~One.~~ ~~Two.~~ ~~A. B~~"]


def test_front_matter_comments_are_omitted():
    fields = '# secret\nroom: "No #5" # secret\nsteps: |\n  Press # twice'
    assert (
        parse_block_texts("a.md", f"---\n{fields}\n---\nText")[1]
        == 'room: "No #5"\nsteps: |\nPress # twice'
    )


@pytest.mark.parametrize("extension", ["md", "mdx", "html", "adoc"])
@pytest.mark.parametrize(
    ("front_matter", "is_draft"),
    [
        ("---\ndraft: true\n---", True),
        ("---\r\nDraft: 'Yes' # until May\r\n---", True),
        ("---\ntitle: Fees: invalid YAML\npublished: false\n---", True),
        ("+++\ndraft = true\n+++", True),
        ('{\n  "draft": true,\n  "title": "Fees"\n}', True),
        ('{"draft": false, "example": {"draft": true}}', False),
        ("---\ndraft: false\npublished: 2026-01-05\n---", False),
        ("---\nexample:\n  draft: true\n---", False),
        ("draft: true", False),
    ],
)
def test_draft_has_skip_reason(front_matter, is_draft, extension):
    document = parse_document(f"a.{extension}", f"{front_matter}\n\nThe fee is 5.".encode())
    assert ("draft" in document.skip_reason) == is_draft
    assert "The fee is 5." in document.render_text()


def test_document_whose_text_is_all_hidden_is_skipped(parser_pool):
    document = parser_pool.parse_document("a.md", b"<!-- The fee is 5. -->")
    assert document.blocks == ()
    assert document.skip_reason == "the document has no text; left out: comments"


@pytest.mark.parametrize(
    ("filename", "source"),
    [
        ("a.html", "<div>" * 100_000),
        ("a.html", "<ul><li></span>" * 100_000),
        ("a.md", "<div>" * 100_000 + "</div>"),
        ("a.md", ">" * 100_000),
        ("a.md", "- " * 100_000),
    ],
    ids=["div", "list", "raw-html", "quote", "markdown-list"],
)
def test_extreme_nesting_is_rejected_quickly(filename, source):
    started = time.process_time()
    with pytest.raises(UnreadableDocumentError, match="nesting limit"):
        parse_document(filename, f"{source}text".encode())
    assert time.process_time() - started < 3


def test_tags_that_close_implicitly_do_not_count_as_nesting():
    assert len(parse_block_texts("a.html", "<div><span>text</div>" * 3_000)) == 3_000


def test_markdown_that_is_parsed_in_chunks_keeps_its_structure(monkeypatch):
    source = b"## A\n\nOne\n\n1. a\n\n   b\n2. c\n\n<div hidden>\n\nx\n\ny\n\n</div>\n\nTwo"
    expected = parse_document("a.md", source)
    monkeypatch.setattr("knowledge.parsers.markdown._CHUNK_CHARACTERS", 1)
    assert parse_document("a.md", source) == expected


def test_memory_for_short_paragraphs_is_proportional_to_text(monkeypatch):
    monkeypatch.setattr("knowledge.parsers.builder._MAX_UNMERGED_BLOCKS", 100)
    text = "\n\n".join(f"Line {number}." for number in range(30_000))
    parse_document("a.txt", b"Imports the reader.")
    tracemalloc.start()
    try:
        document = parse_document("a.txt", text.encode())
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert document.render_text() == f"# a\n\n{text}"
    assert peak_bytes < 6 * len(text)
