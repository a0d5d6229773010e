"""The versions of the stored formats, and how an older record becomes today's.

Only today's formats are written. Reading a record first refuses a newer one, and then migrates it,
so that no other code needs to know what earlier versions wrote. `latest.json` and events need no
migration: their later fields have defaults.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from fairrelease.decaf.errors import InputError

MANIFEST_FORMAT = 2  # 1 has no definition but ftu, dp and cf, and no gate of a subset or direction
POINTER_FORMAT = 1
EVENT_FORMAT = 1
RECIPE_FORMAT = 2  # in 1, only some of a request's fields went into a dataset's seed


class NewerFormatError(InputError):
    """A later version of fairrelease wrote the record whose place is given."""

    def __str__(self) -> str:
        return f"{self.args[0]} has a newer format; upgrade fairrelease to read it."


def refuse_newer(data: bytes, known: int, where: str) -> None:
    """Raise `NewerFormatError` if a JSON record's `format_version` is over `known`.

    Call this before reading any other field, since a newer format may have changed them all.
    """
    with suppress(json.JSONDecodeError, UnicodeError, KeyError, TypeError):
        if json.loads(data)["format_version"] > known:
            raise NewerFormatError(where)


def migrate_manifest(fields: dict[str, Any]) -> None:
    """Bring a stored manifest's fields up to today's format, in place."""
    for dataset in fields.get("datasets", {}).values():
        for gate in dataset["audit"].get("gates", []):
            gate.setdefault("is_floor", gate["gate"] == "utility")  # once the only floor
    fields["format_version"] = MANIFEST_FORMAT


def migrate_recipe(fields: dict[str, Any], settings: Mapping[str, Any]) -> None:
    """Bring a stored recipe's fields up to date in place, given its release's settings.

    Its `format_version` stays, since that says how the release was seeded.
    """
    fields["snapshot"].setdefault("entity_key", settings.get("entity_key", []))
