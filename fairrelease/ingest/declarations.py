"""Draft the lines that declare what was inferred of a column, for a config with `privacy`."""

from contextlib import suppress

import pandas as pd
import pyarrow as pa

from fairrelease.config import Config
from fairrelease.decaf.errors import InputError
from fairrelease.ingest.arrow_schema import stored_as
from fairrelease.ingest.parsing.dates import Instants
from fairrelease.ingest.parsing.numbers import Numbers
from fairrelease.ingest.parsing.text import yaml_scalar
from fairrelease.ingest.parsing.types import Reader, Reading
from fairrelease.ingest.readers.cells import has_semicolons
from fairrelease.ingest.readers.raw import Wanted, open_raw
from fairrelease.ingest.table import raw_sample


def declaration_of(reading: Reading) -> str:
    """The column's value under `types`, as YAML."""
    kind, keys = reading.published, {}
    stored = stored_as(kind.value_type if pa.types.is_dictionary(kind) else kind)
    if isinstance(dates := reading.of_text, Instants):
        keys["format"] = dates.spelling.format if "%" in dates.spelling.format else None
        keys["latest_year"] = str(dates.spelling.latest_year or "")
        keys["timezone"] = dates.column.timezone or (dates.zone and "UTC")
    others = "".join(f", {key}: {yaml_scalar(value)}" for key, value in keys.items() if value)
    return f"{{type: {stored}{others}}}" if others else stored


def decimal_mark_of(reading: Reading, field: pa.Field) -> str | None:
    """The column's decimal mark, if `privacy` would not take it for granted."""
    if not isinstance(numbers := reading.of_text, Numbers):
        return None
    is_open = has_semicolons(field) and not numbers.is_whole
    return numbers.mark if is_open or numbers.mark == "," else None


def drafted_types(config: Config, frame: pd.DataFrame | None) -> tuple[dict[str, str], str | None]:
    """What `init` would draft for the columns that it can read, and the decimal mark."""
    wanted = Wanted([config.target, *config.protected], config.named_columns, config.kept_columns)
    types, mark = {}, None
    with suppress(InputError), open_raw(config.source, wanted, frame) as raw:
        sample, fields = raw_sample(raw.spool), raw.spool.schema
        reader = Reader(sample, fields, config.source, config.columns)
        for name, cells in sample.items():
            with suppress(InputError):
                types[name] = declaration_of(reading := reader.choose(cells))
                mark = mark or decimal_mark_of(reading, fields.field(name))
    return types, mark
