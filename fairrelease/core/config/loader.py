"""From a YAML file to a `Config`, or to one error that names all that is wrong with it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from fairrelease.core.config.base import MAX_PROBLEMS, Section
from fairrelease.core.config.document import settings_in
from fairrelease.core.config.settings import Config
from fairrelease.core.errors import InputError

S = TypeVar("S", bound=Section)


def load_config(path: str | Path, **overrides: Any) -> Config:
    """Read a YAML config. Every scalar is read as text, so `no` and `007` stay as typed.

    An override that is None leaves its setting alone.
    """
    given = {key: value for key, value in overrides.items() if value is not None}
    with settings_in(path) as settings:
        return validated(Config, settings | given, Path(path).absolute().parent, Path(path).name)


def config_for_audit(given: str | Path | Mapping[str, Any], *, has_source: bool) -> Config:
    """An audit publishes nothing, and so needs no name or destination."""
    defaults = {"name": "audit", "destination": os.devnull}
    frame = {"source": os.devnull} if has_source else {}
    if isinstance(given, Mapping):
        return validated(Config, defaults | frame | _as_typed(given), Path.cwd(), "The config")
    path = Path(given).absolute()
    with settings_in(given) as settings:
        return validated(Config, defaults | frame | settings, path.parent, path.name)


def _as_typed(value: Any) -> Any:
    """Python's values as a YAML file would give them: every scalar as text."""
    if isinstance(value, Mapping):
        return {str(key): _as_typed(own) for key, own in value.items() if own is not None}
    return list(map(_as_typed, value)) if isinstance(value, list | tuple) else str(value)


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
