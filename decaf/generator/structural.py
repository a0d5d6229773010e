"""A trained structural causal model, run forwards to make rows."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import networkx as nx
import numpy as np
import pandas as pd
import torch
from pandas.api.extensions import ExtensionArray
from torch import Tensor

from ..seeds import derive_seed
from ..table.columns import Column
from ..table.schema import LEAST_ALLOWED, TableSchema
from .network import Generator, pick_

Surrogates = Mapping[int, Mapping[int, Tensor]]
"""By child, then by parent: the codes that the child sees in that parent's place."""

_POOL_ROWS = 20_000
_CPU_CHUNK_ROWS = 10_000  # a power of two puts a row's codes in one cache set, at half the speed
_GPU_CHUNK_ROWS = 262_144
_USUAL_CODES = 1_000  # a column with more makes the chunks shorter


class StructuralModel:
    """Columns, graph and frozen mechanisms. Codes have shape (rows, columns) throughout."""

    def __init__(
        self,
        columns: Sequence[Column],
        graph: nx.DiGraph,
        generator: Generator,
        seed: int,
        schema: TableSchema,
    ) -> None:
        self.columns, self.graph, self.seed, self.schema = columns, graph, seed, schema
        self.names = [column.name for column in columns]
        self.order, self.device = generator.order, generator.device
        with torch.no_grad():
            self.mechanisms = generator.mechanisms()
        rows = _CPU_CHUNK_ROWS if self.device.type == "cpu" else _GPU_CHUNK_ROWS
        self.chunk_rows = rows * _USUAL_CODES // max(_USUAL_CODES, *generator.sizes)
        self._in_order = [self.names[column] for column in self.order]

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
        codes = self.draw(n_rows, self.random(self.seed, "pool"))
        table, fits = self.decode(codes, derive_seed(self.seed, "pool"))
        kept = np.flatnonzero(fits & self.schema.allows(table))
        return codes[kept], table.iloc[kept].reset_index(drop=True)

    @torch.no_grad()
    def draw(
        self,
        n_rows: int,
        random: torch.Generator,
        fixed: Mapping[int, Tensor] | None = None,
        surrogates: Surrogates | None = None,
    ) -> Tensor:
        """Run the mechanisms in topological order. `fixed` columns take the given codes."""
        noise = self.uniform(random, len(self.columns), n_rows)
        codes = torch.empty(noise.shape, dtype=torch.long, device=self.device).T
        for column in self.order:
            if fixed and column in fixed:
                codes[:, column] = fixed[column]
                continue
            stand_ins = (surrogates or {}).get(column, {})
            for rows in self.chunks(n_rows):
                seen = {parent: values[rows] for parent, values in stand_ins.items()}
                logits = self.mechanisms[column].logits(codes[rows], seen)
                probabilities = (logits - logits.amax(0)).exp_()
                codes[rows, column] = pick_(probabilities, noise[column, rows])
        return codes

    @torch.no_grad()
    def log_joint(self, codes: Tensor, column: int, others: Sequence[int]) -> Tensor:
        """log P(row) with `column` set to each of its codes in turn, shape (its codes, rows).

        Mechanisms that involve neither `column` nor `others` are left out, since they cancel
        whenever rows that differ only in those columns are compared.
        """
        total = self.mechanisms[column].logits(codes).log_softmax(0).contiguous()
        for child, mechanism in enumerate(self.mechanisms):
            if column in mechanism.parents:
                for code in range(len(total)):
                    logits = mechanism.logits(codes, {column: torch.full_like(codes[:, 0], code)})
                    total[code] += _log_probability(logits, codes[:, child])
            elif child != column and {child, *mechanism.parents} & set(others):
                total += _log_probability(mechanism.logits(codes), codes[:, child])
        return total

    def chunks(self, n_rows: int) -> list[slice]:
        return [slice(at, at + self.chunk_rows) for at in range(0, n_rows, self.chunk_rows)]

    def decode(
        self,
        codes: Tensor,
        seed: int,
        leaders: Sequence[str] = (),
        numbers: Mapping[str, ExtensionArray] | None = None,
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """Plain rows, and which of them have their computed values in range.

        Equivalents follow the `leaders`, or else the earliest. `numbers` replace some draws.
        """
        random = np.random.default_rng(derive_seed(seed, "decode"))
        decoded = zip(self.columns, codes.T.cpu().numpy(), strict=True)
        columns = {c.name: c.decode(own, random.random(len(own))) for c, own in decoded}
        table = pd.DataFrame({**columns, **(numbers or {})}, copy=False)
        return table, self.schema.settle(table, [*leaders, *self._in_order])


def _log_probability(logits: Tensor, codes: Tensor) -> Tensor:
    return logits.log_softmax(0).gather(0, codes[None])[0]
