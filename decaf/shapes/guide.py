"""A number as a prediction from its parents' exact values, and what is left after it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..inference.regression import Regression, logarithms
from ..schema.bins import common_step
from ..schema.scales import DAY
from .shape import MIN_ROWS, Numbers, Shape, part_name, without

_MOST_ANCHORS = 6
_SEARCHED_ROWS = 5_000
# In nats a row: how much less uncertain the rest must be than the column itself.
_WORTH, _WORTH_FOR_ORDER = 0.9, 0.2
_TIED = 0.1  # of the rows; a parent that the column so often equals is treated as an order
_SIMPLER_BY = 0.05
_QUANTILES = np.linspace(0.01, 0.99, 25)


@dataclass(frozen=True)
class Guide(Shape):
    """The weighted sum of the anchors plus a rest, or the product of their powers times one.

    Attributes:
        by_day: Instants count in whole days, and the time of day is left to a `Calendar`.
    """

    anchors: list[str]
    weights: list[float]
    is_product: bool = False
    by_day: bool = False

    @property
    def inputs(self) -> list[str]:
        return self.anchors

    @property
    def rest(self) -> str:
        return part_name(self.name, "rest")

    @property
    def parts(self) -> dict[str, bool]:
        return {self.rest: False}

    def split(self, numbers: Numbers) -> dict[str, np.ndarray]:
        own, predicted = self._days(self.ordinary(numbers)), self._predicted(numbers)
        rest = logarithms(own / predicted) if self.is_product else own - predicted
        is_small = np.nanmax(abs(own), initial=0) < 1e6 or self.is_product
        return {self.rest: rest.round(9 if is_small else 4)}  # so that 0.3 - 0.1 is 0.2 again

    def compose(self, numbers: Numbers, random: np.random.Generator) -> np.ndarray:
        predicted, rest = self._predicted(numbers), numbers[self.rest]
        return predicted * np.exp(rest) if self.is_product else predicted + rest

    def _predicted(self, numbers: Numbers) -> np.ndarray:
        anchors = self._days(without(np.column_stack([numbers[n] for n in self.anchors]), []))
        if self.is_product:
            return (np.where(anchors > 0, anchors, np.nan) ** self.weights).prod(axis=1)
        return anchors @ self.weights

    def _days(self, instants: np.ndarray) -> np.ndarray:
        return np.floor(instants / DAY) * DAY if self.by_day else instants


class GuideSearch:
    def __init__(
        self, numbers: Numbers, instants: set[str], spikes: Mapping[str, list[float]]
    ) -> None:
        """The rows are in random order. `instants` are the columns that are dates or timestamps."""
        self._numbers = {name: own[:_SEARCHED_ROWS] for name, own in numbers.items()}
        self._names, self._instants, self._spikes = list(numbers), instants, spikes
        terms = without(np.column_stack(list(self._numbers.values())), [])
        self._sums, self._products = Regression(terms), Regression(logarithms(terms))

    def best(self, name: str, parents: Sequence[str], ordered: Sequence[str]) -> Guide | None:
        """Of those that are worth their part. `ordered` parents are always over it, or under."""
        own = without(self._numbers[name], self._spikes[name])
        if np.isfinite(own).sum() < MIN_ROWS or not parents:
            return None
        tied = [other for other in parents if np.mean(own == self._numbers[other]) > _TIED]
        ordered = [*ordered, *tied]
        step, best, most = common_step(np.unique(own[np.isfinite(own)])), None, 0.0
        for guide in self._candidates(name, own, parents, ordered):
            keeps_order = guide.weights == [1] and guide.anchors[0] in ordered
            lead = self._gain(guide, own, step) - (_WORTH_FOR_ORDER if keeps_order else _WORTH)
            if lead > most + _SIMPLER_BY * (best is not None):
                best, most = guide, lead
        return best

    def _candidates(
        self, name: str, own: np.ndarray, parents: Sequence[str], ordered: Sequence[str]
    ) -> Iterator[Guide]:
        """The simplest first."""
        spikes, is_instant = self._spikes[name], name in self._instants
        for anchor in ordered:
            for is_product in (False, True)[: 2 - is_instant]:
                yield Guide(name, spikes, [anchor], [1.0], is_product)
        allowed = np.isin(np.arange(len(self._names)), [self._names.index(n) for n in parents])
        fits = {False: self._sums.fit(own, allowed, _MOST_ANCHORS)}
        if not is_instant:
            allowed &= [other not in self._instants for other in self._names]
            fits[True] = self._products.fit(logarithms(own), allowed, _MOST_ANCHORS)
        for is_product, fit in fits.items():
            if fit:
                anchors = [self._names[at] for at in fit.terms]
                fitted = Guide(name, spikes, anchors, fit.weights.tolist(), is_product)
                yield replace(fitted, anchors=anchors[:1], weights=[1.0])
                yield replace(fitted, weights=fit.weights.round().tolist())
                yield fitted

    def _gain(self, guide: Guide, own: np.ndarray, step: float) -> float:
        rest = guide.split(self._numbers)[guide.rest]
        applies = np.isfinite(rest)
        if applies.sum() < MIN_ROWS:
            return 0
        finest = step or own[applies].std() * 1e-6
        if guide.is_product:
            size = np.log(own[applies]).mean()
            left = _entropy(rest[applies], finest / np.exp(size)) + size
        else:
            left = _entropy(rest[applies], finest)
        return (_entropy(own[applies], finest) - left) * applies.sum() / np.isfinite(own).sum()


def _entropy(values: np.ndarray, finest: float) -> float:
    """From the spacings of quantiles (Vasicek, 1976), of which none counts as under `finest`."""
    spacings = np.diff(np.quantile(values, _QUANTILES)) * (len(_QUANTILES) - 1)
    return float(np.log(np.maximum(spacings, finest) + 1e-300).mean())
