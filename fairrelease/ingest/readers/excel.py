"""Read a sheet of an Excel or OpenDocument workbook as text, since a column may mix its types.

Calamine reads the cells. A pass over the XML comes first, for what calamine does not tell: formulas
that have no saved result, merged cells, and a stray cell so far out that the sheet would not fit
in memory.
"""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, islice
from typing import IO, Any, Self
from xml.etree import ElementTree
from xml.etree.ElementTree import ParseError
from xml.parsers import expat
from xml.parsers.expat import ExpatError
from zipfile import BadZipFile, ZipFile, is_zipfile

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from fairrelease.config import Source
from fairrelease.decaf.errors import InputError, did_you_mean
from fairrelease.errors import SourceSettingError
from fairrelease.ingest.readers import cells
from fairrelease.ingest.readers.cells import HEAD_LINES, find_header, roles_named, text_batches

Cell = tuple[int, int]  # row and column, from 0

# A sheet is held whole, from A1 to its last cell, at 32 bytes a cell.
_MAX_AREA, _MAX_EMPTY_AREA = 50_000_000, 5_000_000
_UNREADABLE = (CalamineError, BadZipFile, ExpatError, ParseError, KeyError)


@dataclass
class SheetSurvey:
    """How far one sheet's filled cells reach, and which are merged or were never calculated."""

    n_filled: int = 0
    lowest: Cell = (0, 0)
    rightmost: Cell = (0, 0)
    uncalculated: set[Cell] = field(default_factory=set)
    merged: list[tuple[Cell, Cell]] = field(default_factory=list)  # first and last

    @property
    def area(self) -> int:
        """The number of cells from A1 to the last filled row and column."""
        return (self.lowest[0] + 1) * (self.rightmost[1] + 1)

    def fill(self, last: Cell, n_cells: int = 1) -> None:
        """Count filled cells, of which `last` is the lowest and rightmost."""
        self.n_filled += n_cells
        self.lowest = max(self.lowest, last)
        if last[1] > self.rightmost[1]:
            self.rightmost = last


def survey_workbook(content: IO[bytes]) -> dict[str, SheetSurvey]:
    """Survey each sheet from its XML. The binary formats, .xls and .xlsb, give none."""
    if not is_zipfile(content):
        return {}
    with ZipFile(content) as book:
        if "xl/workbook.xml" in book.namelist():
            return _survey_excel(book)
        if "content.xml" in book.namelist():
            return _OpenDocument().scan(book, "content.xml").sheets
    return {}


def address(cell: Cell) -> str:
    """A cell's name in a spreadsheet, such as BZ7."""
    letters, column = "", cell[1] + 1
    while column:
        column, letter = divmod(column - 1, 26)
        letters = chr(ord("A") + letter) + letters
    return f"{letters}{cell[0] + 1}"


def _survey_excel(book: ZipFile) -> dict[str, SheetSurvey]:
    index = ElementTree.fromstring(book.read("xl/workbook.xml"))
    links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
    paths = {link.get("Id"): posixpath.join("/xl", link.get("Target", "")) for link in links}
    is_stale = index.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
    surveys = {}
    for sheet in index.iterfind("{*}sheets/{*}sheet"):
        link = next(value for key, value in sheet.items() if key.endswith("}id"))
        found = _ExcelSheet().scan(book, paths[link].lstrip("/"))
        # Some writers save 0 for every formula, and ask Excel to calculate when it opens the file.
        if is_stale and not found.has_results:
            found.survey.uncalculated |= found.zeros
        surveys[sheet.get("name", "")] = found.survey
    return surveys


class _Scanner:
    def scan(self, book: ZipFile, path: str) -> Self:
        parser = expat.ParserCreate()
        parser.StartElementHandler, parser.EndElementHandler = self.start, self.end
        parser.CharacterDataHandler = self.text
        with book.open(path) as xml:
            parser.ParseFile(xml)
        return self

    def start(self, tag: str, attributes: dict[str, str]) -> None: ...

    def end(self, tag: str) -> None: ...

    def text(self, characters: str) -> None: ...


