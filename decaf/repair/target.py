"""Debiasing by repair: every column stays as generated, and the target is drawn again, fairly."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..errors import InputError
from ..fairness.request import Fairness
from ..generator.network import pick_
from ..generator.structural import StructuralModel
from ..metrics.learners import Features
from ..metrics.overlap import Overlap
from ..table.roles import is_favourable, partitions
from .constraints import Tolerances, constraints_for
from .posterior import Posterior
from .score import Evidence, fit_score

_WELL_KNOWN_ROWS = 30_000  # higher leaves small groups wider gaps, and keeps more AUROC
_UNCONSTRAINED = 1e3
_MAX_GROUPS = 24  # of one partition, largest first: more reach smaller groups, and take longer
_GRID = 64  # points tried in a numeric target's bin: more place its threshold more exactly


class Repair:
    """The target's new mechanism, fitted on generated rows alone."""

    def __init__(self, model: StructuralModel, fairness: Fairness, n_rows: int) -> None:
        """`n_rows` is the size of table that learners are expected to train on."""
        self._model, self._fairness, table = model, fairness, model.pool_table
        self._column = model.columns[model.names.index(fairness.target)]
        self._posterior = Posterior(model, fairness)
        hidden = model.schema.with_equivalents([fairness.target, *fairness.protected])
        self._features = Features(table.drop(columns=hidden))

        # A bin of a numeric target can straddle the threshold, so try each code along its noise.
        codes, noise = np.mgrid[: self._column.size, :_GRID].reshape(2, -1)
        values = self._column.decode(codes, noise / (_GRID - 1))
        self._grid = is_favourable(values, fairness.favourable).reshape(-1, _GRID)
        if self._grid.all():
            raise InputError(f"Every {fairness.target!r} is favourable; narrow `favourable`.")
        self._favourable = self._tensor(self._grid.mean(axis=1))

        groups = partitions(table, fairness.protected, fairness.cuts)
        self._shares = {k: g.value_counts(normalize=True)[:_MAX_GROUPS] for k, g in groups.items()}
        self._overlaps = {
            name: Overlap(table[fairness.given], labels)
            for name, labels in groups.items()
            if fairness.given and labels.nunique() > 1
        }
        evidence, _ = self._evidence(model.pool, table)
        protected = table[list(fairness.protected)]
        seen = self._tensor(Features(protected)(protected))
        scale = self._tolerance_scale(n_rows) if fairness.parity else None
        constraints = constraints_for(Tolerances(), scale)
        self._score = fit_score(evidence, seen, n_rows, constraints, bool(fairness.parity))

    def draw(self, codes: Tensor, table: pd.DataFrame, random: torch.Generator) -> pd.Series:
        """A new target for generated rows: first its side, then a value on that side."""
        evidence, probabilities = self._evidence(codes, table)
        *_, groups = partitions(table, self._fairness.protected, self._fairness.cuts).values()
        start, within, spread = self._model.uniform(random, 3, len(codes))
        fair_probabilities = self._score(evidence).sigmoid().double().cpu().numpy()
        favoured = _systematic(fair_probabilities, pd.factorize(groups)[0], start[0].item())

        share = self._favourable[:, None]
        on_side = torch.where(self._tensor(favoured).bool(), share, 1 - share)
        drawn = pick_((probabilities + 1e-12) * on_side, within).cpu().numpy()
        sides = np.stack([~self._grid, self._grid])
        first, last = sides.argmax(axis=2), _GRID - 1 - sides[..., ::-1].argmax(axis=2)
        low, high = (end[favoured.astype(int), drawn] / (_GRID - 1) for end in (first, last))
        return self._column.decode(drawn, low + (high - low) * spread.cpu().numpy())

    def _evidence(self, codes: Tensor, table: pd.DataFrame) -> tuple[Evidence, Tensor]:
        """What the score may know of these rows, and the probabilities of the target's codes."""
        probabilities, profiles = self._posterior(codes)
        memberships = []
        for name, shares in self._shares.items():
            belongs = self._posterior.profile_groups[name] == shares.index.to_numpy()[:, None]
            membership = self._tensor(belongs) @ profiles
            if overlap := self._overlaps.get(name):
                weights = overlap.by_group(table)[overlap.groups.get_indexer(shares.index)]
                membership *= self._tensor(weights)
            memberships.append(membership + 1e-9)
        logit = (self._favourable @ probabilities).logit(eps=1e-5)
        features = self._tensor(self._features(table))
        return Evidence(logit, torch.cat(memberships), features), probabilities

    def _tolerance_scale(self, n_rows: int) -> Tensor:
        """How many times the usual gap each two groups may keep, shape (groups, groups).

        It grows as the gap's standard error does, since closing a small group's gap more exactly
        than it is known would cost everyone. Groups of different partitions are not compared.
        """
        blocks = []
        for shares in self._shares.values():
            noise = _WELL_KNOWN_ROWS / 4 / max(n_rows, _WELL_KNOWN_ROWS) / shares.to_numpy()
            blocks.append(self._tensor(np.sqrt(noise[:, None] + noise).clip(1)).fill_diagonal_(0))
        scale = torch.block_diag(*blocks)
        return scale.masked_fill(scale == 0, _UNCONSTRAINED)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self._model.device)


def _systematic(probabilities: np.ndarray, groups: np.ndarray, start: float) -> np.ndarray:
    """Coin flips with these probabilities, but evenly spread along the score within every group.

    This is systematic sampling: no group gets more luck than another for a learner to pick up.
    """
    order = np.lexsort([probabilities, groups])
    drawn = np.empty(len(probabilities), dtype=bool)
    drawn[order] = np.diff(np.floor(probabilities[order].cumsum() + start), prepend=0) > 0
    return drawn
