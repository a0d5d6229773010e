"""A sheet of an Excel or OpenDocument workbook, as text, since one column may mix its types."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import IO, Any
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError
from zipfile import BadZipFile, is_zipfile

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from fairrelease.config import Source
from fairrelease.decaf.errors import InputError, did_you_mean
from fairrelease.ingest.readers import cells
from fairrelease.ingest.readers.cells import HEAD_LINES, find_header, roles_named, text_batches
from fairrelease.ingest.readers.workbook_survey import Survey, address, survey_workbook

# A sheet is held whole, from A1 to its last cell, at 32 bytes a cell.
_MAX_AREA, _MAX_EMPTY_AREA = 50_000_000, 5_000_000
_UNREADABLE = (CalamineError, BadZipFile, ExpatError, ParseError, KeyError)


def read_excel(
    content: IO[bytes], origin: str, source: Source, roles: Sequence[str]
) -> Iterator[pa.Table]:
    rows = sheet_rows(content, origin, source, roles)
    head = list(islice(rows, HEAD_LINES))
    start = 0 if source.names else find_header(head, roles)
    numbered = enumerate(chain(head, rows), source.skip_rows + 1)
    yield from text_batches(islice(numbered, start, None), source.names, origin, ",")


def sheet_rows(
    content: IO[bytes], origin: str, source: Source, roles: Sequence[str]
) -> Iterator[list[str]]:
    try:
        book = _Workbook(content, origin, source)
        sheet = source.sheet or book.only_sheet(roles)
        if sheet not in book.sheets:
            hint = did_you_mean(sheet, book.sheets, f"; use one of {book.sheets}.")
            raise InputError(f"{origin} has no sheet {sheet!r}{hint}")
        yield from book.rows(sheet)
    except _UNREADABLE:
        remedy = "unzip it, or save it again" if is_zipfile(content) else "remove its password"
        raise InputError(
            f"{origin} is no workbook that can be read; {remedy}, or save it as CSV."
        ) from None


class _Workbook:
    def __init__(self, content: IO[bytes], origin: str, source: Source) -> None:
        self._origin, self._source = origin, source
        self._surveys = survey_workbook(content)
        content.seek(0)
        is_read_at_once = b"opendocument" in content.read(100)
        for name, survey in self._surveys.items():
            if is_read_at_once or source.sheet in (None, name):
                _require_compact(survey, f"Sheet {name!r} of {origin}")
        content.seek(0)
        self._book = CalamineWorkbook.from_filelike(content)
        self.sheets = self._book.sheet_names

    def only_sheet(self, roles: Sequence[str]) -> str:
        def holds_table(sheet: str) -> bool:
            head = islice(self.rows(sheet), HEAD_LINES)
            return any(any(row) and roles_named(row, roles) == len(roles) for row in head)

        sheets = list(filter(holds_table, self.sheets)) or self.sheets
        if len(sheets) > 1:
            raise InputError(
                f"{self._origin} has several sheets; set `source.sheet` to one of {sheets}."
            )
        return sheets[0]

    def rows(self, name: str) -> Iterator[list[str]]:
        return islice(self._all_rows(name), self._source.skip_rows, None)

    def _all_rows(self, name: str) -> Iterator[list[str]]:
        """A cell that is merged downwards gives its value to each of its rows."""
        sheet, survey = self._book.get_sheet_by_name(name), self._surveys.get(name, Survey())
        if not sheet.start:
            return
        left, decimal = sheet.start[1], self._source.decimal or "."
        merged, uncalculated = defaultdict(list), defaultdict(list)
        for (top, column), (bottom, _) in sheet.merged_cell_ranges or survey.merged:
            merged[top].append((column - left, bottom))
        for number, column in survey.uncalculated:
            uncalculated[number].append(column - left)
        carried: dict[int, tuple[str, int]] = {}  # by column, a value and its last row
        for number, values in enumerate(sheet.iter_rows()):
            row = [_text(value, decimal) for value in values]
            for at in uncalculated.get(number, []):
                if 0 <= at < len(row):
                    row[at] = cells.NO_RESULT
            for at, bottom in merged.get(number, []):
                if 0 <= at < len(row):
                    carried[at] = row[at], bottom
            for at, (text, bottom) in carried.items():
                row[at] = text if number <= bottom else row[at]
            yield row


def _require_compact(survey: Survey, sheet: str) -> None:
    if survey.area > max(_MAX_EMPTY_AREA, 20 * survey.n_filled):
        far = " and ".join(map(address, sorted({survey.lowest, survey.rightmost})))
        raise InputError(
            f"{sheet} is nearly all empty, but reaches out to cell {far}; delete the stray cells "
            "that lie outside its table, or save it as CSV."
        )
    if survey.area > _MAX_AREA:
        raise InputError(
            f"{sheet} has {survey.area:,} cells, over the limit of {_MAX_AREA:,} for a workbook; "
            "save it as CSV."
        )


def _text(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):  # a workbook has no integers, and shows 15 digits
        return f"{cell:.0f}" if cell.is_integer() else f"{cell:.15g}".replace(".", decimal)
    return str(cell)
