"""The fixed messages in each language, and the small talk that needs no model."""

import re
import tomllib
from importlib.resources import files

from crew.i18n.small_talk import SmallTalkMatcher
from crew.settings import FixedMessages, VoiceSettings

DEFAULT_LANGUAGE = "en"


class MessageCatalog:
    def __init__(self, voice: VoiceSettings) -> None:
        self._name = voice.name
        self._messages: dict[str, FixedMessages] = {}
        built_in = {
            file.name.removesuffix(".toml"): tomllib.loads(file.read_text(encoding="utf-8"))
            for file in files("crew.i18n").joinpath("languages").iterdir()
        }
        for language in sorted(built_in.keys() | voice.translations.keys()):
            table = built_in.get(language, {})
            self._messages[language] = _merge_messages(table.get("says", {}), voice, language)
        # A phrase that English shares with another language is taken as English.
        languages = [DEFAULT_LANGUAGE, *sorted(built_in)]
        self.small_talk = SmallTalkMatcher(
            {language: built_in[language]["hears"] for language in languages}, voice.name
        )

    def format_message(self, language: str, key: str, **values: object) -> str:
        messages = self._messages.get(language, self._messages[DEFAULT_LANGUAGE])
        values["name"] = self._name
        # Unlike `str.format`, this leaves an operator's other braces alone.
        return re.sub(
            r"\{(\w+)\}", lambda field: str(values.get(field[1], field[0])), getattr(messages, key)
        )


def _merge_messages(built_in: dict[str, str], voice: VoiceSettings, language: str) -> FixedMessages:
    """Merge the messages for `language`. The operator's overrides win over `built_in`."""
    overrides = voice.messages.model_dump(exclude_unset=True)
    if "no_answer" in overrides:
        overrides.setdefault("not_found", overrides["no_answer"])
    if "urgent" in built_in:
        # The override may contain a phone number, and language detection may be wrong.
        overrides["urgent"] = f"{built_in['urgent']}\n\n{voice.messages.urgent}"
    translated = voice.translations.get(language, FixedMessages()).model_dump(exclude_unset=True)
    if "no_answer" in translated:
        translated.setdefault("not_found", translated["no_answer"])
    return FixedMessages(**built_in | overrides | translated)
