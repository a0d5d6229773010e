"""A config file's YAML as plain text, lists and mappings, within limits."""

import json
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from fairrelease.decaf.errors import InputError
from fairrelease.locations import without_secrets

MAX_BYTES = 1_000_000
_ODD_SPACE = r"(?P<space>[^\S \r\n]|[\u200b\u2060\ufeff])"
# At either end of a line, or after YAML's punctuation. Elsewhere it may be part of a value.
_MISPLACED_SPACE = re.compile(rf"(?:(?:^|[-:,\[{{]) *+|(?=.\r?$)){_ODD_SPACE}", re.MULTILINE)


@contextmanager
def settings_in(path: str | Path) -> Iterator[dict[str, Any]]:
    """If they are refused, the error also names a character that only looks like a space."""
    name, text = Path(path).absolute().name, _read(path)
    settings = _parse(name, text)
    try:
        if not isinstance(settings, dict):
            raise InputError(f"{name} holds no settings; write one `key: value` on each line.")
        yield settings
    except InputError as error:
        # Tabs that the parser let pass are inside values, such as a query.
        if found := _MISPLACED_SPACE.search(text.replace("\t", " ")):
            raise InputError(f"{error}\nNote that {_named(found)}") from None
        raise


def _read(path: str | Path) -> str:
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        shown = without_secrets(str(path))
        raise InputError(f"Cannot read the config {shown}: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise InputError(
            f"{Path(path).name} is over the limit of {MAX_BYTES:,} bytes for a config; give the "
            "YAML file, not the table."
        )
    try:
        return data.decode(json.detect_encoding(data))  # YAML has JSON's encodings
    except UnicodeError:
        raise InputError(
            f"{Path(path).name} is not valid YAML, as it is not in UTF-8; save it in that encoding."
        ) from None


def _parse(name: str, text: str) -> Any:
    yaml = YAML(typ="base")
    try:
        if (root := yaml.compose(text)) is None:
            return None
        _require_plain(name, root)
        return yaml.constructor.construct_document(root)
    except (YAMLError, RecursionError, AssertionError) as error:  # the last for "%YAML 1.3"
        # The parser's own text quotes the line, which may hold a signed URL.
        raise InputError(f"{name} is not valid YAML{_cause(error, text)}") from None


def _require_plain(name: str, root: Node) -> None:
    """Follow each alias as validation would, and stop once that is more than a file may hold."""
    waiting, size = [root], 0
    while waiting:
        node = waiting.pop()
        size += len(node.value)
        if size > MAX_BYTES:
            raise InputError(
                f"With its aliases (*name) written out, {name} is over the limit of "
                f"{MAX_BYTES:,} bytes for a config; use fewer, and none inside its own anchor."
            )
        if isinstance(node, MappingNode):
            for key, value in node.value:
                if not isinstance(key, ScalarNode):
                    raise InputError(
                        f"{name} has a list or a mapping as a key on line "
                        f"{key.start_mark.line + 1}; give each name a key of its own, and quote "
                        "text that starts with [ or {."
                    )
                waiting += [key, value]
        elif not isinstance(node, ScalarNode):
            waiting += node.value


def _cause(error: Exception, text: str) -> str:
    mark = getattr(error, "problem_mark", None)
    where = f" near line {mark.line + 1}" if mark else ""
    if mark and (found := re.compile(_ODD_SPACE).match(text, mark.index)):
        return f": {_named(found)}"
    # The parser stops at a tab itself, but may notice another space only lines later.
    found = _MISPLACED_SPACE.search(text.replace("\t", " "))
    example = "${NAME}" if "${" in text else ">50K"
    return (
        f'{where}; look for a repeated key, a wrong indent, or a value such as "{example}" that '
        "needs quotes."
    ) + (f"\nNote that {_named(found)}" if found else "")


def _named(found: re.Match[str]) -> str:
    space, line = found["space"], found.string.count("\n", 0, found.end()) + 1
    kind = "tab" if space == "\t" else unicodedata.name(space, "control character").lower()
    return (
        f"line {line} has a {kind}, which YAML does not take for a space; type plain spaces there."
    )
