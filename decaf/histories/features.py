"""What teams make of histories: each main row's aggregates of its children, and the row before it.

Repair sees these features, and the audit trains on them.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from ..schema.columns import as_text, feature, is_number, places_among
from ..schema.rows import RARE_BELOW, RealRows
from .linked import MAIN, Linked

_MOST_SHARES = 12  # of a column's categories, the commonest
_MOST_FEATURES = 150  # of one child table
_EXTREMES, _LATEST = ("lowest", "highest"), "latest"


def is_extreme(name: str) -> bool:
    """Whether a feature is of one child alone, such as the highest or the latest.

    Teams choose among those as they like, so the fair score rests on none, and is theirs with any.
    """
    return any(feature("", what)[:-1] in name for what in (*_EXTREMES, _LATEST))


def earlier(name: str) -> str:
    """The name of the feature that has a column's value in the owner's row before."""
    return feature(name, "last")


def count_of(table: str) -> str:
    """The name of the feature that says how many rows of a table belong to a row or a person."""
    return feature(table or "person", "rows")


def is_count(name: str) -> bool:
    """Whether `count_of` gave a column its name."""
    return name.endswith(feature("", "rows"))


def usual_inputs(table: pd.DataFrame, target: str) -> list[str]:
    """The columns that a model learns from: all but the target, in this row or the one before."""
    return [name for name in table if name not in (target, earlier(target))]


@dataclass(frozen=True)
class HistoryFeatures:
    """Which features are made, so that real and generated rows get the same ones.

    Attributes:
        lagged: The main table's columns that are also taken from the row before.
        summarised: By child table and column, the categories whose shares are taken, or None for
            a number, of which the mean, the lowest and the highest are. Each also gives its latest.
    """

    lagged: list[str]
    summarised: dict[str, dict[str, list[str] | None]]

    @classmethod
    def fit(cls, concealed: Linked, lagged: Collection[str]) -> Self:
        """Choose the categories from primitive rows that have no rare value."""
        summarised: dict[str, dict[str, list[str] | None]] = {}
        for name in concealed.parents:
            rows = concealed.rows(name)
            most = np.clip(_MOST_FEATURES // max(rows.table.shape[1], 1), 2, _MOST_SHARES)
            summarised[name] = {n: common_categories(rows, n, most) for n in rows.table}
        return cls(list(lagged), summarised)

    def __call__(self, linked: Linked) -> pd.DataFrame:
        """The features of each row of the main table, from primitive rows."""
        main, places = linked.tables[MAIN], linked.places(MAIN)
        made = {earlier(name): shifted(main[name], places) for name in self.lagged}
        if self.lagged:
            made[feature("person", "earlier rows")] = pd.Series(places, main.index)
        for child in linked.children(MAIN):
            made |= self.aggregates(linked, child)
        return pd.DataFrame(made, main.index, copy=False)

    def beside(self, linked: Linked) -> pd.DataFrame:
        """The main table with its features as further columns."""
        return pd.concat([linked.tables[MAIN], self(linked)], axis=1)

    def aggregates(self, linked: Linked, name: str) -> dict[str, np.ndarray]:
        """For each row of a table's parent, what its rows add up to, and those under them."""
        counts = linked.counts(name)
        made = {count_of(name): counts, **dict(self._of_columns(linked, name, counts))}
        for child in linked.children(name):
            for what, values in self.aggregates(linked, child).items():
                if not any(feature("", extreme) in what for extreme in _EXTREMES):
                    made[feature(what, f"mean over {name}")] = _means(values, counts)
        return made

    def _of_columns(
        self, linked: Linked, name: str, counts: np.ndarray
    ) -> Iterator[tuple[str, np.ndarray]]:
        columns: Mapping[str, list[str] | None] = self.summarised[name]
        for column, categories in columns.items():
            values, title = linked.tables[name][column], f"{name}.{column}"
            if categories is None:
                numbers = values.to_numpy(float, na_value=np.nan)
                yield feature(title, "mean"), _means(numbers, counts)
                for what, extreme in zip(_EXTREMES, (np.fmin, np.fmax), strict=True):
                    yield feature(title, what), _reduced(extreme, numbers, counts)
                yield feature(title, _LATEST), _latest(numbers, counts)
                continue
            codes = places_among(pd.Index(categories), values)
            for code, category in enumerate(categories):
                yield feature(title, f"share of {category}"), _means((codes == code) * 1.0, counts)
                yield feature(title, f"{_LATEST} is {category}"), _latest(codes == code, counts)


def common_categories(rows: RealRows, name: str, most: int) -> list[str] | None:
    """The commonest of a column's categories that many people have, or None for a number."""
    if is_number(rows.table[name]):
        return None
    common = as_text(rows.table[name])[rows.support([name]) >= RARE_BELOW].value_counts()
    return common.index[: most if len(common) > 2 else 1].tolist()  # one share tells the other


def shifted(column: pd.Series, places: np.ndarray) -> pd.Series:
    """Each row's value in its owner's row before, and a missing one in a first row."""
    if is_number(column) or pd.api.types.is_bool_dtype(column):
        column = pd.Series(column.to_numpy(float, na_value=np.nan), column.index)
    return column.shift().where(places > 0)


def _means(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    is_known = np.isfinite(values)
    sums, sizes = (_reduced(np.add, v, counts) for v in (np.where(is_known, values, 0), is_known))
    return sums / np.where(sizes > 0, sizes, np.nan)


def _latest(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.where(counts > 0, np.append(values, np.nan)[counts.cumsum() - 1], np.nan)


def _reduced(operation: np.ufunc, values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Combine each owner's values, which lie together. One without any gets NaN."""
    found, starts = np.full(len(counts), np.nan), (counts.cumsum() - counts)[counts > 0]
    found[counts > 0] = operation.reduceat(values.astype(float), starts)
    return found
