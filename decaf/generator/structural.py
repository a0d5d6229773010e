"""A trained structural causal model, run forwards to make rows."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property

import networkx as nx
import numpy as np
import pandas as pd
import torch
from pandas.api.extensions import ExtensionArray
from torch import Tensor

from ..layout import NO_LAYOUT, Layout
from ..schema.bins import Bins
from ..schema.columns import Column, encode
from ..schema.schema import LEAST_ALLOWED, Schema
from ..seeds import derive_seed
from .draft import Draft, Surrogates
from .masks import masks_of
from .network import Generator, pick_

_POOL_ROWS, _TRIAL_ROWS = 20_000, 2_000
_MOST_DROPPED = 0.5  # of the drawn rows, for breaking a relation
_CPU_CHUNK_ROWS = 10_000  # a power of two puts a row's codes in one cache set, at half the speed
_GPU_CHUNK_ROWS = 262_144
_USUAL_CODES = 1_000  # a column with more makes the chunks shorter


class StructuralModel:
    """Columns, graph and frozen mechanisms. Codes have shape (rows, columns) throughout.

    The table's own columns, which `names` lists, come first, and then their hidden parts.
    """

    def __init__(
        self,
        columns: Sequence[Column],
        graph: nx.DiGraph,
        generator: Generator,
        seed: int,
        schema: Schema,
        layout: Layout = NO_LAYOUT,
    ) -> None:
        self.columns, self.graph, self.seed, self.schema = columns, graph, seed, schema
        self.layout, self.names = layout, [c.name for c in columns if c.name in graph]
        self.positions = {column.name: at for at, column in enumerate(columns)}
        generator.masks = masks_of(layout, columns, schema.scales)
        self.order, self.device = generator.order, generator.device
        with torch.no_grad():
            self.mechanisms = generator.mechanisms()
        rows = _CPU_CHUNK_ROWS if self.device.type == "cpu" else _GPU_CHUNK_ROWS
        self.chunk_rows = rows * _USUAL_CODES // max(_USUAL_CODES, *generator.sizes)
        in_order = [self.names[column] for column in self.order if column < len(self.names)]
        self._leaders = [*layout.computed, *in_order]

    def random(self, seed: int, *purpose: object) -> torch.Generator:
        return torch.Generator(self.device).manual_seed(derive_seed(seed, *purpose))

    def uniform(self, random: torch.Generator, *shape: int) -> Tensor:
        return torch.rand(shape, generator=random, device=self.device)

    @property
    def pool(self) -> Tensor:
        """Generated rows that stand in for the real ones, which a model does not keep."""
        return self._pool[0]

    @property
    def pool_table(self) -> pd.DataFrame:
        return self._pool[1]

    @cached_property
    def _pool(self) -> tuple[Tensor, pd.DataFrame]:
        codes, table = self._allowed_rows(_POOL_ROWS)
        if (share := len(table) / _POOL_ROWS) < LEAST_ALLOWED:
            raise self.schema.too_strict()
        return self._allowed_rows(int(_POOL_ROWS / share)) if share < 0.9 else (codes, table)

    def _allowed_rows(self, n_rows: int) -> tuple[Tensor, pd.DataFrame]:
        draft = self.draft(derive_seed(self.seed, "pool"))
        codes, table, fits = self.generate(n_rows, self.random(self.seed, "pool"), draft)
        kept = np.flatnonzero(fits & self.schema.allows(table) & self.obeys_relations(table))
        return codes[kept], table.iloc[kept].reset_index(drop=True)

    def draft(
        self,
        seed: int,
        fixed: Mapping[int, Tensor] | None = None,
        numbers: Mapping[str, ExtensionArray] | None = None,
        surrogates: Surrogates | None = None,
    ) -> Draft:
        """`fixed` columns take the given codes, and those in `numbers` the given values too."""
        settings = fixed or {}, numbers or {}, surrogates or {}
        return Draft(self.columns, self.schema.scales, self.layout, seed, *settings)

    def generate(
        self, n_rows: int, random: torch.Generator, draft: Draft, leaders: Sequence[str] = ()
    ) -> tuple[Tensor, pd.DataFrame, np.ndarray]:
        """Codes, primitive rows, and which of them have the values that rules compute in range.

        Equivalents follow the `leaders`, or else the earliest.
        """
        codes = self.draw(n_rows, random, draft.fixed, draft.surrogates, draft.finish)
        table = pd.DataFrame({name: draft.values(name, codes) for name in self.names}, copy=False)
        fits = self.schema.settle(table, [*leaders, *self._leaders])
        moved = {*self.schema.computed, *(n for own in self.schema.equivalents for n in own.names)}
        for name in self._leaders[len(self.layout.computed) :]:
            way = self.layout.computed.get(name)
            if way and name not in leaders and not moved.isdisjoint(way.columns[:-1]):
                table[name] = draft.computed(way, table)
                moved.add(name)
        return codes, table, fits

    def obeys_relations(
        self, table: pd.DataFrame, intervened: Collection[str] = (), debiased: Collection[str] = ()
    ) -> np.ndarray:
        """Which rows obey those that neither an intervention nor debiasing has a part in.

        A computed column obeys by itself, but may have left its real range.
        """
        obeys = np.ones(len(table), bool)
        for way in self.layout.enforced:
            column, names = self.columns[self.positions[way.child]], {*way.columns}
            if not way.computes and names.isdisjoint([*intervened, *debiased]):
                obeys &= ~self.layout.broken(way, table, self.schema.scales)
            elif way.computes and names.isdisjoint(intervened) and isinstance(column, Bins):
                within = table[way.child].between(column.lows[0], column.highs[-1])
                obeys &= (within | table[way.child].isna()).to_numpy(bool)
        return obeys

    def too_often_broken(self) -> list[str]:
        """The fewest relations without which most drawn rows obey all the others."""
        ways, dropped = [way for way in self.layout.ways if not way.computes], list[str]()
        if not ways:
            return []
        table = self.generate(_TRIAL_ROWS, self.random(self.seed, "trial"), self.draft(self.seed))[
            1
        ]
        broken = {way.text: self.layout.broken(way, table, self.schema.scales) for way in ways}
        while broken and np.any(list(broken.values()), axis=0).mean() > _MOST_DROPPED:
            dropped.append(max(broken, key=lambda text: broken[text].sum()))
            del broken[dropped[-1]]
        return dropped

    def encode(self, table: pd.DataFrame) -> np.ndarray:
        """The codes of primitive rows, with -1 for a value that the model lacks."""
        rows = self.layout.with_parts(self.schema.for_generator(table), self.schema.scales)
        codes = encode(self.columns, rows)
        codes[:, len(self.names) :] = codes[:, len(self.names) :].clip(0)
        return codes

    @torch.no_grad()
    def draw(
        self,
        n_rows: int,
        random: torch.Generator,
        fixed: Mapping[int, Tensor] | None = None,
        surrogates: Surrogates | None = None,
        finish: Callable[[int, Tensor], None] | None = None,
    ) -> Tensor:
        """Run the mechanisms in topological order. `fixed` columns take the given codes."""
        noise = self.uniform(random, len(self.columns), n_rows)
        codes = torch.empty(noise.shape, dtype=torch.long, device=self.device).T
        for column in self.order:
            if fixed and column in fixed:
                codes[:, column] = fixed[column]
            else:
                for rows, odds in self.odds(column, codes, surrogates):
                    codes[rows, column] = pick_(odds, noise[column, rows])
            if finish:
                finish(column, codes)
        return codes

    def odds(
        self, column: int, codes: Tensor, surrogates: Surrogates | None
    ) -> Iterator[tuple[slice, Tensor]]:
        """Chunk by chunk, the odds of a column's codes."""
        stand_ins = (surrogates or {}).get(column, {})
        for rows in self.chunks(len(codes)):
            seen = {parent: values[rows] for parent, values in stand_ins.items()}
            yield rows, self.mechanisms[column].odds(codes[rows], seen)

    @torch.no_grad()
    def log_joint(
        self, codes: Tensor, column: int, others: Sequence[int], unknown: Collection[int] = ()
    ) -> Tensor:
        """log P(row) with `column` set to each of its codes in turn, shape (its codes, rows).

        Mechanisms that involve neither `column` nor `others` are left out, since they cancel
        whenever rows that differ only in those columns are compared. So are the `unknown` ones.
        """
        total = self.mechanisms[column].logits(codes).log_softmax(0).contiguous()
        for child, mechanism in enumerate(self.mechanisms):
            if child in unknown:
                continue
            if column in mechanism.parents:
                for code in range(len(total)):
                    logits = mechanism.logits(codes, {column: torch.full_like(codes[:, 0], code)})
                    total[code] += _log_probability(logits, codes[:, child])
            elif child != column and {child, *mechanism.parents} & set(others):
                total += _log_probability(mechanism.logits(codes), codes[:, child])
        return total

    def chunks(self, n_rows: int) -> list[slice]:
        return [slice(at, at + self.chunk_rows) for at in range(0, n_rows, self.chunk_rows)]


def _log_probability(logits: Tensor, codes: Tensor) -> Tensor:
    return logits.log_softmax(0).gather(0, codes[None])[0]
