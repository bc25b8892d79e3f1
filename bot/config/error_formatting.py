"""Formats settings errors as sentences that name the setting and never include a secret."""

import unicodedata
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from tomllib import TOMLDecodeError
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from pydantic_settings import BaseSettings

from crew.validation import get_error_message


def format_syntax_error(error: TOMLDecodeError, file: str) -> str:
    """Name the offending character if it is a look-alike, such as a curly quote."""
    advice = "Text and ids need straight quotes, and a path with backslashes needs 'single' ones."
    character = error.doc[error.pos : error.pos + 1]
    if not character.isascii() or character == "`":
        advice = f"Remove or retype the {unicodedata.name(character, 'character').lower()} there."
    return f"{file} is not valid TOML: {error}. {advice}"


def format_policy_errors(
    error: ValidationError, model: type[BaseModel], file: str
) -> Iterator[str]:
    for detail in error.errors():
        path = [part for part in detail["loc"] if part != "[key]"]
        setting = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in path).lstrip(".")
        if detail["type"] == "extra_forbidden":
            yield f"{file}: {setting} is not a setting. {_suggest_setting(model, path)}"
        elif detail["type"] in ("tuple_type", "list_type"):
            yield f'{file}: {setting} must be a list, such as ["one", "two"].'
        else:
            yield ": ".join(filter(None, [file, setting, _format_sentence(detail)]))


def format_environment_errors(error: ValidationError, group: type[BaseSettings]) -> Iterator[str]:
    for detail in error.errors():
        names = [get_variable_name(group, str(field)) for field in detail["loc"][:1]]
        yield ": ".join([*names, _format_sentence(detail)])


def get_variable_name(group: type[BaseSettings], field: str) -> str:
    if field not in group.model_fields:
        return field  # `field` is already the alias.
    alias = group.model_fields[field].validation_alias
    return str(alias or f"{group.model_config.get('env_prefix', '')}{field}").upper()


def _format_sentence(detail: ErrorDetails) -> str:
    return get_error_message(detail).rstrip(".") + "."


def _suggest_setting(model: type[BaseModel], path: Sequence[str | int]) -> str:
    for part in path[:-1]:
        if field := model.model_fields.get(str(part)):
            model = next(_find_models(field.annotation), model)
    field_names = list(model.model_fields)
    if matches := get_close_matches(str(path[-1]).lower(), field_names, n=1):
        return f"Did you mean {matches[0]}?"
    if path[-1] in ("admins", "access", "channels"):
        return f"Move {path[-1]} above the first [table]."
    return f"Valid keys are: {', '.join(field_names)}."


def _find_models(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _find_models(argument)
