"""Merges config.toml with the environment, and turns what is wrong into one sentence."""

import difflib
import functools
import os
import re
import reprlib
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from longwatch.config.settings import Settings
from longwatch.config.text import misleading_character, read_text
from longwatch.errors import BadInput

# The parser's time and memory grow with the square of a key's parts.
_ENDLESS_KEY = re.compile(r"""(?>\.[ \t]*(?:[\w-]+|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')[ \t]*){50}""")
_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 120
_SHORT.maxlevel = 2


@dataclass(frozen=True)
class Source:
    """All that the settings are made from, so that another process can make the same ones."""

    text: str
    variables: dict[str, str]

    @classmethod
    def read(cls, path: Path) -> "Source":
        return cls(read_text(path) if path.exists() else "", overriding_variables())

    @functools.cached_property
    def settings(self) -> Settings:
        return parse(self.text, "config.toml", self.variables)


def parse(text: str, name: str, variables: Mapping[str, str] | None = None) -> Settings:
    values = from_toml(text, name)
    variables = overriding_variables() if variables is None else variables
    try:
        if not variables:
            return Settings(**values)
        from longwatch.config import overrides  # slow to import, and most people set no variable

        return overrides.applied_to(values, variables)
    except ValidationError as error:
        raise BadInput(_explain(main_problem(error), name, variables)) from None


def main_problem(error: ValidationError) -> ErrorDetails:
    """An unknown key before all else, since a misspelt one also leaves the right one missing."""
    problems = error.errors(include_url=False)
    return max(problems, key=lambda found: found["type"] == "extra_forbidden")


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a sentence about an unknown name."""
    known = sorted(known)
    nearest = difflib.get_close_matches(word.lower(), known, n=1, cutoff=0.5)
    return f"did you mean {nearest[0]}?" if nearest else f"choose from {', '.join(known)}."


def from_toml(text: str, name: str) -> dict[str, Any]:
    try:
        if _ENDLESS_KEY.search(text):
            raise BadInput(f"{name} is nested too deeply; check the dots in its keys.")
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        at = re.search(r"line (\d+)", str(error))
        line = text.split("\n")[int(at[1]) - 1] if at else ""
        usual = 'write each setting as key = "value"'
        if line.startswith("```"):
            usual = "remove the lines of backticks"
        hint = misleading_character(line) or usual
        raise BadInput(f"{name} is not valid TOML: {str(error)[-300:]}; {hint}.") from None
    except RecursionError:
        raise BadInput(f"{name} is nested too deeply; check its brackets.") from None
    except ValueError:
        raise BadInput(f"{name} holds too long a number; shorten it.") from None


def overriding_variables() -> dict[str, str]:
    sections = set(Settings.model_fields)
    for variable in os.environ:
        found = re.match(r"LONGWATCH_(\w+?)__", variable)
        if found and found[1].lower() not in sections:
            raise BadInput(f"{variable} names no section; {suggest(found[1], sections)}")
    starts = tuple(f"LONGWATCH_{section.upper()}" for section in sections)
    return {name: value for name, value in os.environ.items() if name.upper().startswith(starts)}


def _explain(error: ErrorDetails, file: str, variables: Mapping[str, str]) -> str:
    parts = [part[:100] for part in error["loc"] if isinstance(part, str)]
    key = ".".join(parts)
    variable = "LONGWATCH_" + "__".join(parts).upper()
    source = variable if variable in variables else file
    if error["type"] == "extra_forbidden":
        return f"{source}: {key} is not a setting; {_nearest(parts)}"
    problem = in_words(error, key)
    gap = "" if problem.startswith(".") or not key else " "  # a check may name its own key
    return f"{source}: {key}{gap}{problem}."


def in_words(error: ErrorDetails, key: str) -> str:
    """The value and what is wrong with it, to follow the key's name."""
    value = error["input"]
    tables = isinstance(value, list) and any(isinstance(item, dict) for item in value)
    shown = "" if isinstance(value, dict) or tables or "url" in key else f"({_SHORT.repr(value)}) "
    if key in ("recall.vaults", "peers") and error["type"] in ("list_type", "model_type"):
        return f"{shown}must be sections, each written [[{key}]]"
    problem = {
        "missing": "is missing",
        "model_type": f"must be a section, written [{key}]",
        "list_type": 'must be a list, such as ["a", "b"]',
        "bool_parsing": "must be true or false",
        "string_pattern_mismatch": "must be made of letters, digits, dots and dashes",
        "too_short": "must not be empty",
        "zoneinfo_str": 'must be a time zone, such as "Africa/Johannesburg"',
    }.get(error["type"]) or re.sub(r"^\w+ should", "must", error["msg"])
    return shown + problem.removeprefix("Value error, ")


def _nearest(parts: list[str]) -> str:
    known = known_keys(Settings)
    if parts[0] in ("profiles", "projects", "notify") and len(parts) > 1:
        known = [key.replace("NAME", parts[1]) for key in known]
    if misplaced := [key for key in known if key.endswith(f".{parts[-1]}")]:
        return suggest(".".join(parts), misplaced)
    prefix = "".join(f"{part}." for part in parts[:-1])
    names = {key.removeprefix(prefix).split(".")[0] for key in known if key.startswith(prefix)}
    return suggest(parts[-1], names).replace("did you mean ", f"did you mean {prefix}")


def known_keys(model: type[BaseModel]) -> list[str]:
    """Every dotted key. NAME stands for a table that the user names."""
    keys = []
    for name, field in model.model_fields.items():
        named = get_args(field.annotation)[-1:]
        if _is_section(field.annotation):
            keys += [f"{name}.{key}" for key in known_keys(field.annotation)]  # type: ignore[arg-type]
        elif named and _is_section(named[0]):
            table = name if get_origin(field.annotation) is list else f"{name}.NAME"
            keys += [f"{table}.{key}" for key in known_keys(named[0])]
        else:
            keys.append(field.alias or name)
    return keys


def _is_section(kind: object) -> bool:
    return isinstance(kind, type) and issubclass(kind, BaseModel)
