"""MDX: Markdown that imports the components which it uses."""

import re

from knowledge.parsers import markdown
from knowledge.parsers.builder import DocumentBuilder

# Whole paragraphs only, so that prose and code blocks keep theirs.
_IMPORTS = re.compile(r"""<p>(?:import (?:[\w\s{},*$]+ from )?(['"])[^'"\s]++\1;?\n?)++</p>""")


def read_document(data: bytes, builder: DocumentBuilder) -> None:
    markdown.read_document(data, builder, omitted_pattern=_IMPORTS, has_indented_code=False)
