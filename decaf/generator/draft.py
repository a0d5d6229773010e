"""Rows in the making. A column that is computed needs its parents' values, not only their codes."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import torch
from pandas.api.extensions import ExtensionArray
from torch import Tensor

from ..inference.relation import parsed
from ..inference.ways import Way
from ..layout import Layout
from ..schema.bins import Bins
from ..schema.columns import Column
from ..schema.scales import Scale
from ..seeds import derive_seed
from ..shapes.shape import as_numbers, composed

Surrogates = Mapping[int, Mapping[int, Tensor]]
"""By child, then by parent: the codes that the child sees in that parent's place."""


class Draft:
    """The values of one batch of rows, each column's made once and only when it is needed."""

    def __init__(
        self,
        columns: Sequence[Column],
        scales: Mapping[str, Scale],
        layout: Layout,
        seed: int,
        fixed: Mapping[int, Tensor],
        numbers: Mapping[str, ExtensionArray],
        surrogates: Surrogates,
    ) -> None:
        self._columns, self._scales, self._layout = columns, scales, layout
        self._seed, self.fixed, self.surrogates = derive_seed(seed, "decode"), fixed, surrogates
        self._positions = {column.name: at for at, column in enumerate(columns)}
        self._values = {name: pd.Series(own) for name, own in numbers.items()}
        unfinished = [*layout.computed, *(shape.name for shape in layout.shapes)]
        self._finished_by = {self._positions[[n, *layout.parts(n)][-1]]: n for n in unfinished}

    def values(self, name: str, codes: Tensor) -> pd.Series:
        if name not in self._values:
            self._values[name] = self._decoded(name, codes[:, self._positions[name]])
        return self._values[name]

    def finish(self, drawn: int, codes: Tensor) -> None:
        """After a draw: if it was a column's last, work out that column, and mend its codes."""
        if drawn not in self._finished_by:
            return
        name = self._finished_by[drawn]
        shapes, is_set = self._layout.shapes_of(name), self._positions[name] in self.fixed
        if way := self._layout.computed.get(name):
            if not is_set:
                rows = pd.DataFrame({own: self._seen(own, name, codes) for own in way.columns})
                self._set(name, self.computed(way, rows), codes)
            return
        numbers, random = self.numbers(name, codes), np.random.default_rng([self._seed, drawn])
        if is_set:
            parts = {p: own for shape in shapes for p, own in shape.infer(numbers).items()}
        else:
            bins, scale = self._columns[self._positions[name]], self._scales.get(name)
            assert isinstance(bins, Bins)
            values, applies = composed(
                self.values(name, codes), shapes, numbers, bins, scale, random
            )
            self._set(name, values, codes)
            parts = {p: np.where(applies, numbers[p], np.nan) for p in self._layout.parts(name)}
        for part, own in parts.items():
            if is_set or np.isnan(own).any():
                self._set(part, pd.Series(own), codes)

    def numbers(self, name: str, codes: Tensor) -> dict[str, np.ndarray]:
        """All that a column's shapes read, as that column sees it."""
        inputs = [own for shape in self._layout.shapes_of(name) for own in shape.inputs]
        read = dict.fromkeys([name, *inputs, *self._layout.parts(name)])
        return {
            own: as_numbers(self._seen(own, name, codes), self._scales.get(own)) for own in read
        }

    def computed(self, way: Way, rows: pd.DataFrame) -> pd.Series:
        """A value that was drawn as missing stays so, and so missing values keep their share."""
        drawn, column = rows[way.child], self._columns[self._positions[way.child]]
        if lookup := self._layout.lookups.get(way.text):
            return lookup.follow(rows[lookup.key], drawn)
        result = parsed(way.text).formula(rows, self._scales)
        is_known = (result.notna() & drawn.notna()).to_numpy(bool)
        values = column.rounded(result) if isinstance(column, Bins) else column.conform(result)[0]
        return values.where(is_known, drawn)

    def _seen(self, name: str, child: str, codes: Tensor) -> pd.Series:
        stand_in = self.surrogates.get(self._positions[child], {}).get(self._positions[name])
        return (
            self.values(name, codes) if stand_in is None else self._decoded(name, stand_in, child)
        )

    def _decoded(self, name: str, codes: Tensor, *purpose: str) -> pd.Series:
        """Each column has its own stretch of one random stream."""
        at, own = self._positions[name], codes.cpu().numpy()
        column, scale = self._columns[at], self._scales.get(name)
        stream = np.random.PCG64(derive_seed(self._seed, *purpose) if purpose else self._seed)
        n_noisy = len(own) if isinstance(column, Bins) else 0
        values = column.decode(
            own, np.random.Generator(stream.advance(at * len(own))).random(n_noisy)
        )
        return scale.snap(values) if scale and self._layout.reads(name) else values

    def _set(self, name: str, values: pd.Series, codes: Tensor) -> None:
        at, self._values[name] = self._positions[name], values
        own = torch.as_tensor(self._columns[at].encode(values), device=codes.device)
        codes[:, at] = torch.where(own >= 0, own, codes[:, at])
