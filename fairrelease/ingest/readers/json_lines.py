"""One JSON object on each line. A key that an object lacks is a missing value."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

import pyarrow as pa

from fairrelease.decaf.errors import InputError
from fairrelease.ingest.readers.cells import require_width, typed_cells

_BATCH_ROWS = 5_000


def read_json_lines(lines: Iterator[str], origin: str) -> Iterator[pa.Table]:
    records = (_record(text, line, origin) for line, text in enumerate(lines, 1) if text.strip())
    while batch := list(islice(records, _BATCH_ROWS)):
        names = dict.fromkeys(name for record in batch for name in record)
        require_width(len(names), origin)
        yield pa.table({n: typed_cells(n, [row.get(n) for row in batch], origin) for n in names})


def _record(text: str, line: int, origin: str) -> dict[str, Any]:
    try:
        record = json.loads(text)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise InputError(
            f"Line {line} of {origin} is no JSON object; save JSON Lines, one object on each line."
        )
    return record
