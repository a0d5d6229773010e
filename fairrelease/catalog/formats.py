"""Tell a record that a later version wrote from one that is damaged or absent."""

import json
from contextlib import suppress

from fairrelease.decaf.errors import InputError


class NewerFormatError(InputError):
    """Its argument is the record's place."""

    def __str__(self) -> str:
        return f"{self.args[0]} has a newer format; upgrade fairrelease to read it."


def refuse_newer(data: bytes, known: int, where: str) -> None:
    """Before any other field is read, since a newer format may have changed them all."""
    with suppress(json.JSONDecodeError, UnicodeError, KeyError, TypeError):
        if json.loads(data)["format_version"] > known:
            raise NewerFormatError(where)
