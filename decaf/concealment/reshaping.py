"""Give blurred numbers their shapes back.

Blurred one by one, a start and an end a day later would lose that day, and an appointment its hour.
So the parts of such a number are blurred as well, and the number is made from those.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np
import pandas as pd

from ..inference.transforms import TransformSearch
from ..schema.constraints import Constraint
from ..schema.encoders import Bins
from ..schema.rows import RealRows
from ..schema.scales import Scale
from ..schema.transforms import (
    Calendar,
    Transform,
    as_numbers,
    composed,
    favours_hours,
    favours_weekdays,
)
from ..seeds import derive_seed
from .blurring import blur


def reshaped(
    real: RealRows,
    holders: Mapping[str, np.ndarray],
    blurred: Mapping[str, pd.Series],
    scales: Mapping[str, Scale],
    plain: Collection[str | None],
    rules: Sequence[Constraint],
    rare_below: int,
) -> dict[str, pd.Series]:
    """Those of the `blurred` columns that have a shape. Each may lean on the ones before it.

    `holders` says whose each row's number is, in the columns where that is not just its person's.
    """
    names = [name for name, own in blurred.items() if own.count()]
    derived = {rule.derived: rule.inputs for rule in rules if rule.derived}
    parents = {
        name: [other for other in names[:at] if name not in derived.get(other, ())]
        for at, name in enumerate(names)
    }
    search = TransformSearch(real.with_table(real.table[names]), scales, plain, with_maps=False)
    transforms = search.transforms(parents, [pair for rule in rules for pair in rule.ordered_pairs])
    found: dict[str, pd.Series] = {}
    for name, listed in groupby(transforms, lambda transform: transform.name):
        own, scale = list(listed), scales.get(name)
        read = {other for transform in own for other in transform.columns}
        before = {n: as_numbers(real.table[n], scales.get(n)) for n in read}
        after = {n: as_numbers(found.get(n, blurred[n]), scales.get(n)) for n in read}
        moved = np.any([abs(before[n] - after[n]) > 0 for n in read], axis=0)
        own = [_without_chance(transform, before[name][real.is_first]) for transform in own]
        people = holders.get(name, real.people)
        for transform in own:
            for part, values in transform.split(before).items():
                hidden = blur(pd.Series(values, name=part), people, rare_below)
                after[part] = hidden.to_numpy(float)
        random = np.random.default_rng(derive_seed(0, "reshape", name))
        values = composed(blurred[name], own, after, Bins.fit(blurred[name]), scale, random)[0]
        found[name] = values.where(moved, blurred[name])
    return found


def _without_chance(transform: Transform, values: np.ndarray) -> Transform:
    """Keeping a weekday or an hour blurs less, which is not worth it where all are alike."""
    if not isinstance(transform, Calendar):
        return transform
    has_weekday = transform.has_weekday and favours_weekdays(values)
    return replace(
        transform, has_weekday=has_weekday, has_time=transform.has_time and favours_hours(values)
    )
