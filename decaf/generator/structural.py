"""A trained structural causal model, run forwards to make rows."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..schema.encoders import encode
from ..schema.scales import primitive_table
from ..schema.schema import LEAST_ALLOWED, Schema
from ..seeds import derive_seed, even_noise
from .batch import Batch, Surrogates, masks_of
from .network import Generator, Mechanism, pick_

_POOL_ROWS, _TRIAL_ROWS = 20_000, 2_000
_FEW_DROPPED = 0.015  # of the drawn rows: too few to skew the others
_PRIOR_ROWS = 10  # of the usual kind, added to those that have each code
_MOST_DROPPED = 0.5  # of the drawn rows, for breaking a relation
# Rows, and rows times codes. With a power of two, a row's codes would share one set of the cache.
_CPU_CHUNK, _GPU_CHUNK = (10_000, 1_000_000), (262_144, 262_144_000)


class StructuralModel:
    """A schema, a graph and frozen mechanisms. Codes have shape (rows, columns) throughout.

    Attributes:
        names: The table's columns. Among the codes they come first, and then their hidden parts.
        n_rows: How many real rows the model stands for.
        contexts: While it is trained given some columns, a sample of those to be tried with.
    """

    def __init__(
        self, schema: Schema, graph: nx.DiGraph, generator: Generator, seed: int, n_rows: int
    ) -> None:
        self.schema, self.graph, self.generator = schema, graph, generator
        self.seed, self.n_rows, self.contexts = seed, n_rows, pd.DataFrame()
        self.names = [name for name in schema.encoders if name in graph]
        self.positions = {name: at for at, name in enumerate(schema.encoders)}
        generator.masks = masks_of(schema)
        self.order, self.device = generator.order, generator.device
        with torch.no_grad():
            self.mechanisms = generator.mechanisms()

    def random(self, seed: int, *purpose: object) -> torch.Generator:
        """A random stream on the model's device, for one purpose."""
        return torch.Generator(self.device).manual_seed(derive_seed(seed, *purpose))

    def uniform(self, random: torch.Generator, *shape: int) -> Tensor:
        """Uniform noise on the model's device."""
        return torch.rand(shape, generator=random, device=self.device)

    @property
    def pool(self) -> Tensor:
        """The codes of generated rows that stand in for the real ones, which no model keeps."""
        return self._pool[0]

    @property
    def pool_table(self) -> pd.DataFrame:
        """The same rows as primitive values."""
        return self._pool[1]

    def use_pool(self, table: pd.DataFrame) -> None:
        """Let primitive rows that were generated elsewhere stand in for the real ones."""
        self._pool = self.codes_of(table, 0), table[self.names]

    def batch_given(self, rows: pd.DataFrame, seed: int, **options: Any) -> Batch:
        """A batch in which some columns are set to these primitive rows' values."""
        codes = {name: self.schema.encoders[name].encode(rows[name]).clip(0) for name in rows}
        fixed = {self.positions[n]: torch.as_tensor(codes[n], device=self.device) for n in rows}
        values = {name: rows[name].array for name in rows}
        return Batch(self.schema, seed, fixed, values, rebounds=bool(fixed), **options)

    @cached_property
    def _pool(self) -> tuple[Tensor, pd.DataFrame]:
        codes, table = self._allowed_rows(_POOL_ROWS)
        if (share := len(table) / _POOL_ROWS) < LEAST_ALLOWED:
            raise self.schema.too_strict()
        return self._allowed_rows(int(_POOL_ROWS / share)) if share < 0.9 else (codes, table)

    def _allowed_rows(self, n_rows: int) -> tuple[Tensor, pd.DataFrame]:
        codes, table, is_kept = self._trial(n_rows, "pool")
        kept = np.flatnonzero(is_kept)
        return codes[kept], table.iloc[kept].reset_index(drop=True)

    def _trial(self, n_rows: int, purpose: str) -> tuple[Tensor, pd.DataFrame, np.ndarray]:
        """Generate rows, and say which of them a sample would keep."""
        batch = self.batch_given(self.contexts[:n_rows], derive_seed(self.seed, purpose))
        random = self.random(self.seed, purpose)
        codes, table = self.generate(n_rows, random, batch, list(self.contexts))
        return codes, table, self.schema.allows(table, batch.exceptions(codes)) & ~batch.is_stray

    def kept_shares(self) -> list[Tensor] | None:
        """By column and code, the share of drawn rows that is kept, unless nearly all are."""
        if self._trial(_TRIAL_ROWS, "trial")[2].mean() > 1 - _FEW_DROPPED:
            return None
        codes, _, is_kept = self._trial(_POOL_ROWS, "trial")
        mean, shares = max(is_kept.mean(), LEAST_ALLOWED), []
        for column, size in zip(codes.T.cpu().numpy(), self.generator.sizes, strict=True):
            kept, drawn = (np.bincount(column, weights, size) for weights in (is_kept, None))
            share = ((kept + _PRIOR_ROWS * mean) / (drawn + _PRIOR_ROWS)).clip(mean / 3)
            shares.append(torch.tensor(share, dtype=torch.float32, device=self.device))
        return shares

    def generate(
        self, n_rows: int, random: torch.Generator, batch: Batch, fixed: Sequence[str] = ()
    ) -> tuple[Tensor, pd.DataFrame]:
        """Draw codes, and make settled primitive rows of them. No relation changes the `fixed`."""
        codes = self.draw(n_rows, random, batch)
        table = pd.DataFrame({name: batch.values(name, codes) for name in self.names}, copy=False)
        order = [self.names[column] for column in self.order if column < len(self.names)]
        self.schema.settle(table, order, fixed, batch.exceptions(codes))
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
        batch = self.batch_given(self.contexts[:_TRIAL_ROWS], self.seed)
        codes, table = self.generate(_TRIAL_ROWS, random, batch, list(self.contexts))
        exceptions = batch.exceptions(codes)
        broken = {
            each.text: each.broken(table, schema.scales) != exceptions.get(each.text, False)
            for each in relations
        }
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

    def codes_of(self, table: pd.DataFrame, unknown: int | None = None) -> Tensor:
        """The same, with the code `unknown` for such a value, or else its column's commonest."""
        codes = torch.as_tensor(self.encode(table), device=self.device)
        usual = self.pool.cpu().mode(0).values.to(codes) if unknown is None else unknown
        return torch.where(codes >= 0, codes, usual)

    @torch.no_grad()
    def draw(self, n_rows: int, random: torch.Generator, batch: Batch) -> Tensor:
        """Run the mechanisms in topological order, and return the codes that they draw."""
        noise = self.uniform(random, len(self.mechanisms), n_rows)
        codes = torch.empty(noise.shape, dtype=torch.long, device=self.device).T
        for column in self.order:
            if column in batch.fixed:
                codes[:, column] = batch.fixed[column]
            else:
                if column in batch.evenly:
                    keys = [noise[column], *codes.T[self.generator.parents[column]]]
                    even = even_noise([key.cpu().numpy() for key in keys], noise[column, 0].item())
                    noise[column] = torch.as_tensor(even).clamp(max=1 - 1e-7)
                for rows, odds in self.odds(column, codes, batch.surrogates):
                    codes[rows, column] = pick_(odds, noise[column, rows])
            batch.finish(column, codes)
        return codes

    def odds(
        self, column: int, codes: Tensor, surrogates: Surrogates
    ) -> Iterator[tuple[slice, Tensor]]:
        """Chunk by chunk, the odds of a column's codes."""
        stand_ins = surrogates.get(column, {})
        for rows in self.chunks(len(codes), column):
            seen = {parent: values[rows] for parent, values in stand_ins.items()}
            yield rows, self.mechanisms[column].odds(codes[rows], seen)

    @torch.no_grad()
    def log_joint(
        self,
        codes: Tensor,
        column: int,
        settings: Sequence[Mapping[int, int]],
        unknown: Collection[int] = (),
    ) -> Tensor:
        """log P(row), with each setting of some columns' codes and each code of `column` in turn.

        Mechanisms that involve none of those columns are left out, since they cancel whenever rows
        that differ only there are compared. So are the `unknown` ones.

        Returns:
            Shape (settings, the column's codes, rows).
        """
        size, varied = self.generator.sizes[column], {column, *settings[0]}
        total = torch.zeros(len(settings), size, len(codes), device=self.device)
        for child, mechanism in enumerate(self.mechanisms):
            is_involved = not varied.isdisjoint([child, *mechanism.parents])
            if child != column and (child in unknown or not is_involved):
                continue
            for rows in self.chunks(len(codes), child):
                summed = mechanism.summed(codes[rows], left_out=varied)
                for at, setting in enumerate(settings):
                    if child == column:
                        odds = mechanism.odds_from(summed + mechanism.effect(setting))
                        total[at, :, rows] += _log(odds / odds.sum(0))
                        continue
                    seen = codes[rows, child]
                    seen = torch.full_like(seen, setting[child]) if child in setting else seen
                    if column not in mechanism.parents:
                        total[at, :, rows] += _log_probability(mechanism, summed, setting, seen)
                        continue
                    for code in range(size):
                        given = {**setting, column: code}
                        total[at, code, rows] += _log_probability(mechanism, summed, given, seen)
        return total

    def chunks(self, n_rows: int, column: int) -> list[slice]:
        """Runs of rows for which all of a column's odds can be held at once."""
        most_rows, most_cells = _CPU_CHUNK if self.device.type == "cpu" else _GPU_CHUNK
        size = min(most_rows, most_cells // self.generator.sizes[column])
        return [slice(at, at + size) for at in range(0, n_rows, size)]


def _log_probability(
    mechanism: Mechanism, summed: Tensor, given: Mapping[int, int], codes: Tensor
) -> Tensor:
    odds = mechanism.odds_from(summed + mechanism.effect(given))
    return _log(odds.expand(-1, len(codes)).gather(0, codes[None])[0] / odds.sum(0))


def _log(probabilities: Tensor) -> Tensor:
    """Never minus infinity: a real row that the model thinks impossible must still get a score."""
    return probabilities.clamp(min=1e-37).log()
