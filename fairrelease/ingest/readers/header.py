"""Give each column of a file one name, and find the rows of labels that may follow its header."""

from collections.abc import Collection, Iterator, Sequence
from itertools import count

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairrelease.decaf.errors import InputError
from fairrelease.ingest.readers.cells import is_untyped

_MOST_LABEL_ROWS = 2  # survey tools write the questions, and then their own ids
_LEAST_ROWS, _MOST_ROWS = 20, 2_000  # that a label is compared with


class Header:
    """Settled by a file's first batch. `named` columns are found in any letter case."""

    def __init__(self, first: pa.Table, origin: str, named: Collection[str]) -> None:
        self._origin = origin
        spellings = {n.casefold(): n for n in sorted(set(named) - set(first.column_names))}
        titles = [t if t in named else spellings.get(t.casefold(), t) for t in first.column_names]
        self._indexes = set[int]()
        for position, cells in enumerate(first.columns):
            if titles[position]:
                break
            if _numbers_rows(cells):
                self._indexes.add(position)
            elif _has_values(cells):
                titles[position] = f"column_{position + 1}"
        self._names = list(distinct_names(titles))
        self.twins = {new: old for new, old in zip(self._names, titles, strict=True) if new != old}

    def apply(self, batch: pa.Table) -> pa.Table:
        for position, name in enumerate(self._names):
            if not name and position not in self._indexes and _has_values(batch[position]):
                raise InputError(
                    f"Column {position + 1} of {self._origin} has no name; name or remove it, or "
                    "give every name under `source.names`."
                )
        named = [position for position, name in enumerate(self._names) if name]
        return batch.rename_columns(self._names).select(named)


def label_rows(first: pa.Table) -> int:
    """How many rows at the top of a text file describe its columns, as questions or units do."""
    if len(first) < _LEAST_ROWS or not all(map(is_untyped, first.schema)):
        return 0
    head = first[:_MOST_ROWS].rename_columns([*map(str, range(first.num_columns))]).to_pandas()
    body = head[_MOST_LABEL_ROWS:]
    for position in range(_MOST_LABEL_ROWS):
        votes = (_is_label(cell, body[name]) for name, cell in head.iloc[position].items())
        n_labels = 0
        for is_label in votes:
            if is_label is False:
                return position
            n_labels += bool(is_label)
        if n_labels < 2:
            return position
    return _MOST_LABEL_ROWS


def _is_label(cell: str, others: pd.Series) -> bool | None:
    """None where the column cannot tell, as one of names cannot."""
    filled = others[others != ""]
    if not cell or filled.empty:
        return None
    if not any(map(str.isalpha, cell)) and cell != "%":
        return False if any(map(str.isdigit, cell)) else None
    if (filled == cell).any():
        return False
    are_figures = filled.str.fullmatch(r"[^A-Za-z]+").mean() > 0.9
    return True if are_figures or filled.nunique() <= len(filled) / 5 else None


def distinct_names(titles: Sequence[str]) -> Iterator[str]:
    """A second `age` becomes `age.1`, as in pandas."""
    taken, seen = set(titles), set[str]()
    for title in titles:
        if title and title in seen:
            title = next(name for n in count(1) if (name := f"{title}.{n}") not in taken)
            taken.add(title)
        seen.add(title)
        yield title


def _has_values(cells: pa.ChunkedArray) -> bool:
    return cells.type != pa.string() or bool(pc.any(pc.not_equal(cells, "")).as_py())


def _numbers_rows(cells: pa.ChunkedArray) -> bool:
    """As pandas and R do. Where a row was drawn twice, R calls the second 7.1."""
    if not (cells.type == pa.string() or pa.types.is_integer(cells.type)):
        return False
    texts = (cells[_MOST_LABEL_ROWS:] or cells).cast(pa.string())
    if pc.mean(pc.match_substring_regex(texts, r"^\d+(\.\d)?$")).as_py() != 1:
        return False
    numbers = texts.cast(pa.float64()).to_pandas()
    # Tables that were stacked count from the start again.
    return bool(numbers.nunique() > len(numbers) / 2 or numbers.min() <= 1)
