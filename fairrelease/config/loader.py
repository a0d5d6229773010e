"""Read a YAML file into a `Config`, or into one error that names all that is wrong with it."""

import json
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from fairrelease.config.sections import MAX_PROBLEMS, Section
from fairrelease.config.settings import Config
from fairrelease.decaf.errors import InputError
from fairrelease.errors import ManyProblemsError
from fairrelease.locations import is_url, without_secrets

S = TypeVar("S", bound=Section)

MAX_BYTES = 1_000_000
DECIDE = "DECIDE"  # what a draft has where it could not guess
_ODD_SPACE = r"(?P<space>[^\S \r\n]|[\u200b\u2060\ufeff])"
# At either end of a line, or after YAML's punctuation. Elsewhere it may be part of a value.
_MISPLACED_SPACE = re.compile(rf"(?:(?:^|[-:,\[{{]) *+|(?=.\r?$)){_ODD_SPACE}", re.MULTILINE)


def load_config(path: str | Path, **overrides: Any) -> Config:
    """Read a YAML config. Every scalar is read as text, so `no` and `007` stay as typed.

    An override that is None leaves its setting alone.
    """
    given = {key: value for key, value in overrides.items() if value is not None}
    with settings_in(path) as settings:
        return validated(Config, settings | given, Path(path).absolute().parent, Path(path).name)


def config_from(
    given: str | Path | Mapping[str, Any], source: object = None, **defaults: str
) -> Config:
    """Make a config from a file's path, or from a mapping of its keys.

    A `source`, which is a place or a DataFrame, replaces the config's.
    """
    if isinstance(given, Mapping):
        return validated(
            Config, _with(source, defaults | _as_typed(given)), Path.cwd(), "The config"
        )
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"The config is a {type(given).__name__}; give a file's path, or a dict.")
    path = Path(given).absolute()
    with settings_in(given) as settings:
        return validated(Config, _with(source, defaults | settings), path.parent, path.name)


def config_for_audit(given: str | Path | Mapping[str, Any], source: object = None) -> Config:
    """As `config_from`, but `name` and `destination` are optional, since nothing is published."""
    return config_from(given, source, name="audit", destination=os.devnull)


def _with(source: object, settings: dict[str, Any]) -> dict[str, Any]:
    """The settings for how cells are read still hold for the other source."""
    if source is None:
        return settings
    given = settings.get("source")
    options = given if isinstance(given, dict) else {}
    if not isinstance(source, str | os.PathLike):
        kept = {key: options[key] for key in options.keys() - {"query", "sha256"}}
        return settings | {"source": kept | {"uri": os.devnull}}
    uri = str(source) if is_url(str(source)) else str(Path(source).expanduser().absolute())
    return settings | {"source": options | {"uri": uri}}


def _as_typed(value: Any) -> Any:
    """Python's values as a YAML file would give them: every scalar as text."""
    if isinstance(value, Mapping):
        return {str(key): "" if item is None else _as_typed(item) for key, item in value.items()}
    if isinstance(value, Set):
        return sorted(map(str, value))
    is_list = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    return list(map(_as_typed, value)) if is_list else str(value)


def validated(kind: type[S], settings: dict[str, Any], folder: Path, origin: str) -> S:
    """Build a section from its settings, or raise one `InputError` that lists every problem.

    Relative paths start from `folder`. `origin` names the settings in the error.
    """
    open_keys = list(dict.fromkeys(_placeholders(settings)))
    undecided = {keys[0] for keys in open_keys}
    decided = {key: value for key, value in settings.items() if key not in undecided}
    found: list[ErrorDetails] = []
    try:
        section = kind.model_validate(decided, context={"folder": folder})
        if not undecided:
            return section
    except ValidationError as error:
        found = error.errors()
    found += _among_the_rest(kind, decided, folder, found)
    problems = [
        *(f"`{'.'.join(k)}` still says {DECIDE}; put your choice in its place." for k in open_keys),
        *dict.fromkeys(_in_words(each) for each in found if not {*each["loc"][:1]} & undecided),
    ]
    if len(problems) == 1:
        raise InputError(f"{origin}: {problems[0]}")
    if len(problems) <= MAX_PROBLEMS:
        raise ManyProblemsError(f"{origin} has {len(problems)} problems:", problems)
    heading = f"{origin} has over {MAX_PROBLEMS} problems, of which these are the first:"
    raise ManyProblemsError(heading, problems[:MAX_PROBLEMS])


