"""What `check` tells the owner of a private release to come. It spends nothing, and is exact."""

from datetime import UTC, date, datetime, time, timedelta
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np
from cronsim import CronSim

from fairrelease.auditing.forecast import Forecast
from fairrelease.config import Config
from fairrelease.decaf.private.budget import require_people
from fairrelease.decaf.private.domain import Domain, Known
from fairrelease.decaf.schema.rows import RealRows
from fairrelease.ingest.table import SourceTable
from fairrelease.private.ledger import Period
from fairrelease.private.plan import (
    Needs,
    fewest_people,
    model_allowance,
    modelled_rows,
    privacy_of,
)

_NOTICEABLE = 0.05  # of the rows
_MOST_RELEASES, _FOR_EVER = 10_000, timedelta(36_500)
_UNREAD = "too many cells or lines cannot be read; see the notes"


def privacy_forecast(
    config: Config, source: SourceTable, spent: float, period: Period | None = None
) -> Forecast:
    """Say what the noise will cost, spending nothing. Raise where a run would refuse."""
    privacy, rows = privacy_of(config), modelled_rows(source.rows, source.types)
    everyone = RealRows.of(rows, source.rows[config.entity_key])
    unsampled = source.counter.rows / len(rows)
    # Of a sampled source with a key, this may be too many; the run counts them exactly.
    people = everyone.n_people * unsampled
    needed = partial(fewest_people, config, rows.shape[1])
    require_people(lambda least: people >= least, privacy.guarantee, needed)
    allowance = model_allowance(privacy.guarantee)
    least = allowance.people_of_a_value(rows.shape[1])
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
    notes += _lifetime(config, n_releases, period)
    most = privacy.rows_per_person or len(rows)
    if (share := 1 - np.bincount(everyone.people).clip(max=most).sum() / len(rows)) >= _NOTICEABLE:
        notes.append(f"`privacy.rows_per_person` leaves {share:.0%} of the rows out, and unjudged")
    needs = Needs.of(config, rows.shape[1])
    margins = needs.margins(source.rows, everyone.people, unsampled)
    margins[_UNREAD] = needs.doubt - source.counter.unread
    missed = needs.surely_missed(margins)
    cost = privacy.guarantee.epsilon_of(allowance.share("size"))
    notes += [
        f"A run may stop early, having spent an epsilon of {cost:.2g}, if it finds that {need}"
        for need, margin in margins.items()
        if margin < needs.doubt // 2 and not missed
    ]
    obstacles = [f"{need[0].upper()}{need[1:]}." for need in missed]
    return Forecast([f"{note}." for note in notes], obstacles, {}, None)


def _lifetime(config: Config, n_releases: int, period: Period | None) -> list[str]:
    """Say when a schedule will have used the budget up."""
    every_days, schedule = privacy_of(config).every_days, config.schedule
    if not schedule or n_releases < 1:
        return []
    now = datetime.now(ZoneInfo(schedule.timezone))

    def first_run(after: datetime, due: date) -> datetime:
        """Periods are of whole days in UTC."""
        eve = datetime.combine(due, time(), UTC) - timedelta(seconds=1)
        return next(CronSim(schedule.cron, max(after, eve.astimezone(now.tzinfo))))

    end = first_run(now, period.end if period and period.entries else now.astimezone(UTC).date())
    for _ in range(min(n_releases, _MOST_RELEASES)):
        if end - now < _FOR_EVER:
            end = first_run(end, end.astimezone(UTC).date() + timedelta(every_days or 0))
    least = "at least " * (n_releases > _MOST_RELEASES or end - now >= _FOR_EVER)
    lasts = f"On this schedule, it lasts {least}{(end - now).days:,} days, until {end:%Y-%m-%d}"
    if config.refresh == "needed":
        lasts += ", if every test finds a new release needed; a test alone costs about a tenth"
    if every_days:
        return [lasts]
    return [
        f"{lasts}, if the source keeps changing",
        "To make it last longer, and to hide on which nights the source changed, set "
        "`privacy.every_days`, such as 30",
    ]
