"""What the parsers of text cells share."""

import json
import re
from collections.abc import Callable, Mapping, Sequence

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairrelease.decaf.errors import InputError

UNKNOWN = ["?", "na", "n/a", "#n/a", "nan", "null", r"\n", ".", "<na>"]
_NO_VALUE = [*UNKNOWN, "-", "none", "nat"]
_SPREADSHEET_ERROR = r"#[¡¿]?[a-zé/0_]+[!?]|#n(v|/d|/b)|err:\d{3}"  # such as #DIV/0!
_MARKS = "(?i)" + "|".join([*map(re.escape, _NO_VALUE), _SPREADSHEET_ERROR])
_PLACEHOLDER = rf"{_MARKS}|[09 ./:-]+|-\d(\.0)?"

Parser = Callable[[pd.Series], pd.Series]


class MisfitError(Exception):
    """The rows at these positions do not fit the parser that a sample of their column gave."""

    def __init__(self, name: str, positions: pd.Index) -> None:
        self.name, self.positions = name, positions


def matches(cells: pd.Series, pattern: str) -> pd.Series:
    """Which cells match the whole pattern, as `str.fullmatch` says, trying each text only once."""
    text = pa.array(cells, pa.large_string())
    encoded = (
        text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
    ).dictionary_encode()
    found = pc.match_substring_regex(encoded.dictionary, f"^(?:{pattern})$").take(encoded.indices)
    return pd.Series(found.fill_null(False).to_numpy(zero_copy_only=False), cells.index)


def once_a_value(parser: Parser, cells: pd.Series) -> pd.Series:
    """Parse each distinct text once, and give every row its result.

    A misfit is then reported by the first row that has it.
    """
    if cells.dtype != "str":
        return parser(cells)
    codes = cells.factorize(use_na_sentinel=False)[0]
    firsts = cells[~pd.Index(codes).duplicated()]
    return parser(firsts).take(codes).set_axis(cells.index)


def mapped(cells: pd.Series, spellings: Mapping[str, str]) -> pd.Series:
    """What a column's `map` makes of each text, and missing where it is silent."""
    values = pd.Series(spellings, dtype="str").replace(["null", "~"], "")
    loose = dict(zip(_loosely(values.index.to_series()), values, strict=True))
    return cells.map(values).astype("str").fillna(_loosely(cells).map(loose).astype("str"))


def _loosely(cells: pd.Series) -> pd.Series:
    """1.0 as 1, and True as true."""
    whole = cells.str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)
    return whole.mask(matches(whole, "(?i)true|false"), whole.str.lower())


def without_marks(cells: pd.Series) -> pd.Series:
    """Make cells such as NA and ? missing, which is all they can mean among numbers or dates."""
    is_mark = matches(cells, _MARKS)
    return cells.mask(is_mark) if is_mark.any() else cells


def require_fit(cells: pd.Series, fits: pd.Series) -> None:
    """Raise `MisfitError` for the filled cells that do not fit."""
    if len(misfits := cells.index[cells.notna() & ~fits]):
        raise MisfitError(cells.name, misfits)


def first_row(cells: pd.Series) -> str:
    """Say where the first of these cells is, so that a message need not quote it."""
    return f"first in data row {cells.index.min() + 1}"


def declare(column: pd.Series, problem: str, choices: str) -> InputError:
    """The error that asks the owner to declare a column's type as one of `choices`."""
    remedy = f"under `columns`, set its `type` to {choices}"
    return InputError(f"Column {column.name!r} {problem}; {remedy}.")


def as_missing(cells: pd.Series) -> str:
    """Advise listing these cells as missing, in their column alone.

    They are quoted only if they are plain placeholders, such as 0 or 99/99/9999.
    """
    distinct = cells.drop_duplicates()
    are_placeholders = len(distinct) <= 3 and matches(distinct, _PLACEHOLDER).all()
    listed = ", ".join(map(yaml_scalar, distinct)) if are_placeholders else "THE_TEXT"
    return f"under `columns` add `{yaml_scalar(str(cells.name))}: {{missing: [{listed}]}}`"


def yaml_scalar(text: str) -> str:
    """Any text as one line of YAML that means just that text."""
    if re.fullmatch(r"\w[\w./-]*", text):
        return text
    return json.dumps(text, ensure_ascii=not text.isprintable())


def entity_key_line(names: Sequence[str]) -> str:
    """The config line that names these columns as the entity key."""
    listed = ", ".join(map(yaml_scalar, names))
    return f"`entity_key: {listed}`" if len(names) == 1 else f"`entity_key: [{listed}]`"