def _placeholders(value: Any, keys: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """Yield the keys that lead to each setting which is still as a draft left it."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _placeholders(item, (*keys, key))
    items = value if isinstance(value, list) else [value]
    if any(isinstance(item, str) and item == DECIDE for item in items):
        yield keys


def detached_config(settings: dict[str, Any]) -> Config:
    """Make a config from a manifest's settings, for stages that touch no source or destination."""
    nowhere = {"source": os.devnull}
    tables = {name: table | nowhere for name, table in settings.get("tables", {}).items()}
    return Config.model_validate(settings | nowhere | {"destination": os.devnull, "tables": tables})


def _among_the_rest(
    kind: type[Section], settings: dict[str, Any], folder: Path, found: list[ErrorDetails]
) -> list[ErrorDetails]:
    """Conflicts between the sound settings, for which pydantic looks only once all are sound."""
    faulty = {str(problem["loc"][0]) for problem in found if problem["loc"]}
    sound = {key: settings[key] for key in settings.keys() & kind.model_fields.keys() - faulty}
    try:
        kind.model_validate(sound, context={"folder": folder, "faulty": faulty})
    except ValidationError as error:
        return [problem for problem in error.errors() if not problem["loc"]]
    return []


def _in_words(problem: ErrorDetails) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "missing":
        return f"`{key}` is missing; add it."
    text = problem["msg"].removeprefix("Value error, ")
    text = text[0].lower() + text[1:] + ("" if text.endswith((".", "?")) else ".")
    return f"in `{key}`, {text}" if key else text


@contextmanager
def settings_in(path: str | Path) -> Iterator[dict[str, Any]]:
    """Yield a YAML file's settings, with every scalar as text.

    If the block refuses them, its error also names any character that only looks like a space.
    """
    name, text = Path(path).absolute().name, _read(path)
    settings = _parse(name, text)
    try:
        if not isinstance(settings, dict):
            raise InputError(f"{name} holds no settings; write one `key: value` on each line.")
        yield settings
    except InputError as error:
        # Tabs that the parser let pass are inside values, such as a query.
        if found := _MISPLACED_SPACE.search(text.replace("\t", " ")):
            note = f"\nNote that {_named(found)}"
            error.args = (f"{error}{note}",)
            if isinstance(error, ManyProblemsError):
                error.problems[-1] += note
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


def read_suite_file(path: str) -> list[dict[str, Any]]:
    """The expectations of a suite that was saved by `ExpectationSuite.to_json_dict()`.

    It is read as plain JSON, since Great Expectations takes seconds to import.
    """
    try:
        listed = json.loads(Path(path).read_bytes())["expectations"]
    except OSError as error:
        raise InputError(f"Cannot read the suite {path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError):
        listed = None
    if not listed or not isinstance(listed, list):  # an empty suite would pass on anything
        raise InputError(
            f"{path} lists no `expectations`; save a suite as JSON, or remove the key."
        )
    return listed


def mentioned_columns(expectation: Mapping[str, Any], names: Iterable[str]) -> list[str]:
    """The columns among `names` whose cells an expectation may read."""
    if str(expectation.get("type")).startswith("expect_table_column"):
        return []
    settings = " ".join(map(str, dict(expectation.get("kwargs") or {}).values()))
    return [name for name in names if name in settings]
