"""A trained structural causal model, run forwards to make rows."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import networkx as nx
import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..schema.encoders import encode
from ..schema.scales import primitive_table
from ..schema.schema import LEAST_ALLOWED, Schema
from ..seeds import derive_seed
from .batch import Batch, Surrogates, masks_of
from .network import Generator, pick_

_POOL_ROWS, _TRIAL_ROWS = 20_000, 2_000
_MOST_DROPPED = 0.5  # of the drawn rows, for breaking a relation
_CPU_CHUNK_ROWS = 10_000  # a power of two puts a row's codes in one cache set, at half the speed
_GPU_CHUNK_ROWS = 262_144
_USUAL_CODES = 1_000  # a column with more makes the chunks shorter


class StructuralModel:
    """A schema, a graph and frozen mechanisms. Codes have shape (rows, columns) throughout.

    Attributes:
        names: The table's columns. Among the codes they come first, and then their hidden parts.
        n_rows: How many real rows the model stands for.
    """

    def __init__(
        self, schema: Schema, graph: nx.DiGraph, generator: Generator, seed: int, n_rows: int
    ) -> None:
        self.schema, self.graph, self.generator = schema, graph, generator
        self.seed, self.n_rows = seed, n_rows
        self.names = [name for name in schema.encoders if name in graph]
        self.positions = {name: at for at, name in enumerate(schema.encoders)}
        generator.masks = masks_of(schema)
        self.order, self.device = generator.order, generator.device
        with torch.no_grad():
            self.mechanisms = generator.mechanisms()
        rows = _CPU_CHUNK_ROWS if self.device.type == "cpu" else _GPU_CHUNK_ROWS
        self.chunk_rows = rows * _USUAL_CODES // max(_USUAL_CODES, *generator.sizes)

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
        batch = Batch(self.schema, derive_seed(self.seed, "pool"))
        codes, table = self.generate(n_rows, self.random(self.seed, "pool"), batch)
        kept = np.flatnonzero(self.schema.allows(table))
        return codes[kept], table.iloc[kept].reset_index(drop=True)

    def generate(
        self, n_rows: int, random: torch.Generator, batch: Batch, fixed: Sequence[str] = ()
    ) -> tuple[Tensor, pd.DataFrame]:
        """Draw codes, and make settled primitive rows of them. No relation changes the `fixed`."""
        codes = self.draw(n_rows, random, batch)
        table = pd.DataFrame({name: batch.values(name, codes) for name in self.names}, copy=False)
        order = [self.names[column] for column in self.order if column < len(self.names)]
        self.schema.settle(table, order, fixed)
        return codes, table

    def workable_schema(self) -> Schema:
        """The schema, no longer checking the fewest relations without which most rows are kept.

        Dropping more than half of the drawn rows would skew those that are left.
        """
        schema = self.schema
        relations = [relation for relation in schema.relations if not relation.computes]
        if not relations:
            return schema
        random = self.random(self.seed, "trial")
        _, table = self.generate(_TRIAL_ROWS, random, Batch(schema, self.seed))
        broken = {relation.text: relation.broken(table, schema.scales) for relation in relations}
        lifted = set()
        while broken and np.any(list(broken.values()), axis=0).mean() > _MOST_DROPPED:
            lifted.add(worst := max(broken, key=lambda text: broken[text].sum()))
            del broken[worst]
        constraints = [
            replace(each, is_checked=False) if each.text in lifted else each
            for each in schema.constraints
        ]
        return replace(schema, constraints=constraints)

    def encode(self, table: pd.DataFrame) -> np.ndarray:
        """The codes of real rows, with -1 for a value that the model lacks."""
        codes = encode(
            self.schema.encoders.values(), self.schema.with_parts(primitive_table(table))
        )
        codes[:, len(self.names) :] = codes[:, len(self.names) :].clip(0)
        return codes

    @torch.no_grad()
    def draw(self, n_rows: int, random: torch.Generator, batch: Batch) -> Tensor:
        """Run the mechanisms in topological order, and return the codes that they draw."""
        noise = self.uniform(random, len(self.mechanisms), n_rows)
        codes = torch.empty(noise.shape, dtype=torch.long, device=self.device).T
        for column in self.order:
            if column in batch.fixed:
                codes[:, column] = batch.fixed[column]
            else:
                for rows, odds in self.odds(column, codes, batch.surrogates):
                    codes[rows, column] = pick_(odds, noise[column, rows])
            batch.finish(column, codes)
        return codes

    def odds(
        self, column: int, codes: Tensor, surrogates: Surrogates
    ) -> Iterator[tuple[slice, Tensor]]:
        """Chunk by chunk, the odds of a column's codes."""
        stand_ins = surrogates.get(column, {})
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
