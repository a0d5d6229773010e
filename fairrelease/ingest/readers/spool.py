"""Hold a table on disk, so that it can be read more than once without fitting in memory."""

from collections import Counter
from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairrelease.decaf.errors import InputError
from fairrelease.ingest.readers.cells import MAX_CELL_LENGTH
from fairrelease.tables import cell_sizes, joined, rows_within

PART_CELLS = 2_000_000
SAMPLE_ROWS, _SAMPLE_CELLS = 150_000, 6_000_000
_MAX_HELD_TEXT = 1_000_000_000  # bytes
_OPTIONS = pa.ipc.IpcWriteOptions(compression="lz4")


class Spool:
    """Its parts have the same rows however the batches came, and a schema that fits them all."""

    def __init__(self, file: IO[bytes]) -> None:
        self.schema, self.n_rows = pa.schema([]), 0
        self._file, self._sizes = file, list[int]()
        self._waiting: list[pa.Table] = []
        self._text_bytes = Counter[str]()

    def add(self, batch: pa.Table, origin: str) -> None:
        self._widen(batch.schema, origin)
        _require_short_cells(batch, origin)
        self._waiting.append(batch)
        self.n_rows += len(batch)
        part_rows = rows_within(PART_CELLS, len(self.schema), most=PART_CELLS)
        self._require_little_text(batch, origin, max(part_rows, self._sample_rows))
        while sum(map(len, self._waiting)) >= part_rows:
            rows = self._joined(*self._waiting)
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, rows.schema, options=_OPTIONS) as writer:
                writer.write(rows[:part_rows].combine_chunks())
            self._sizes.append(self._file.write(sink.getvalue()))
            self._waiting = [rows[part_rows:]]

    def __iter__(self) -> Iterator[pa.Table]:
        self._file.seek(0)
        for size in self._sizes:
            yield self._joined(pa.ipc.open_stream(self._file.read(size)).read_all())
        if sum(map(len, self._waiting)):
            yield self._joined(*self._waiting)

    def sample(self) -> tuple[pa.Table, np.ndarray]:
        """Rows from all over the table, or all that a small one has, and their positions."""
        random, parts, positions, start = np.random.default_rng(0), [], [], 0
        for part in self:
            chosen = np.flatnonzero(random.random(len(part)) < self._sample_rows / self.n_rows)
            parts.append(part.take(chosen))
            positions.append(start + chosen)
            start += len(part)
        return joined(parts), np.concatenate(positions)

    @property
    def _sample_rows(self) -> int:
        return rows_within(_SAMPLE_CELLS, len(self.schema), SAMPLE_ROWS)

    def _require_little_text(self, batch: pa.Table, origin: str, held_rows: int) -> None:
        for name, cells in zip(batch.column_names, batch.columns, strict=True):
            self._text_bytes[name] += int(cell_sizes(cells).sum())
        if self._text_bytes.total() * min(held_rows, self.n_rows) > _MAX_HELD_TEXT * self.n_rows:
            ((name, _),) = self._text_bytes.most_common(1)
            raise InputError(
                f"Column {name!r} of {origin} has so much text that the rows held at once are "
                f"over the limit of {_MAX_HELD_TEXT // 10**6:,} MB; shorten it, or list the "
                "other columns under `keep`."
            )

    def _joined(self, *tables: pa.Table) -> pa.Table:
        try:
            return joined([self.schema.empty_table(), *tables])
        except pa.ArrowInvalid:
            raise InputError(
                "A column has huge integers in some rows and fractions in others; give it one type."
            ) from None

    def _widen(self, schema: pa.Schema, origin: str) -> None:
        for field in [] if schema == self.schema else schema:
            try:
                both = [self.schema, pa.schema([field])]
                self.schema = pa.unify_schemas(both, promote_options="permissive")
            except pa.ArrowException:
                raise InputError(
                    f"Column {field.name!r} is {field.type} in {origin}, and "
                    f"{self.schema.field(field.name).type} before that; give it one type."
                ) from None


def _require_short_cells(batch: pa.Table, origin: str) -> None:
    for name, cells in zip(batch.column_names, batch.columns, strict=True):
        is_text = cells.type in (pa.string(), pa.large_string())
        if is_text and (pc.max(pc.utf8_length(cells)).as_py() or 0) > MAX_CELL_LENGTH:
            raise InputError(
                f"Column {name!r} of {origin} has a cell over the limit of {MAX_CELL_LENGTH:,} "
                "characters; shorten it, or list the other columns under `keep`."
            )
