"""Give blurred numbers their shapes back.

Blurred one by one, a start and an end a day later would lose that day, and an appointment its hour.
So the parts of such a number are blurred as well, and the number is made from those.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np
import pandas as pd

from ..schema.bins import Bins
from ..schema.rows import RealRows
from ..schema.rules import Rule
from ..schema.scales import Scale
from ..seeds import derive_seed
from ..shapes.calendar import Calendar, favours_hours, favours_weekdays
from ..shapes.search import ShapeSearch
from ..shapes.shape import Shape, as_numbers, composed
from .blurring import blur


def reshaped(
    real: RealRows,
    holders: Mapping[str, np.ndarray],
    blurred: Mapping[str, pd.Series],
    scales: Mapping[str, Scale],
    plain: Collection[str | None],
    rules: Sequence[Rule],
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
    search = ShapeSearch(real.with_table(real.table[names]), scales, plain, with_maps=False)
    shapes = search.shapes(parents, [pair for rule in rules for pair in rule.ordered_pairs])
    found: dict[str, pd.Series] = {}
    for name, listed in groupby(shapes, lambda shape: shape.name):
        own, scale = list(listed), scales.get(name)
        read = {other for shape in own for other in shape.columns}
        before = {n: as_numbers(real.table[n], scales.get(n)) for n in read}
        after = {n: as_numbers(found.get(n, blurred[n]), scales.get(n)) for n in read}
        moved = np.any([abs(before[n] - after[n]) > 0 for n in read], axis=0)
        own = [_without_chance(shape, before[name][real.is_first]) for shape in own]
        people = holders.get(name, real.people)
        for shape in own:
            for part, values in shape.split(before).items():
                hidden = blur(pd.Series(values, name=part), people, rare_below)
                after[part] = hidden.to_numpy(float)
        random = np.random.default_rng(derive_seed(0, "reshape", name))
        values = composed(blurred[name], own, after, Bins.fit(blurred[name]), scale, random)[0]
        found[name] = values.where(moved, blurred[name])
    return found


def _without_chance(shape: Shape, values: np.ndarray) -> Shape:
    """Keeping a weekday or an hour blurs less, which is not worth it where all are alike."""
    if not isinstance(shape, Calendar):
        return shape
    has_weekday = shape.has_weekday and favours_weekdays(values)
    return replace(
        shape, has_weekday=has_weekday, has_time=shape.has_time and favours_hours(values)
    )
