"""From a YAML file to a `Config`, or to one clear error."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from ruamel.yaml import YAML, YAMLError

from fairrelease.core.config.base import Section
from fairrelease.core.config.settings import Config
from fairrelease.core.errors import InputError
from fairrelease.core.locations import without_secrets

MAX_BYTES = 1_000_000
S = TypeVar("S", bound=Section)


def load_config(path: str | Path, **overrides: Any) -> Config:
    """Read a YAML config. Every scalar is read as text, so `no` and `007` stay as typed.

    An override that is None leaves its setting alone.
    """
    settings = _read_settings(path) | {
        k: value for k, value in overrides.items() if value is not None
    }
    return validated(Config, settings, Path(path).absolute().parent, Path(path).name)


def config_for_audit(given: str | Path | Mapping[str, Any], *, has_source: bool) -> Config:
    """An audit publishes nothing, and so needs no name or destination."""
    defaults = {"name": "audit", "destination": os.devnull}
    frame = {"source": os.devnull} if has_source else {}
    if isinstance(given, Mapping):
        return validated(Config, defaults | frame | _as_typed(given), Path.cwd(), "The config")
    path = Path(given).absolute()
    return validated(Config, defaults | frame | _read_settings(given), path.parent, path.name)


def _as_typed(value: Any) -> Any:
    """Python's values as a YAML file would give them: every scalar as text."""
    if isinstance(value, Mapping):
        return {str(key): _as_typed(own) for key, own in value.items() if own is not None}
    return list(map(_as_typed, value)) if isinstance(value, list | tuple) else str(value)


def _read_settings(path: str | Path) -> dict[str, Any]:
    shown, path = without_secrets(str(path)), Path(path).absolute()
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(
                f"{path.name} is over the limit of {MAX_BYTES:,} bytes for a config; give the "
                "YAML file, not the table."
            )
        settings = YAML(typ="base").load(path)
    except OSError as error:
        raise InputError(f"Cannot read the config {shown}: {error.strerror}.") from None
    except (YAMLError, RecursionError) as error:
        # The parser's own text quotes the line, which may hold a signed URL.
        mark = getattr(error, "problem_mark", None)
        where = f" near line {mark.line + 1}" if mark else ""
        raise InputError(
            f"{path.name} is not valid YAML{where}; look for a repeated key, a wrong indent, or a "
            'value such as ">50K" that needs quotes.'
        ) from None
    if not isinstance(settings, dict):
        raise InputError(f"{path.name} holds no settings; write one `key: value` on each line.")
    return settings


def validated(kind: type[S], settings: dict[str, Any], folder: Path, origin: str) -> S:
    try:
        return kind.model_validate(settings, context={"folder": folder})
    except ValidationError as error:
        raise InputError(f"{origin}: {_first_problem(error)}") from None


def detached_config(settings: dict[str, Any]) -> Config:
    """Public settings as a config, for stages that touch neither source nor destination."""
    return Config.model_validate(settings | {"source": os.devnull, "destination": os.devnull})


def _first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "missing":
        return f"`{key}` is missing; add it."
    text = problem["msg"].removeprefix("Value error, ")
    text = text[0].lower() + text[1:] + ("" if text.endswith((".", "?")) else ".")
    return f"in `{key}`, {text}" if key else text
