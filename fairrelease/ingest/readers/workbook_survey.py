"""What a workbook's reader does not tell, from a pass over its XML that holds no cell."""

import posixpath
from dataclasses import dataclass, field
from functools import cache
from typing import IO, Self
from xml.etree import ElementTree
from xml.parsers import expat
from zipfile import ZipFile, is_zipfile

Cell = tuple[int, int]  # row and column, from 0


@dataclass
class Survey:
    """Of one sheet."""

    n_filled: int = 0
    lowest: Cell = (0, 0)
    rightmost: Cell = (0, 0)
    uncalculated: set[Cell] = field(default_factory=set)
    merged: list[tuple[Cell, Cell]] = field(default_factory=list)  # first and last

    @property
    def area(self) -> int:
        return (self.lowest[0] + 1) * (self.rightmost[1] + 1)

    def fill(self, last: Cell, n_cells: int = 1) -> None:
        self.n_filled += n_cells
        self.lowest = max(self.lowest, last)
        if last[1] > self.rightmost[1]:
            self.rightmost = last


def survey_workbook(content: IO[bytes]) -> dict[str, Survey]:
    """By sheet. The binary formats, .xls and .xlsb, give none."""
    if not is_zipfile(content):
        return {}
    with ZipFile(content) as book:
        if "xl/workbook.xml" in book.namelist():
            return _survey_excel(book)
        if "content.xml" in book.namelist():
            return _OpenDocument().scan(book, "content.xml").sheets
    return {}


def address(cell: Cell) -> str:
    """Such as BZ7."""
    letters, column = "", cell[1] + 1
    while column:
        column, letter = divmod(column - 1, 26)
        letters = chr(ord("A") + letter) + letters
    return f"{letters}{cell[0] + 1}"


def _survey_excel(book: ZipFile) -> dict[str, Survey]:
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
        self.survey, self.zeros, self.has_results = Survey(), set[Cell](), False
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
        self.sheets, self._survey = dict[str, Survey](), Survey()
        self._row = self._n_rows = self._column = 0

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        def number(name: str) -> int:
            return int(attributes.get(f"table:number-{name}", 1))

        if tag == "table:table":
            self._survey = self.sheets[attributes.get("table:name", "")] = Survey()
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
