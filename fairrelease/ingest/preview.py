"""What a source promises before any training: its bias, its proxies and its groups."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.stats.contingency import crosstab, expected_freq

from fairrelease.auditing.results import MIN_SHOWN_PEOPLE
from fairrelease.config import Config
from fairrelease.decaf.discovery.search import coarse_codes
from fairrelease.decaf.schema.roles import partitions
from fairrelease.decaf.schema.scales import primitive_table
from fairrelease.ingest.table import SourceTable

_LEVELS = 10
_GROUP_ROWS = 10 * MIN_SHOWN_PEOPLE  # a smaller group's rate is mostly chance


def bias(config: Config, source: SourceTable) -> Iterator[str]:
    for name in config.protected:
        groups = source.counter.groups.loc[name]
        large = groups[groups["rows"] >= min(_GROUP_ROWS, groups["rows"].nlargest(2).min())]
        rates = (large["favourable"] / large["rows"])[large["rows"] >= MIN_SHOWN_PEOPLE]
        if len(rates) > 1:
            yield (
                f"Bias by {name}: a gap of {rates.max() - rates.min():.3f} in the favourable rate, "
                f"between {rates.idxmax()} and {rates.idxmin()}."
            )


def proxies(config: Config, source: SourceTable) -> dict[str, pd.Series]:
    """For each protected column, every other column's Cramér's V with it, strongest first."""
    rows = primitive_table(source.modelled_rows)
    groups = partitions(rows, config.protected, config.cuts)
    rows = rows.drop(columns=config.target).assign(**{n: groups[n] for n in config.protected})
    codes = pd.DataFrame(coarse_codes(rows, _LEVELS), columns=rows.columns)
    return {
        name: codes.drop(columns=name).apply(_association, other=codes[name]).nlargest(5)
        for name in config.protected
        if codes.shape[1] > 1
    }


def people_by_group(config: Config, source: SourceTable) -> pd.Series:
    """By partition and group. With an entity key, of a large source only those in its sample."""
    if not source.entity_key:
        return source.counter.groups["rows"]
    people = pd.Series(source.key.people(source.rows))
    roles = primitive_table(source.rows[config.protected])
    groups = partitions(roles, config.protected, config.cuts)
    return pd.concat({name: people.groupby(own).nunique() for name, own in groups.items()})


def _association(codes: pd.Series, other: pd.Series) -> float:
    """Cramér's V, less what chance would give (Bergsma, 2013)."""
    counts = crosstab(codes, other).count
    expected, sides = expected_freq(counts), np.subtract(counts.shape, 1)
    excess = ((counts - expected) ** 2 / expected).sum() - sides.prod()
    return float(np.sqrt(max(excess, 0) / len(codes) / max(sides.min(), 1)))
