"""What `check` tells the owner of a private release to come. It spends nothing, and is exact."""

from fairrelease.core.config import Config
from fairrelease.core.differential import plan
from fairrelease.core.sources.table import SourceTable
from fairrelease.decaf.differential.domain import Domain
from fairrelease.decaf.differential.known import Known
from fairrelease.decaf.table.rows import RealRows

_NOTICEABLE = 0.05  # of the rows


def privacy_outlook(config: Config, source: SourceTable, spent: float) -> list[str]:
    """Notes. It raises where a run would refuse the source."""
    privacy, rows = plan.privacy_of(config), plan.modelled_rows(source.rows, source.types)
    everyone = RealRows.of(rows, source.rows[config.entity_key])
    unsampled = source.counter.rows / len(rows)
    # Of a sampled source with a key, this may be too many; the run counts them exactly.
    people = everyone.n_people * unsampled
    plan.require_fit_source(config, rows.shape[1], lambda n: people >= n, source.entity_key)
    least = plan.model_allowance(privacy.guarantee).people_of_a_value(rows.shape[1])
    notes = [f"With this `epsilon`, a value is found if about {least:,} people have it"]
    for name, column in rows.items():
        told, blank = config.column(name), Domain.of_type(column)
        known = Known.of(blank, told.values, told.range)
        if known.values:
            is_lost = ~blank.plain(column).isin(known.values).to_numpy()
            why = "is not among its `values`"
        elif not blank.is_number:
            is_lost = everyone.support([name]) * unsampled < least
            why = "is rarer than that; to keep them, declare its `values` from a public list"
        else:
            continue
        if (share := (is_lost & column.notna().to_numpy()).mean()) >= _NOTICEABLE:
            notes.append(f"In column {name!r}, {share:.0%} of the rows have a value that {why}")
    if privacy.budget and spent + privacy.epsilon > privacy.budget + 1e-6:
        notes.append(f"Of the privacy budget, {spent:.4g} is spent, so a changed source is blocked")
    elif not privacy.budget:
        notes.append("`privacy` has no `budget`, so nothing stops its releases from adding up")
    return notes
