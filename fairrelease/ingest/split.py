"""Hold a fifth of the rows out for the audit, the same ones night after night.

Of a large source, each side gets a sample. No seed is involved, so trying another seed does not
draw another audit.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairrelease.config import Config
from fairrelease.decaf.concealment.people import Key
from fairrelease.decaf.fairness.attributes import Grouping, plain_attributes
from fairrelease.decaf.schema.columns import as_text, is_number
from fairrelease.decaf.schema.roles import is_favourable
from fairrelease.decaf.schema.scales import primitive, primitive_table
from fairrelease.errors import BlockedError
from fairrelease.tables import joined, rows_within, to_arrow, to_frame

HELD_OUT_ONE_IN = 5
ROW_HASH = "(row hash)"  # a column that stands for a row's cells, where some are not stored
MAX_TRAINING_ROWS, MAX_HELD_OUT_ROWS = 250_000, 100_000
_MAX_CELLS = 12_000_000  # on either side
_SMALL_GROUP_ROWS = 2_000
_BUCKET_ROWS = 1_000_000


@dataclass(frozen=True)
class SplitRows:
    """A source's training and held-out rows.

    The first `even_rows` of `train` are an even sample, and the rest top small groups up.
    """

    train: pd.DataFrame
    held_out: pd.DataFrame
    even_rows: int
    weights: np.ndarray | None  # how many people a training row stands for, if that differs


def split_rows(
    config: Config,
    parts: Callable[[], Iterator[pd.DataFrame]],
    key: Key | None = None,
    whole: Sequence[str] = (),
    most: float = 1,
) -> SplitRows:
    """Divide a source into training and held-out rows, sampling each side if it is large.

    `parts` is read twice. In between, only a few bytes are held for every row. Rows that agree
    in the columns of `whole` are taken together, and at `most` that share of all rows is.
    """
    key = key or Key(config.entity_key)
    unique, held_out, classes, n_columns = _survey(config, parts(), key, whole)
    most_held_out = held_out_limit(n_columns)
    most_train = rows_within(_MAX_CELLS, n_columns, MAX_TRAINING_ROWS)
    draws = _draws(unique)
    rate = np.float32(min(most, most_train / max((~held_out).sum(), 1)))
    wanted = [_top_up(codes, held_out, most_train) for codes in classes]
    rates = np.maximum.reduce(wanted).clip(rate)
    if whole:
        rates = pd.Series(rates).groupby(unique).transform("max").to_numpy()

    even = ~held_out & (draws < rate)
    extra = ~held_out & ~even & (draws < rates)
    audited = held_out & (draws < min(most, most_held_out / max(held_out.sum(), 1)))
    even_rows, extra_rows, audited_rows = _gather(parts(), [even, extra, audited])
    train, held = to_frame(joined(even_rows + extra_rows)), to_frame(joined(audited_rows))
    for side in train, held:
        if not 0 < is_favourable(primitive(side[config.target]), config.favourable).mean() < 1:
            raise BlockedError(
                "the training or the held-out rows lack one of the two outcomes; supply more rows, "
                "or an `entity_key` that has more values"
            )
    weights = 1 / np.append(rates[even], rates[extra]) if extra.any() else None
    return SplitRows(train, held, int(even.sum()), weights)


def split_unlabelled(
    config: Config,
    parts: Callable[[], Iterator[pd.DataFrame]],
    key: Key,
    share: float,
    whole: Sequence[str] = (),
) -> tuple[pd.DataFrame, pd.DataFrame, float]:
    """Divide the rows that lack a target likewise, where that `share` of the others is used.

    Returns both sides, and how many rows each stands for if they are too many for that share.
    """
    unique, held_out, _, n_columns = _survey(config, parts(), key, whole)
    rate = min(share, audited_rows(len(unique), n_columns) / len(unique))
    is_used = _draws(unique) < rate
    train, held = _gather(parts(), [is_used & ~held_out, is_used & held_out])
    return to_frame(joined(train)), to_frame(joined(held)), share / rate


def audited_rows(n_rows: int, n_columns: int) -> float:
    """How many of a source's rows the two sides hold together, without small groups' extra rows."""
    held_out = n_rows / HELD_OUT_ONE_IN
    most_train = rows_within(_MAX_CELLS, n_columns, MAX_TRAINING_ROWS)
    return min(held_out, held_out_limit(n_columns)) + min(n_rows - held_out, most_train)


def held_out_limit(n_columns: int) -> int:
    """The most rows that are held out of a table of this width."""
    return rows_within(_MAX_CELLS // 2, n_columns, MAX_HELD_OUT_ROWS)


def is_held_out(table: pd.DataFrame, config: Config) -> np.ndarray:
    """Which rows are held out: by a hash of the entity key, or else of the row itself.

    Equal rows are numbered first, so that they can fall on different sides.
    """
    return _survey(config, [table], Key(config.entity_key))[1]


def _survey(
    config: Config, parts: Iterable[pd.DataFrame], key: Key, whole: Sequence[str] = ()
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray], int]:
    """For every row: a hash to sample it by, its side, and the codes of its group and outcome."""
    together = []
    hashes, sides, groups, outcomes, numbers = [], [], [], [], dict[str, int]()
    finest = Grouping(plain_attributes(config.protected, config.cuts))
    for part in parts:
        hashes.append(part[ROW_HASH].to_numpy() if ROW_HASH in part else row_hashes(part))
        if whole:
            together.append(row_hashes(part[list(whole)]))
        if key.names:
            by_person = row_hashes(part[key.names]) % HELD_OUT_ONE_IN == 0
            sides.append(np.where(key.links(part), by_person, -1).astype("i1"))
        roles = primitive_table(part[[*config.protected, config.target]])
        codes, names = pd.factorize(finest.groups(roles))
        groups.append(np.array([numbers.setdefault(n, len(numbers)) for n in names], "i4")[codes])
        outcomes.append(is_favourable(roles[config.target], config.favourable).view("i1"))
    unique = _made_unique(np.concatenate(hashes))
    held_out = unique % HELD_OUT_ONE_IN == 0
    if sides:
        held_out = np.where((side := np.concatenate(sides)) < 0, held_out, side == 1)
    n_columns = part.shape[1] - (ROW_HASH in part)
    unique = np.concatenate(together) if whole else unique
    return unique, held_out, [np.concatenate(groups), np.concatenate(outcomes)], n_columns


def _draws(hashes: np.ndarray) -> np.ndarray:
    """Turn each hash into a number between 0 and 1, by which its row is sampled."""
    return (hashes >> np.uint64(40)).astype(np.float32) / 2**24


def _top_up(codes: np.ndarray, held_out: np.ndarray, most_rows: int) -> np.ndarray:
    """For every row, the rate of sampling that would give its class enough training rows."""
    sizes = np.bincount(codes[~held_out], minlength=int(codes.max()) + 1)
    enough = min(_SMALL_GROUP_ROWS, most_rows / 4 / len(sizes))
    return (enough / sizes.clip(1)).clip(max=1).astype(np.float32)[codes]


def _gather(parts: Iterable[pd.DataFrame], choices: list[np.ndarray]) -> list[list]:
    gathered: list[list] = [[] for _ in choices]
    start = 0
    for part in parts:
        for tables, chosen in zip(gathered, choices, strict=True):
            tables.append(to_arrow(part[chosen[start : start + len(part)]]))
        start += len(part)
    return gathered


def _made_unique(hashes: np.ndarray) -> np.ndarray:
    """Mix each hash, in place, with how often it came before."""
    n_buckets = len(hashes) // _BUCKET_ROWS + 1
    buckets = (hashes % n_buckets).astype(np.uint16)
    for bucket in range(n_buckets):
        rows = pd.Series(hashes[buckets == bucket])
        hashes[buckets == bucket] = _hash({"row": rows, "nth": rows.groupby(rows).cumcount()})
    return hashes


def row_hashes(table: pd.DataFrame) -> np.ndarray:
    """A hash of each row's values, which does not depend on the columns' order or dtypes."""
    return _hash({name: _canonical(primitive(table[name])) for name in sorted(table)})


def _canonical(column: pd.Series) -> pd.Series:
    """The same for 7 and 7.0, so that a new row cannot move old ones by changing a dtype.

    A number is hashed by its bits as a float, or as an integer where a float would round it.
    """
    if not is_number(column):
        return as_text(column)
    bits = column.to_numpy(float, na_value=np.nan).view(np.uint64)
    if column.dtype.kind in "iu":
        whole = column.fillna(0).to_numpy()
        is_large = (whole > 2**53) | (whole.astype(float) < -(2**53))
        bits = np.where(is_large, whole.astype(np.uint64), bits)
    return pd.Series(bits, column.index)


def _hash(columns: dict[str, pd.Series]) -> np.ndarray:
    return pd.util.hash_pandas_object(pd.DataFrame(columns), index=False).to_numpy(copy=True)
