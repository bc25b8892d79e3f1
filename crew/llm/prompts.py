"""Versioned system prompts, and the `<data>` tags that delimit untrusted text."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files

from crew.settings import VoiceSettings

# Matches anything that a model might read as a `<data>` tag, including obfuscated forms.
_TAG_OPENING = re.compile(r"[<＜](?=[\W_]{0,12}d\W{0,3}a\W{0,3}t\W{0,3}a\b)", re.IGNORECASE)
_NUMBERED_BLOCK = re.compile(r'<data kind="(\w+)" n="(\d+)"([^>]*)>\n(.*?)\n</data>', re.DOTALL)


@dataclass(frozen=True)
class Prompt:
    version: str
    """Its source files, such as `data.v1+routine.v1`."""
    text: str
    uses_native_citations: bool = False
    """Its session sends the numbered `<data>` blocks as `search_result` blocks."""


@dataclass(frozen=True)
class NumberedBlock:
    kind: str
    number: int
    title: str
    text: str


class PromptCatalog:
    """Loads the highest version N of each `prompts/NAME.vN.md`."""

    def __init__(self, voice: VoiceSettings, *, has_native_citations: bool) -> None:
        self._has_native_citations = has_native_citations
        self._files: dict[str, Prompt] = {}
        prompt_files = [
            (int(match[2]), match[1], file)
            for file in files("crew").joinpath("prompts").iterdir()
            if (match := re.fullmatch(r"(\w+)\.v(\d+)\.md", file.name))
        ]
        for version, name, file in sorted(prompt_files, key=lambda entry: entry[0]):
            text = file.read_text(encoding="utf-8").strip()
            text = text.replace("{name}", voice.name).replace("{tone}", voice.tone)
            self._files[name] = Prompt(f"{name}.v{version}", text)

    def build_prompt(self, *names: str) -> Prompt:
        """Join the prompts `names`. With `answering`, append the provider's way of citing."""
        parts = [self._files[name] for name in names]
        uses_native_citations = "answering" in names and self._has_native_citations
        if "answering" in names:
            citing = "answering_native" if uses_native_citations else "answering_markers"
            parts.append(self._files[citing])
        return Prompt(
            "+".join(part.version for part in parts),
            "\n\n".join(part.text for part in parts),
            uses_native_citations,
        )


def wrap_untrusted_text(kind: str, text: str, **labels: object) -> str:
    """Wrap `text` in a `<data>` tag that it can neither close nor imitate."""
    attributes = "".join(
        f' {name}="{html.escape(" ".join(str(value).split()))}"'
        for name, value in labels.items()
        if value
    )
    return f'<data kind="{kind}"{attributes}>\n{_TAG_OPENING.sub("‹", text)}\n</data>'


def parse_numbered_blocks(text: str) -> Iterator[str | NumberedBlock]:
    """Yield each block that `wrap_untrusted_text` labelled with `n`, and the text around it."""
    offset = 0
    for match in _NUMBERED_BLOCK.finditer(text):
        yield text[offset : match.start()]
        title = html.unescape(", ".join(re.findall(r'="([^"]*)"', match[3])))
        yield NumberedBlock(match[1], int(match[2]), _TAG_OPENING.sub("‹", title), match[4])
        offset = match.end()
    yield text[offset:]
