"""The lines that declare what was inferred of a column, for a config with `privacy`."""

import pyarrow as pa

from fairrelease.core.parsing.numbers import Numbers
from fairrelease.core.parsing.types import Reading
from fairrelease.core.sources.arrow_schema import stored_as


def declaration_of(reading: Reading) -> dict[str, str]:
    """Its keys under `types`."""
    kind = reading.published
    keys = {"type": stored_as(kind.value_type if pa.types.is_dictionary(kind) else kind)}
    if spelling := getattr(reading.of_text, "keywords", {}).get("spelling"):
        keys |= {"format": spelling.format} if "%" in spelling.format else {}
        keys |= {"latest_year": str(spelling.latest_year)} if spelling.latest_year else {}
        keys |= {"timezone": "UTC"} if getattr(kind, "tz", None) else {}
    return keys


def decimal_mark_of(reading: Reading) -> str | None:
    return reading.of_text.mark if isinstance(reading.of_text, Numbers) else None
