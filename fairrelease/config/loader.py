"""From a YAML file to a `Config`, or to one error that names all that is wrong with it."""

import os
from collections.abc import Iterable, Mapping, Set
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from fairrelease.config.base import MAX_PROBLEMS, Section
from fairrelease.config.document import settings_in
from fairrelease.config.settings import Config
from fairrelease.decaf.errors import InputError
from fairrelease.locations import is_url

S = TypeVar("S", bound=Section)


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
    """From a file or from its keys. A `source` is a place or a DataFrame, and replaces its own."""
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
    """An audit publishes nothing, and so needs no name or destination."""
    return config_from(given, source, name="audit", destination=os.devnull)


def _with(source: object, settings: dict[str, Any]) -> dict[str, Any]:
    """The settings for how cells are read still hold for the other source."""
    if source is None:
        return settings
    own = settings.get("source")
    options = own if isinstance(own, dict) else {}
    if not isinstance(source, str | os.PathLike):
        kept = {key: options[key] for key in options.keys() - {"query", "sha256"}}
        return settings | {"source": kept | {"uri": os.devnull}}
    uri = str(source) if is_url(str(source)) else str(Path(source).expanduser().absolute())
    return settings | {"source": options | {"uri": uri}}


def _as_typed(value: Any) -> Any:
    """Python's values as a YAML file would give them: every scalar as text."""
    if isinstance(value, Mapping):
        return {str(key): "" if own is None else _as_typed(own) for key, own in value.items()}
    if isinstance(value, Set):
        return sorted(map(str, value))
    is_list = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    return list(map(_as_typed, value)) if is_list else str(value)


def validated(kind: type[S], settings: dict[str, Any], folder: Path, origin: str) -> S:
    try:
        return kind.model_validate(settings, context={"folder": folder})
    except ValidationError as error:
        found = error.errors()
    found += _among_the_rest(kind, settings, folder, found)
    problems = list(dict.fromkeys(map(_in_words, found)))
    if len(problems) == 1:
        raise InputError(f"{origin}: {problems[0]}")
    listed = "".join(f"\n- {problem}" for problem in problems[:MAX_PROBLEMS])
    raise InputError(
        f"{origin} has {len(problems)} problems:{listed}"
        if len(problems) <= MAX_PROBLEMS
        else f"{origin} has over {MAX_PROBLEMS} problems, of which these are the first:{listed}"
    )


def detached_config(settings: dict[str, Any]) -> Config:
    """Public settings as a config, for stages that touch neither source nor destination."""
    return Config.model_validate(settings | {"source": os.devnull, "destination": os.devnull})


def _among_the_rest(
    kind: type[Section], settings: dict[str, Any], folder: Path, found: list[ErrorDetails]
) -> list[ErrorDetails]:
    """Conflicts between the sound settings, for which pydantic looks only once all are sound."""
    faulty = {str(problem["loc"][0]) for problem in found if problem["loc"]}
    sound = {key: settings[key] for key in settings.keys() & kind.model_fields.keys() - faulty}
    try:
        kind.model_validate(sound, context={"folder": folder})
    except ValidationError as error:
        conflicts = (problem for problem in error.errors() if not problem["loc"])
        # One that names a faulty setting may come only from leaving that out.
        return [c for c in conflicts if not any(f"`{key}" in c["msg"] for key in faulty)]
    return []


def _in_words(problem: ErrorDetails) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "missing":
        return f"`{key}` is missing; add it."
    text = problem["msg"].removeprefix("Value error, ")
    text = text[0].lower() + text[1:] + ("" if text.endswith((".", "?")) else ".")
    return f"in `{key}`, {text}" if key else text
