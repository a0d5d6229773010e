"""Tell a file's format by its content, and read it."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import IO, cast

import pyarrow as pa

from fairrelease.config import Source
from fairrelease.decaf.errors import InputError
from fairrelease.ingest.readers.cells import MAX_CELL_LENGTH, untyped_field
from fairrelease.ingest.readers.delimited import read_delimited
from fairrelease.ingest.readers.excel import read_excel
from fairrelease.ingest.readers.fetch import SourceFile
from fairrelease.ingest.readers.json_lines import read_json_lines
from fairrelease.ingest.readers.parquet import read_parquet

_STARTS = {
    "parquet": rb"PAR1",
    "excel": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "json": rb'(\xef\xbb\xbf|\xff\xfe)?[\s\0[]*\{[\s\0]*"',
    "delimited": rb"",
}
_LONGEST_LINE = 50 * MAX_CELL_LENGTH


def unpacked(file: SourceFile) -> tuple[IO[bytes], str]:
    """The content from its start, out of any gzip wrapper, and its format."""
    content = file.content
    if _start(content).startswith(b"\x1f\x8b"):
        content = cast(IO[bytes], gzip.GzipFile(fileobj=content, mode="rb"))
    try:
        start = _start(content)
    except (OSError, EOFError, zlib.error):
        raise _damaged(file) from None
    return content, next(name for name, pattern in _STARTS.items() if re.match(pattern, start))


def read_file(file: SourceFile, source: Source, roles: Sequence[str]) -> Iterator[pa.Table]:
    return checked_batches(_batches(file, source, roles), file)


def _batches(file: SourceFile, source: Source, roles: Sequence[str]) -> Iterator[pa.Table]:
    content, kind = unpacked(file)
    if kind == "parquet":
        yield from read_parquet(content, file.name)
    elif kind == "excel":
        yield from read_excel(content, file.name, source, roles)
    elif kind == "json":
        yield from read_json_lines(lines_of(content, file.name, source), file.name)
    else:
        yield from read_delimited(lines_of(content, file.name, source), file.name, source, roles)


def checked_batches(batches: Iterator[pa.Table], file: SourceFile) -> Iterator[pa.Table]:
    """With the columns that the file's folders stand for, and one error for any damage."""
    try:
        for batch in batches:
            for name, value in file.partition.items():
                if name not in batch.column_names:
                    batch = batch.append_column(untyped_field(name), pa.repeat(value, len(batch)))
            yield batch
    except (pa.ArrowException, OSError, EOFError, zlib.error):
        raise _damaged(file) from None


def lines_of(
    content: IO[bytes], origin: str, source: Source, errors: str = "strict"
) -> Iterator[str]:
    try:
        text = io.TextIOWrapper(content, source.encoding, errors, newline="")
        read_line = partial(text.readline, _LONGEST_LINE)
        yield from chain([read_line().removeprefix("\ufeff")], iter(read_line, ""))
    except (UnicodeError, LookupError):
        raise InputError(
            f"{origin} is not {source.encoding} text; set `source.encoding` (such as cp1252 or "
            "utf-16), or save it as UTF-8 CSV or as Parquet."
        ) from None


def _start(content: IO[bytes]) -> bytes:
    content.seek(0)
    start = content.read(64)
    content.seek(0)
    return start


def _damaged(file: SourceFile) -> InputError:
    return InputError(f"{file.name} is damaged or cut short; export it again.")
