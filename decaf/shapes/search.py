"""Choose each column's shapes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from ..graph import Edge
from ..schema.bins import FEW_NUMBERS
from ..schema.columns import is_number
from ..schema.rows import RealRows
from ..schema.scales import DAY, Scale
from .calendar import Calendar, favours_hours
from .guide import Guide, GuideSearch
from .place import find_maps, fit_places
from .shape import Numbers, Shape, as_numbers, find_spikes

_SEARCHED_ROWS = 20_000


class ShapeSearch:
    def __init__(
        self,
        real: RealRows,
        scales: Mapping[str, Scale],
        plain: Collection[str | None],
        apart: Sequence[set[str]] = (),
        with_maps: bool = True,
    ) -> None:
        """
        Args:
            real: Primitive rows.
            plain: Columns that get no shape, since they have a role or are computed.
            apart: Sets of columns that no shape may join.
        """
        order = np.random.default_rng(0).permutation(len(real.table))[:_SEARCHED_ROWS]
        self._scales, self._apart, rows = scales, apart, real.table.iloc[order]
        self._with_maps = with_maps
        self._is_first = ~pd.Series(real.people[order]).duplicated().to_numpy()
        self._numbers = {
            n: as_numbers(own, scales.get(n)) for n, own in rows.items() if is_number(own)
        }
        self._instants = {name for name, scale in scales.items() if scale.is_instant}
        self._spikes = {
            name: find_spikes(own)
            for name, own in self._numbers.items()
            if name not in plain and len(pd.unique(own)) > FEW_NUMBERS
        }

    @cached_property
    def maps(self) -> list[tuple[str, str]]:
        free = self._of_people([name for name in self._spikes if name not in self._instants])
        return [pair for pair in find_maps(free, self._spikes) if self._may_join(pair)]

    def shapes(self, parents: Mapping[str, Sequence[str]], orders: Sequence[Edge]) -> list[Shape]:
        """Each reads only parents of its column. `parents` lists the columns in causal order."""
        places: dict[str, Shape] = {}
        for pair in self.maps if self._with_maps else []:
            for first, second in pair, pair[::-1]:
                # The cell settles the second coordinate, so it must have seen all of its parents.
                if set(parents[second]) - set(parents[first]) == {first}:
                    spikes = self._spikes[first], self._spikes[second]
                    fitted = fit_places((first, second), self._of_people(pair), spikes)
                    places |= {place.name: place for place in fitted}
        found: list[Shape] = []
        for name in filter(self._spikes.__contains__, parents):
            found += [places[name]] if name in places else self._of(name, parents[name], orders)
        return found

    def _of(self, name: str, parents: Sequence[str], orders: Sequence[Edge]) -> list[Shape]:
        anchors = [n for n in parents if n in self._numbers and self._may_join([n, name])]
        ordered = [n for n in anchors if (n, name) in orders or (name, n) in orders]
        guide = self._guides.best(name, anchors, ordered) if anchors else None
        if guide and not self._may_join([name, *guide.anchors]):
            guide = None
        calendar = None
        if name in self._instants and self._scales[name].calendar in (None, "day"):
            calendar = Calendar.fit(name, self._numbers[name], self._spikes[name])
        if guide and calendar:
            guide = replace(guide, by_day=calendar.has_time and self._lasts_days(guide))
            calendar = replace(calendar, has_weekday=False, has_time=guide.by_day)
        is_useful = calendar and (calendar.parts or len(calendar.open_days) < 7)
        return [shape for shape in (guide, calendar if is_useful else None) if shape]

    def _lasts_days(self, guide: Guide) -> bool:
        """Whether the time of day goes by the clock, and not by the time since the anchor."""
        rest = guide.split(self._numbers)[guide.rest]
        rest = rest[np.isfinite(rest)]
        is_gap = guide.weights == [1] and guide.anchors[0] in self._instants
        is_long = np.median(abs(rest)) > DAY / 2 and np.mean(rest % DAY == 0) < 0.5
        return bool(is_gap and is_long and favours_hours(self._numbers[guide.name]))

    def _of_people(self, names: Sequence[str]) -> Numbers:
        """A row of each, or one person's home would become a cell of the map."""
        return {name: self._numbers[name][self._is_first] for name in names}

    def _may_join(self, names: Sequence[str]) -> bool:
        return not any(own <= {*names} for own in self._apart)

    @cached_property
    def _guides(self) -> GuideSearch:
        return GuideSearch(self._numbers, self._instants, self._spikes)
