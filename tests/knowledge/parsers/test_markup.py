import pytest
from hypothesis import given
from hypothesis import strategies as st

from knowledge.errors import UnreadableDocumentError
from knowledge.parsers.dispatch import parse_document
from tests.support.document_files import parse_block_texts, parse_tables

GUIDE = """# Returns

Send it back.

## Fees

| Item | Fee |
|---|---|
| Box | 5 |

### Abroad

```sh
ship  --to <country>
  # not a heading
```

## Contact

3. Call
4. Write
"""


def test_markdown_keeps_its_structure():
    document = parse_document("guide.md", GUIDE.encode())
    assert document.title == "Returns"
    assert [(b.kind, b.headings, b.table_header, b.text) for b in document.blocks] == [
        ("text", (), "", "Send it back."),
        ("table", ("Fees",), "Item | Fee", "Box | 5"),
        ("code", ("Fees", "Abroad"), "", "ship  --to <country>\n  # not a heading"),
        ("text", ("Contact",), "", "3. Call"),
        ("text", ("Contact",), "", "4. Write"),
    ]


def test_render_text_includes_title_headings_and_table_headers_once():
    assert parse_document("guide.md", GUIDE.encode()).render_text().split("\n\n") == [
        "# Returns",
        "Send it back.",
        "## Fees",
        "Item | Fee\nBox | 5",
        "### Abroad",
        "ship  --to <country>\n  # not a heading",
        "## Contact",
        "3. Call",
        "4. Write",
    ]


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        (r"Step 4\.2 \(a\_b\) &amp; **more**", ["Step 4.2 (a_b) & more"]),
        ("Open s3://<your-bucket>/<path to file>", ["Open s3://<your-bucket>/<path to file>"]),
        ("A <script> tag\n\nand after", ["A <script> tag", "and after"]),
        ("Use <table> or <b>bold</b>", ["Use <table> or bold"]),
        ("<details><summary>Why?</summary>\n\nBecause.\n</details>", ["Why?", "Because."]),
        ("One<br>two <!-- secret -->", ["One\ntwo"]),
        ("Start <!-- never closed\n\nKept", ["Start <!-- never closed", "Kept"]),
        ("\x1b[32mGreen\x1b[0m so\xadft", ["Green soft"]),
        ("Was ~~$5~~, is $7", ["Was ~~$5~~, is $7"]),
        ("## Closed on Sundays\n## Open\nDaily", ["Closed on Sundays", "Daily"]),
        ("---\n\nA rule, not front matter\n\n---\nEnd", ["A rule, not front matter", "End"]),
        ("![A red button](b.png)", ["A red button"]),
        ("Ask [us](mailto:a@example.com?subject=x). Now", ["Ask us (a@example.com). Now"]),
        ("See [it](https://example.com/a) soon.", ["See it soon (https://example.com/a)."]),
        ("<https://example.com/a> <a@example.com>", ["https://example.com/a a@example.com"]),
        ("[Next](next.md) [up](#top) [x](javascript:go)", ["Next up x"]),
        (
            "[A](https://a.example/) or [B](https://b.example/)",
            ["A or B (A: https://a.example/, B: https://b.example/)"],
        ),
        ("| a | b |\n|-|-|\n| 1 | 2 | extra |", ["1 | 2 | extra"]),
        ("| a | b |\n|-|-|\n| `x|y` | 2 |", ["`x | y` | 2"]),
    ],
)
def test_markdown_loses_no_text(markdown, expected):
    assert parse_block_texts("a.md", markdown) == expected


def test_front_matter_gives_title_and_stays_searchable():
    data = b"---\ntitle: Leave\ncountry: NO\ntags: [hr, pay]\n---\n## Days {#days}\nThirty."
    document = parse_document("a.md", data)
    assert document.title == "Leave"
    assert [(block.headings, block.text) for block in document.blocks] == [
        (("Days",), "Thirty."),
        ((), "country: NO\ntags: [hr, pay]"),
    ]


