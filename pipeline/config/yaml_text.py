"""YAML as plain data, within limits, and with complaints that quote no secret."""

import re
from typing import Any

import yaml

from streamocr.stages.errors import ConfigError

DEEPEST = 32
MOST_VALUES = 100_000
CHARACTERS_A_VALUE = 50  # a long text counts as several values

_QUOTE_A_PATH = "put a Windows path in single quotes"
_QUOTE_A_PATTERN = "quote a value that starts with * or &"
_ADVICE = {  # by a part of libyaml's complaint
    "cannot start any token": "indent with spaces, not tabs; quote what starts with @, % or `",
    "mapping values are not allowed": "check the indentation, and that a plain space (not a "
    "no-break one) follows the colon, here and in the line above",
    "tab character": "indent with spaces, not tabs",
    "escape": _QUOTE_A_PATH,
    "hexdecimal": _QUOTE_A_PATH,
    "alphabetic or numeric": _QUOTE_A_PATTERN,
    "undefined alias": _QUOTE_A_PATTERN,
}


def parse(content: bytes, origin: str) -> Any:
    try:
        _check_size(content)
        return yaml.load(content, _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = str(error.problem)
        advice = "".join(f": {text}" for part, text in _ADVICE.items() if part in problem)
        raise ConfigError(f"{origin}{line}: {problem}{advice}") from None
    except yaml.YAMLError:
        raise ConfigError(f"{origin}: not plain text; save it as UTF-8") from None


def shown_key(key: str) -> str:
    """A slip of the hand can make a key of a URL, or of a name together with its secret."""
    return "..." if "@" in key else re.sub(r"(?s)(?<=^.{80}).+|[^\w.-].*", "...", key, count=1)


def _refusal(problem: str, at: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=at.start_mark)


def _check_size(content: bytes) -> None:
    """Counts an alias as all that it stands for, before anything is built."""
    total, sizes = 0, dict[str | None, int]()
    unclosed: list[tuple[str | None, int]] = []
    for event in yaml.parse(content, yaml.CBaseLoader):
        if getattr(event, "tag", None):
            raise _refusal("tags are not supported: quote a value that starts with !", event)
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, total))
            total += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = unclosed.pop()
            sizes[anchor] = total - before
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value) // CHARACTERS_A_VALUE
            total += sizes[event.anchor]
        elif isinstance(event, yaml.AliasEvent):
            total += sizes.get(event.anchor, 1)
        if len(unclosed) > DEEPEST:
            raise _refusal(f"nested too deeply: {DEEPEST} levels at most", event)
        if total > MOST_VALUES:
            raise _refusal(f"more than {MOST_VALUES:,} values, with aliases written out", event)


class _TextLoader(yaml.CSafeLoader):
    """Leaves scalars as text for the settings to type, so `no` is Norwegian and `010` is ten."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.CSafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        _check_keys(node)
        mapping = super().construct_mapping(node, deep=True)
        return {key: value for key, value in mapping.items() if value is not None}


def _check_keys(mapping: yaml.MappingNode) -> None:
    seen = set()
    for key, value in mapping.value:
        if not isinstance(key, yaml.ScalarNode):
            raise _refusal("a key must be a name: quote a value that starts with { or [", key)
        if mapping.flow_style and value.value == "" and not value.style:
            raise _refusal("a key has no value: quote a value that holds a comma", key)
        if key.value in seen:
            raise _refusal(f"'{shown_key(key.value)}' is given twice", key)
        seen.add(key.value)
