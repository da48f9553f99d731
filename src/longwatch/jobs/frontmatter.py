"""Splits a Markdown file into its fields and its body, keeping each field's line for errors."""

import re
from dataclasses import dataclass, field
from typing import Any

import yaml

from longwatch.errors import BadInput

_FENCES = re.compile(r"\A(\s*)---[ \t]*\n(.*?)^---[ \t]*$\n?(.*)", re.DOTALL | re.MULTILINE)
# YAML would take the star of an unquoted cron line for an alias.
_BARE_CRON = re.compile(r"""(?m)^([\w -]+:[ \t]*)([*@][^#\n'"]*?)[ \t]*(#.*)?$""")
_CURLY = "\u201c\u201d\u2018\u2019"


@dataclass
class Document:
    body: str
    fields: dict[str, Any] = field(default_factory=dict)
    lines: dict[tuple[str | int, ...], int] = field(default_factory=dict)

    def line_of(self, place: tuple[str | int, ...]) -> int:
        found = (self.lines.get(place[:length]) for length in range(len(place), 0, -1))
        return next(filter(None, found), 1)


def read(text: str, name: str) -> Document:
    """Every value is read as text, so that "no" and "12:30" stay what they look like."""
    if not (found := _FENCES.match(text)):
        raise BadInput(f"{name}, line 1: it must begin with fields between two lines of ---.")
    first_line = found[1].count("\n") + 2
    source = _BARE_CRON.sub(r'\1"\2"', found[2])
    document = Document(found[3].strip())
    try:
        root = yaml.compose(source, yaml.BaseLoader)
        if root and not isinstance(root, yaml.MappingNode):
            raise yaml.MarkedYAMLError(problem="these are not fields", problem_mark=root.start_mark)
        document.fields = _value(root, (), document, first_line) if root else {}
    except (yaml.YAMLError, RecursionError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", "bad YAML")
        line = first_line + (mark.line if mark else 0)
        raise BadInput(
            f'{name}, line {line}: {problem}; write each field as key: "value".'
        ) from None
    return document


def _value(
    node: yaml.Node, place: tuple[str | int, ...], document: Document, first_line: int
) -> Any:
    document.lines.setdefault(place, first_line + node.start_mark.line)
    if isinstance(node, yaml.SequenceNode):
        return [
            _value(item, (*place, n), document, first_line) for n, item in enumerate(node.value)
        ]
    if not isinstance(node, yaml.MappingNode):
        if node.value[:1] and node.value[0] in _CURLY and node.value[-1] in _CURLY:
            raise yaml.MarkedYAMLError(
                problem="these quotes are curly", problem_mark=node.start_mark
            )
        return node.value
    fields = {}
    for key, value in node.value:
        name = re.sub(r"[\s-]+", "_", str(key.value).strip().lower())
        if name in fields:
            raise yaml.MarkedYAMLError(
                problem=f"{name} is given twice", problem_mark=key.start_mark
            )
        document.lines[*place, name] = first_line + key.start_mark.line
        fields[name] = _value(value, (*place, name), document, first_line)
    return fields