def test_front_matter_aliases_are_not_expanded():
    levels = "".join(f"k{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(4))
    assert (
        len(parse_document("a.md", f"---\nk0: &a0 [x]\n{levels}---\nText".encode()).render_text())
        < 500
    )


@given(st.lists(st.tuples(st.sampled_from(["# ", "### ", "- ", "> ", "    ", "1. ", "", "<p>"]))))
def test_preserves_all_words_of_any_heading_structure(starts):
    words = [f"word{number}x" for number in range(len(starts) + 1)]
    markdown = "\n".join(
        start + word for (start,), word in zip([*starts, ("",)], words, strict=True)
    )
    text = parse_document("a.md", markdown.encode()).render_text()
    assert [word for word in words if word not in text] == []


def test_omits_html_boilerplate():
    page = """<title>Site</title><style>p{}</style><nav>Menu</nav>
    <main><h1>Hours<a href="#hours">¶</a></h1><script>track()</script>
    <p>Open <b>daily</b> for $25<sup>1</sup>, was <del>$30</del>.
    <div hidden=until-found>Folded answer</div>
    </main><footer>Imprint</footer>"""
    assert parse_document("a.html", page.encode()).render_text() == (
        "# Hours\n\nOpen daily for $25^1, was ~~$30~~.\n\nFolded answer"
    )


def test_merged_cells_are_repeated_under_one_header():
    page = """<table><tr><th rowspan=2>Plan<th colspan=2>Price<tr><th>Month<th>Year
    <tr><td rowspan=2>Basic<td>5<td>50<tr><td colspan=2>free</table>"""
    assert parse_tables("a.html", page) == [
        ["Plan | Price Month | Price Year", "Basic | 5 | 50", "Basic | free | free"]
    ]


def test_layout_table_is_read_as_text():
    page = "<table><tr><td>Side<td><h2>Hours</h2><p>Daily</table>"
    assert [(b.kind, b.headings) for b in parse_document("a.html", page.encode()).blocks] == [
        ("text", ()),
        ("text", ("Hours",)),
    ]


def test_text_has_paragraphs_and_underlined_headings():
    document = parse_document("a.txt", b"Hours\n=====\n\nOpen\ndaily.\n \nShut <never>.")
    assert document.render_text() == "# Hours\n\nOpen\ndaily.\n\nShut <never>."


@pytest.mark.parametrize("extension", ["txt", "MD", "Html", "CSV"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *(
            ("Größe und Gebühr:\n\nDer Käufer zahlt 5 € für’s Paket.", encoding)
            for encoding in ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
        ),
        ("Il a dit «\xa0café\xa0» à la réception.\n\nSie sagte „Gruß“ und ging.", "cp1252"),
        ("Возврат товара\n\nДеньги вернут в течение пяти дней.", "cp1251"),
        ("返品について\n\n返金には五日かかります。", "cp932"),
        ("退货政策\n\n退款需要五个工作日。", "gbk"),
    ],
)
def test_text_is_independent_of_encoding_line_ends_and_extension_case(
    text, encoding, line_end, extension
):
    variant = text.replace("\n", line_end).encode(encoding)
    clean = parse_document(f"a.{extension.lower()}", text.encode())
    assert text.splitlines()[-1] in clean.render_text()
    read = parse_document(f"a.{extension}", variant)
    assert (read.title, read.blocks) == (clean.title, clean.blocks)
    assert bool(read.warnings) == (encoding != "utf-8-sig")


def test_warning_names_guessed_code_page():
    document = parse_document("a.csv", "item;price\nbox;£5\nbag;£7\n".encode("cp1252"))
    assert "£5" in document.render_text() or "guessed as Windows-1250" in document.warnings[0]


@pytest.mark.parametrize("extension", ["txt", "md", "csv"])
@pytest.mark.parametrize(
    "data",
    [
        "Die Gebühr ist fällig.\n".encode() * 40 + "Café £5".encode("cp1252"),
        "It’s free. ".encode() + "It’s open.".encode("cp1252"),
        "Größe\n".encode("utf-8-sig") + "Die Gebühr ist fällig.\n".encode("cp1252") * 40,
        "Возврат товара\n".encode() + "Деньги вернут сразу.\n".encode("cp1251") * 9,
        "退货政策说明。\n".encode() + "退款需要五个工作日。\n".encode("gbk"),
        b"Fees\n" + "Die Gebühr ist fällig.\n".encode("utf-16"),
        "Die Gebühr ist fällig.\n".encode("utf-16") + b"Ask the desk.\n",
    ],
    ids=range(7),
)
def test_mixed_encodings_produce_warning(extension, data):
    assert "save all of it as UTF-8" in parse_document(f"a.{extension}", data).warnings[0]


def test_deep_nesting_is_rejected():
    with pytest.raises(UnreadableDocumentError, match="nested"):
        parse_document("a.html", b"<div>" * 600 + b"text")


def test_long_run_of_spaces_does_not_stall_reader(parser_pool):
    assert parser_pool.parse_document("a.md", b"a" + b" " * 300_000 + b"b").blocks[0].text == "a b"


def test_front_matter_may_be_toml():
    document = parse_document("a.md", b'+++\ntitle = "Parking"\nweight = 2\n+++\nIt is free.')
    assert document.render_text() == "# Parking\n\nIt is free.\n\nweight = 2"


def test_decodes_thai_adjacent_to_latin_word():
    text = "กรุณาใช้ emailลงทะเบียนก่อนเข้าใช้งานระบบ และติดต่อเจ้าหน้าที่หากมีปัญหาในการใช้งาน"
    assert text in parse_document("a.txt", text.encode("cp874")).render_text()


def test_omits_mdx_imports_outside_code():
    imports = "import Tabs from '@theme/Tabs';\nimport {\n  A,\n} from \"./a\"\nimport './a.css'"
    shown = "import React from 'react';"
    page = f"{imports}\n\n# Duty\n\nimport duty from abroad is due.\n\n```js\n{shown}\n```"
    document = parse_document("a.mdx", page.encode())
    assert document.title == "Duty"
    assert "Tabs" not in document.render_text()
    assert all(kept in document.render_text() for kept in ("import duty from abroad", shown))
    assert "Tabs" in parse_document("a.md", page.encode()).render_text()
