"""What `check` tells the owner of a private release to come. It spends nothing, and is exact."""

import numpy as np

from fairrelease.core.audit.forecast import Forecast
from fairrelease.core.config import Config
from fairrelease.core.differential import plan
from fairrelease.core.sources.table import SourceTable
from fairrelease.decaf.differential.domain import Domain
from fairrelease.decaf.differential.known import Known
from fairrelease.decaf.table.rows import RealRows

_NOTICEABLE = 0.05  # of the rows


def privacy_forecast(config: Config, source: SourceTable, spent: float) -> Forecast:
    """It raises where a run would refuse the source."""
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
    most = privacy.rows_per_person or len(rows)
    if (share := 1 - np.bincount(everyone.people).clip(max=most).sum() / len(rows)) >= _NOTICEABLE:
        notes.append(f"`privacy.rows_per_person` leaves {share:.0%} of the rows out, and unjudged")
    obstacles = [
        f"Only one group of {name!r} is large enough to judge under the noise, which takes about "
        f"{needed:,} people; supply more, or raise `privacy.epsilon`."
        for name in config.protected
        if (needed := plan.people_of_a_group(config, privacy.guarantee))
        > source.counter.counts.second_largest[name] * everyone.n_people / len(rows)
    ]
    return Forecast([f"{note}." for note in notes], obstacles, {}, None)
