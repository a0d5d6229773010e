"""Keep an age, or months of service, in step with the time. From row to row, it would drift."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from ..concealment.blurring import blur
from ..inference.evidence import can_be_named, quoted
from ..schema.columns import feature, is_number
from ..schema.scales import DAY, Scale, kind_of, primitive
from .linked import Linked
from .order import times

_DAYS = [365.25, 30.4375, 7, 1]  # in a unit that dates are counted in
_SLIPS = 0.05  # of the rows, in which an age may be out of step


def add_ages(
    real: Linked, concealed: Linked, name: str, order_by: Sequence[str], rare_below: int
) -> Iterator[str]:
    """Yield a formula for each column of a table that counts time, by its first `order_by`.

    Both tables gain the hidden columns that it needs, such as the date of birth.
    """
    table, disguised, owners = real.tables[name], concealed.tables[name], real.owners[name]
    if not (order_by and can_be_named(clock := order_by[0])):
        return
    scale, ranks = Scale.fit(table[clock]), {}
    if not is_number(moments := primitive(table[clock])):  # text, such as 2024-03
        moments = pd.Series(times(table[[clock]])).where(moments.notna())
        ranks = dict(zip(table[clock], moments, strict=True))
    elif scale and scale.kind and not scale.is_instant:
        return
    moments, is_date = moments.astype(float), bool(scale and scale.is_instant)
    for column, values in table.drop(columns=clock).select_dtypes("number", "timedelta").items():
        rises = [each.groupby(owners).diff() for each in (moments, values.astype(float))]
        passed, counted = (each[rises[0].notna() & rises[1].notna()].sum() for each in rises)
        is_row_number = (values - real.places(name)).nunique() == 1
        if (
            kind_of(values)
            or is_row_number
            or not can_be_named(column)
            or min(passed, counted) <= 0
        ):
            continue
        units = DAY * np.array(_DAYS) if is_date else np.array([1, 4, 12, 52])
        unit = units[abs(np.log(units * counted / passed)).argmin()]
        began = moments - unit * values.astype(float)
        low, high = (began.groupby(owners).transform(end) for end in ("min", "max"))
        is_steady = (high - low > 1.01 * unit).sum() < _SLIPS * (real.places(name) > 0).sum()
        if not is_steady or abs(unit * counted - passed) > passed / 4 or (values % 1).any():
            continue
        time, origin = feature(clock, "number") if ranks else clock, feature(column, "origin")
        hidden, text = {origin: low}, f"({quoted(time)} - {quoted(origin)}) // {unit:g}"
        if is_date:  # half way through the days that would fit
            hidden[origin] = np.minimum(low, ((low + high - unit) / 2 + DAY / 2) // DAY * DAY)
            text = f"({quoted(time)} - {quoted(origin)}) // days({unit / DAY:g})"
        elif unit == 1:  # a birthday may come before or after each year's interview
            hidden[late := feature(column, "to come")] = began - low
            text = f"{quoted(time)} - {quoted(origin)} - {quoted(late)}"
        for added, numbers in hidden.items():
            for side, cells in (
                (table, numbers),
                (disguised, blur(numbers, real.rows(name).people, rare_below)),
            ):
                side[added] = (
                    scale.restore(cells.round().astype("Int64")) if scale and is_date else cells
                )
        for side in (table, disguised) if ranks else ():
            side[time] = side[clock].map(ranks).astype(float)
        yield f"{quoted(column)} = {text}"
