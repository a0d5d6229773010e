"""Rows given some of their values. Unlike an intervention, that also says what their causes were.

A single value is set, and the row is then kept in proportion to how likely its parents were to
give that value. Anything else is simply tested. No row is used twice.
"""

import operator
import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from pandas.api import types
from torch import Tensor

from .errors import InputError, require_columns
from .generator.batch import Batch
from .generator.structural import StructuralModel
from .schema.columns import common_step, is_number
from .schema.encoders import Bins
from .schema.roles import code_of, is_favourable
from .schema.transforms import Place, Residual

RAREST = 1 / 2_000  # of the drawn rows
FEWEST_TRIED = 20_000  # so that the likeliest row of a batch is about the likeliest of all

_COMPARISON = re.compile(r"\s*(>=|<=|>|<)\s*(.+)")
_OPERATORS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}


class Conditions:
    """By column: a value, None for missing, a comparison such as ">= 40", or a list of any of them.

    Attributes:
        fixed: Those that are met by setting the column.
    """

    def __init__(
        self,
        model: StructuralModel,
        given: Mapping[str, Any],
        intervened: Collection[str],
        repaired: list[str],
    ) -> None:
        if not isinstance(given, Mapping):
            raise InputError("`given` must map columns to values, such as {'sex': 'Female'}.")
        require_columns(given, model.names, "given")
        if both := [name for name in given if name in model.schema.with_equivalents([*intervened])]:
            raise InputError(f"Column {both[0]!r} is both set and given; drop one of the two.")
        self._model, self.given = model, given
        self._repaired = model.schema.with_equivalents(repaired)
        self.fixed: dict[str, Any] = {}
        for name, wanted in given.items():
            values = [value for value in _listed(wanted) if self._is_value(name, value)]
            for value in values:  # a misspelt one is an error, and not a rare one
                encoder = model.schema.encoders[name]
                if name not in model.schema.derived or not isinstance(encoder, Bins):
                    code_of(encoder, model.schema.primitive_value(name, value))
            if len(values) == len(_listed(wanted)) == 1 and self._can_be_set(name):
                self.fixed[name] = values[0]

    def met(
        self, codes: Tensor, table: pd.DataFrame, batch: Batch, random: torch.Generator
    ) -> np.ndarray:
        weights = self._matching(table, [n for n in self.given if n not in self._repaired]) * 1.0
        for name in self.fixed:
            weights *= self._likelihood(name, codes, batch)
        return self._model.uniform(random, len(table)).cpu().numpy() * weights.max() < weights

    def met_by_repaired(self, table: pd.DataFrame) -> np.ndarray:
        return self._matching(table, [name for name in self.given if name in self._repaired])

    def too_rare(self) -> InputError:
        return InputError(
            f"Under one generated row in {1 / RAREST:,.0f} has the given "
            f"{' and '.join(map(repr, self.given))}; give fewer columns, or a comparison such as "
            '">= 40" in place of an exact number.'
        )

    def _can_be_set(self, name: str) -> bool:
        model = self._model
        settled = {*model.schema.derived, *model.schema.computed, *self._repaired, *self.fixed}
        return settled.isdisjoint(model.schema.with_equivalents([name]))

    def _is_value(self, name: str, wanted: Any) -> bool:
        return not pd.isna(wanted) and not self._comparison(name, wanted)

    def _comparison(self, name: str, wanted: Any) -> re.Match[str] | None:
        """A category may well be called ">50K"."""
        is_numeric = isinstance(self._model.schema.encoders[name], Bins)
        return _COMPARISON.fullmatch(wanted) if is_numeric and isinstance(wanted, str) else None

    def _matching(self, table: pd.DataFrame, names: list[str]) -> np.ndarray:
        is_met = np.ones(len(table), bool)
        for name in names:
            if name not in self.fixed:
                each = [self._matches(table[name], wanted) for wanted in _listed(self.given[name])]
                is_met &= np.any(each, axis=0)
        return is_met

    def _matches(self, column: pd.Series, wanted: Any) -> np.ndarray:
        if pd.isna(wanted):
            return column.isna().to_numpy()
        comparison = self._comparison(column.name, wanted)
        value = self._model.schema.primitive_value(
            column.name, comparison[2] if comparison else wanted
        )
        if not (comparison and is_number(column)):
            return is_favourable(column, [value])
        if pd.isna(bound := pd.to_numeric(value, errors="coerce")):
            raise InputError(f'Cannot compare {column.name!r} by {wanted!r}; write as in ">= 40".')
        return _OPERATORS[comparison[1]](column, bound).to_numpy(bool, na_value=False)

    def _likelihood(self, name: str, codes: Tensor, batch: Batch) -> np.ndarray:
        """Of the value that was set, given each row's parents, times a constant."""
        model = self._model
        own = self._probability(name, codes, batch)
        for transform in model.schema.transforms_of(name):
            numbers = batch.numbers(name, codes)
            if isinstance(transform, Residual):
                residual = transform.split(numbers)[transform.residual]
                bins = model.schema.encoders[transform.residual]
                assert isinstance(bins, Bins)
                finer = self._probability(transform.residual, codes, batch) * _density(
                    bins, residual
                )
                level = model.schema.encoders[name]
                assert isinstance(level, Bins)
                stretch = numbers[name] if transform.is_product else 1
                own = np.where(
                    np.isnan(residual), own * _density(level, numbers[name]), finer / stretch
                )
            elif isinstance(transform, Place):
                density = transform.density(numbers)
                own = np.where(np.isnan(density), own * np.isnan(density).all(), density)
        return own

    def _probability(self, name: str, codes: Tensor, batch: Batch) -> np.ndarray:
        at, parts = self._model.positions[name], []
        for rows, odds in self._model.odds(at, codes, batch.surrogates):
            parts.append(odds.gather(0, codes[rows, at][None])[0] / odds.sum(0))
        return torch.cat(parts).cpu().numpy()


def _listed(wanted: Any) -> list[Any]:
    return list(wanted) if types.is_list_like(wanted) else [wanted]


def _density(bins: Bins, values: np.ndarray) -> np.ndarray:
    """One over the width of each value's bin, and 0 beyond the ends."""
    lows, highs = np.array(bins.lows, float), np.array(bins.highs, float)
    step = common_step(np.union1d(lows, highs))
    widths = np.maximum(np.diff(lows, append=highs[-1] + step), 1e-6 * (highs[-1] - lows[0]) or 1)
    inside = (values >= lows[0]) & (values <= highs[-1])
    return inside / widths[(lows.searchsorted(values, "right") - 1).clip(0)]
