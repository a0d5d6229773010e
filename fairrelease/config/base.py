"""What all parts of a config share: known keys only, and values as users type them."""

import os
import re
from collections.abc import Callable, Iterable
from enum import IntEnum, auto
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Self
from zoneinfo import available_timezones

import pydantic
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationInfo
from pydantic_core import InitErrorDetails, PydanticCustomError, ValidationError

from fairrelease import locations
from fairrelease.decaf.errors import did_you_mean

MAX_PROBLEMS = 20  # that one error lists
_SQLITE = "sqlite:///"


class Affects(IntEnum):
    """A setting's mark: it is in the manifest, and in the cache keys from this step on."""

    SPLIT = auto()
    DISCOVER = auto()
    TRAIN = auto()
    GENERATE = auto()
    AUDIT = auto()
    PUBLISH = auto()


PRIVATE = "private"  # the other mark: a place, a secret, or how a run is operated


def _place(location: str, info: ValidationInfo) -> str:
    locations.require_place(location, _folder(info))
    return _resolve(location, info)


def _source(location: str, info: ValidationInfo) -> str:
    locations.refuse_connection_string(location, _folder(info))
    if re.match(f"{_SQLITE}[^/$]", location):  # a relative path
        return _SQLITE + _resolve(location.removeprefix(_SQLITE), info)
    return _resolve(location, info)


def _resolve(location: str, info: ValidationInfo) -> str:
    if locations.is_url(location):
        return location.rstrip("/")
    return os.path.normpath(_folder(info) / Path(location).expanduser())


def _folder(info: ValidationInfo) -> Path:
    return (info.context or {}).get("folder", Path.cwd())


def as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def short_for(key: str) -> Callable[[Any], Any]:
    return lambda value: {key: value} if isinstance(value, str) else value


def lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


_zones = cache(available_timezones)  # it walks a folder


def _known_zone(zone: str) -> str:
    if zone not in _zones():
        hint = did_you_mean(zone, _zones(), "; use one such as Europe/London.")
        raise ValueError(f"{zone!r} is no time zone{hint}")
    return zone


def _public_url(url: str) -> str:
    if not re.fullmatch(r"\w+://\S+", url) or locations.has_secret(url):
        raise ValueError("give an address such as https://example.org/data, with no login or key.")
    return url


PublicUrl = Annotated[str, AfterValidator(_public_url)]
Zone = Annotated[str, AfterValidator(_known_zone)]
Location = Annotated[str, Field(min_length=1), AfterValidator(_place)]
SourceLocation = Annotated[str, Field(min_length=1), AfterValidator(_source)]  # any URL
Texts = Annotated[list[str], BeforeValidator(as_list)]
Threshold = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Share = Annotated[Threshold, Field(le=1)]  # so that 5, meant as 5%, cannot turn a gate off


def refuse_all(problems: Iterable[str], earlier: ValidationError | None = None) -> None:
    """Raise one error for all of a section's problems, if it has any."""
    found = [
        InitErrorDetails(type=PydanticCustomError("value_error", "{text}", {"text": text}), input=0)
        for text in problems
    ]
    for each in earlier.errors()[: MAX_PROBLEMS + 1] if earlier else []:
        kind = PydanticCustomError(each["type"], "{text}", {"text": each["msg"]})
        found.append(InitErrorDetails(type=kind, loc=each["loc"], input=0))
    if found:
        raise ValidationError.from_exception_data("settings", found, hide_input=True)


class Section(pydantic.BaseModel):
    model_config = ConfigDict(frozen=True, validate_default=True, hide_input_in_errors=True)

    @pydantic.model_validator(mode="wrap")
    @classmethod
    def _known_keys(cls, given: Any, validate: Callable[[Any], Self]) -> Self:
        if not isinstance(given, dict):
            return validate(given)
        unknown = [key for key in given if key not in cls.model_fields][: MAX_PROBLEMS + 1]
        problems = list(map(cls._unknown, unknown))
        try:
            section = validate({key: own for key, own in given.items() if own != ""})  # not blank
        except ValidationError as error:
            refuse_all(problems, error)
            raise
        refuse_all(problems)
        return section

    @classmethod
    def _unknown(cls, key: object) -> str:
        hint = did_you_mean(key, cls.model_fields, f"; use {', '.join(cls.model_fields)}.")
        return f"unknown key {locations.without_secrets(str(key))!r}{hint}"