class _ExcelSheet(_Scanner):
    def __init__(self) -> None:
        self.survey, self.zeros, self.has_results = SheetSurvey(), set[Cell](), False
        self._row = self._column = -1
        self._inside, self._value, self._is_formula, self._is_text = "", "", False, False

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._inside = tag = tag.rpartition(":")[2]
        if tag == "row":
            self._row, self._column = int(attributes.get("r", self._row + 2)) - 1, -1
        elif tag == "c":
            letters = attributes.get("r", "").rstrip("0123456789")
            self._column = _column_number(letters) if letters else self._column + 1
            self._value, self._is_formula, self._is_text = "", False, attributes.get("t") == "str"
        elif tag == "f":
            self._is_formula = True

    def text(self, characters: str) -> None:
        if self._inside in ("v", "t"):
            self._value = characters

    def end(self, tag: str) -> None:
        self._inside, cell = "", (self._row, self._column)
        if tag.rpartition(":")[2] != "c":
            return
        if self._value:
            self.survey.fill(cell)
        if not self._is_formula:
            return
        if self._value == "0":
            self.zeros.add(cell)
        elif self._value or self._is_text:  # text may be empty
            self.has_results = True
        else:
            self.survey.uncalculated.add(cell)


class _OpenDocument(_Scanner):
    """One element may stand for many equal rows or cells."""

    def __init__(self) -> None:
        self.sheets, self._survey = dict[str, SheetSurvey](), SheetSurvey()
        self._row = self._n_rows = self._column = 0

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        def number(name: str) -> int:
            return int(attributes.get(f"table:number-{name}", 1))

        if tag == "table:table":
            self._survey = self.sheets[attributes.get("table:name", "")] = SheetSurvey()
            self._row = self._n_rows = 0
        elif tag == "table:table-row":
            self._row, self._column = self._row + self._n_rows, 0
            self._n_rows = number("rows-repeated")
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            cell, n_columns = (self._row, self._column), number("columns-repeated")
            self._column += n_columns
            if "office:value-type" in attributes:
                last = self._row + self._n_rows - 1, self._column - 1
                self._survey.fill(last, self._n_rows * n_columns)
            if number("rows-spanned") > 1:
                self._survey.merged.append((cell, (cell[0] + number("rows-spanned") - 1, cell[1])))


@cache
def _column_number(letters: str) -> int:
    return sum((ord(c) - ord("A") + 1) * 26**at for at, c in enumerate(letters.upper()[::-1])) - 1


def read_excel(
    content: IO[bytes], origin: str, source: Source, roles: Sequence[str]
) -> Iterator[pa.Table]:
    """A sheet's table, in batches of text. `roles` are columns that its header should have."""
    rows = sheet_rows(content, origin, source, roles)
    head = list(islice(rows, HEAD_LINES))
    start = 0 if source.names else find_header(head, roles)
    numbered = enumerate(chain(head, rows), source.skip_rows + 1)
    yield from text_batches(islice(numbered, start, None), source.names, origin, ",")


def sheet_rows(
    content: IO[bytes], origin: str, source: Source, roles: Sequence[str]
) -> Iterator[list[str]]:
    """The rows of the source's sheet as text. By default, it is the one with the `roles`."""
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
            raise SourceSettingError(
                f"{self._origin} has several sheets", f"set `source.sheet` to one of {sheets}."
            )
        return sheets[0]

    def rows(self, name: str) -> Iterator[list[str]]:
        return islice(self._all_rows(name), self._source.skip_rows, None)

    def _all_rows(self, name: str) -> Iterator[list[str]]:
        """A cell that is merged downwards gives its value to each of its rows."""
        sheet, survey = self._book.get_sheet_by_name(name), self._surveys.get(name, SheetSurvey())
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


def _require_compact(survey: SheetSurvey, sheet: str) -> None:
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
