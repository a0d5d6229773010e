"""What `check` tells the owner of a private release to come. It spends nothing, and is exact."""

from functools import partial

import numpy as np
import pandas as pd

from fairrelease.core.audit.forecast import Forecast
from fairrelease.core.config import Config
from fairrelease.core.differential import plan
from fairrelease.core.differential.sizes import Bars
from fairrelease.core.errors import InputError
from fairrelease.core.sources.table import SourceTable
from fairrelease.decaf.differential.budget import require_people
from fairrelease.decaf.differential.domain import Domain
from fairrelease.decaf.differential.known import Known
from fairrelease.decaf.table.roles import require_groups
from fairrelease.decaf.table.rows import RealRows
from fairrelease.decaf.table.scales import primitive

_NOTICEABLE = 0.05  # of the rows


def privacy_forecast(config: Config, source: SourceTable, spent: float) -> Forecast:
    """It raises where a run would refuse the source."""
    privacy, rows = plan.privacy_of(config), plan.modelled_rows(source.rows, source.types)
    everyone = RealRows.of(rows, source.rows[config.entity_key])
    unsampled = source.counter.rows / len(rows)
    # Of a sampled source with a key, this may be too many; the run counts them exactly.
    people = everyone.n_people * unsampled
    needed = partial(plan.fewest_people, config, rows.shape[1])
    require_people(lambda least: people >= least, privacy.guarantee, needed)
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
    n_releases = int((privacy.budget - spent) / privacy.epsilon + 1e-6)
    room = f"allows {n_releases:,} more with a changed source"
    notes.append(
        f"The privacy budget is {privacy.budget:g}, for all releases together. Of that, "
        f"{spent:.4g} is spent, which {room if n_releases > 0 else 'blocks a changed source'}"
    )
    most = privacy.rows_per_person or len(rows)
    if (share := 1 - np.bincount(everyone.people).clip(max=most).sum() / len(rows)) >= _NOTICEABLE:
        notes.append(f"`privacy.rows_per_person` leaves {share:.0%} of the rows out, and unjudged")
    bars, obstacles = Bars.of(config, rows.shape[1]), []
    margins = bars.by_column(rows, everyone.people, unsampled)
    for name, margin in [(None, people - bars.people), *margins.items()]:
        if margin < -(bars.doubt // 2):
            obstacles.append(_shortfall(bars, name, rows))
        elif margin < bars.doubt // 2:
            whose = f"a group or outcome of {name!r}" if name else "the source"
            notes.append(f"There are barely enough people in {whose}, so a run may stop early")
    return Forecast([f"{note}." for note in notes], obstacles, {}, None)


def _shortfall(bars: Bars, name: str | None, rows: pd.DataFrame) -> str:
    config, remedy = bars.config, "supply more, or raise `privacy.epsilon`"
    if name is None:
        return f"The source has too few people: the noise takes about {bars.people:,}; {remedy}."
    if name == config.target:
        return (
            f"One outcome of {name!r} is too rare under the noise, which takes about "
            f"{bars.outcome:,} people; check `favourable`, {remedy}."
        )
    try:
        require_groups(primitive(rows[name]), config.cuts.get(name, ()))
    except InputError as error:
        return str(error)
    return (
        f"Only one group of {name!r} is large enough to judge under the noise, which takes about "
        f"{bars.group:,} people; {remedy}."
    )
