"""A sheet of an Excel or OpenDocument workbook, as text, since one column may mix its types."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import IO, Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from fairrelease.core.config import Source
from fairrelease.core.errors import InputError
from fairrelease.core.readers.cells import HEAD_LINES, find_header, roles_named, text_batches
from fairrelease.decaf.errors import did_you_mean


def read_excel(
    content: IO[bytes], origin: str, source: Source, roles: Sequence[str]
) -> Iterator[pa.Table]:
    try:
        book = CalamineWorkbook.from_filelike(content)
        sheet = source.sheet or _only_sheet(book, origin, source, roles)
        if sheet not in book.sheet_names:
            hint = did_you_mean(sheet, book.sheet_names, f"; use one of {book.sheet_names}.")
            raise InputError(f"{origin} has no sheet {sheet!r}{hint}")
        head = list(islice(_rows(book, sheet, source), HEAD_LINES))
        start = 0 if source.names else find_header(head, roles)
        rows = enumerate(_rows(book, sheet, source), source.skip_rows + 1)
        yield from text_batches(islice(rows, start, None), source.names, origin, ",")
    except CalamineError:
        raise InputError(
            f"{origin} is no workbook that can be read; unzip it, remove its password, or save it "
            "again."
        ) from None


def _only_sheet(book: CalamineWorkbook, origin: str, source: Source, roles: Sequence[str]) -> str:
    def holds_table(sheet: str) -> bool:
        head = islice(_rows(book, sheet, source), HEAD_LINES)
        return any(any(row) and roles_named(row, roles) == len(roles) for row in head)

    sheets = list(filter(holds_table, book.sheet_names)) or book.sheet_names
    if len(sheets) > 1:
        raise InputError(f"{origin} has several sheets; set `source.sheet` to one of {sheets}.")
    return sheets[0]


def _rows(book: CalamineWorkbook, name: str, source: Source) -> Iterator[list[str]]:
    sheet = book.get_sheet_by_name(name)
    for row in islice(sheet.iter_rows() if sheet.height else [], source.skip_rows, None):
        yield [_text(cell, source.decimal or ".") for cell in row]


def _text(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):  # a workbook has no integers, and shows 15 digits
        return f"{cell:.0f}" if cell.is_integer() else f"{cell:.15g}".replace(".", decimal)
    return str(cell)
