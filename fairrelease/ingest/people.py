"""Screen a source for people that its config does not mention, and for labels of their own."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa
from pandas.api.types import is_string_dtype

from fairrelease.config import Config
from fairrelease.decaf.concealment.labels import Withheld, find_withheld_labels
from fairrelease.decaf.concealment.people import Key, Repeats, find_repeats
from fairrelease.decaf.concealment.personal import BIRTH_DATES, personal_kind
from fairrelease.decaf.schema.columns import is_number
from fairrelease.ingest.parsing.identifiers import is_named_as_id
from fairrelease.ingest.parsing.text import yaml_scalar
from fairrelease.tables import cell_sizes, to_series

_TELLING_ROWS, _LONGEST_LABEL = 500, 200


@dataclass(frozen=True)
class Screening:
    key: Key  # by which people are counted
    repeats: Repeats | None  # where that is not the config's
    withheld: dict[str, Withheld]  # undeclared text columns that may not be published as they are

    @property
    def notes(self) -> list[str]:
        if not self.repeats:
            return []
        return [
            f"Rows repeat per person or household ({self.repeats}), so those count as one. If "
            "another column says whose row it is, name it as `entity_key`. If they are strangers', "
            "give that column `public: true` under `columns`"
        ]


def screen(
    rows: pd.DataFrame,
    modelled: pd.DataFrame,
    types: Mapping[str, str],
    config: Config | None = None,
    protected: list[str] | None = None,
) -> Screening:
    """`modelled` is `rows` as a model would see them. Without a config, give `protected`."""
    key = Key(config.entity_key if config else [])
    protected = config.protected if config else protected or []
    public, labels = (config.public_columns, config.published_labels) if config else ([], protected)
    unused = [name for name in types if types[name] in ("id", "drop")]
    identifiers = [
        name for name in unused if name in key.names or _is_label(rows[name], types[name])
    ]
    table = modelled.assign(**{name: rows[name] for name in identifiers})
    if repeats := find_repeats(key.rows(table, rows), protected, identifiers, public, labels):
        key = repeats.key
    real = key.rows(modelled, rows)
    return Screening(key, repeats, find_withheld_labels(real, labels, protected, public))


def question(name: str, why: Withheld) -> str:
    """For a column that only the source's owner can judge, the two lines that would settle it."""
    column = yaml_scalar(name)
    return (
        f"Column {name!r} holds {why.reason}. If they are names or reference numbers, a release "
        f"would give them away. Under `columns`, add `{column}: {{type: id}}` for made-up values "
        f"or, if they are no secret, `{column}: {{type: categorical}}`."
    )


def may_say_whose(batch: pa.Table, name: str) -> bool:
    """Such a column tells people apart even if `keep` leaves it out of the release."""
    cells = batch[name][:_TELLING_ROWS]
    if pa.types.is_nested(cells.type) or cell_sizes(cells).max(initial=0) > _LONGEST_LABEL:
        return False
    return _is_label(to_series(cells).rename(name), "drop")


def _is_label(column: pd.Series, kind: str) -> bool:
    """A column may be dropped for any reason, and may be of any type."""
    if not (is_number(column) or is_string_dtype(column.dtype) or column.dtype == "category"):
        return False
    return (
        kind == "id" or is_named_as_id(column) or personal_kind(column) not in (None, BIRTH_DATES)
    )
