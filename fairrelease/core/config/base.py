"""What all parts of a config share: known keys only, and values as users type them."""

import os
import re
from collections.abc import Callable
from enum import IntEnum, auto
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import available_timezones

import pydantic
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationInfo

from fairrelease.core import locations
from fairrelease.decaf.errors import did_you_mean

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


def _known_zone(zone: str) -> str:
    if zone not in (zones := available_timezones()):
        hint = did_you_mean(zone, zones, "; use one such as Europe/London.")
        raise ValueError(f"{zone!r} is no time zone{hint}")
    return zone


Zone = Annotated[str, AfterValidator(_known_zone)]
Location = Annotated[str, Field(min_length=1), AfterValidator(_place)]
SourceLocation = Annotated[str, Field(min_length=1), AfterValidator(_source)]  # any URL
Texts = Annotated[list[str], BeforeValidator(as_list)]
Threshold = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Share = Annotated[Threshold, Field(le=1)]  # so that 5, meant as 5%, cannot turn a gate off


class Section(pydantic.BaseModel):
    model_config = ConfigDict(frozen=True, validate_default=True, hide_input_in_errors=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for key in given:
            if key not in cls.model_fields:
                hint = did_you_mean(key, cls.model_fields, f"; use {', '.join(cls.model_fields)}.")
                raise ValueError(f"unknown key {locations.without_secrets(str(key))!r}{hint}")
        return {key: value for key, value in given.items() if value != ""}  # a key left blank
