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
from ..table.columns import encode
from ..table.roles import is_favourable, partitions
from ..table.scales import primitive_table
from .anchor import Anchor, thinned
from .constraints import Sizes, Tolerances, constraints_for
from .labels import draw_labels
from .posterior import Posterior
from .score import Evidence, Rows, fit_score

_WELL_KNOWN_ROWS = 30_000  # higher leaves small groups wider gaps, and keeps more AUROC
_UNCONSTRAINED = 1e3
_UNLEARNT, _FEW_ROWS = 0.04, 500  # the share of its correction that a group of so few rows misses
_JUDGED_ROWS = 200  # a group of so many real rows may be judged, and so gets no wider tolerance
_MAX_GROUPS = 24  # of one partition, largest first: more reach smaller groups, and take longer
_GRID = 64  # points tried in a numeric target's bin: more place its threshold more exactly


class Repair:
    """The target's new mechanism, fitted on generated rows and calibrated on real ones."""

    def __init__(
        self,
        model: StructuralModel,
        fairness: Fairness,
        n_rows: int,
        real: pd.DataFrame | None = None,
    ) -> None:
        """
        Args:
            n_rows: The size of table that learners are expected to train on.
            real: Rows that the model was trained on, if they are still at hand.
        """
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
        self._protected_features = Features(table[list(fairness.protected)])
        anchored = self._anchored(real) if real is not None and fairness.parity else None
        n_real = n_rows if real is None else len(real)
        scale = self._tolerance_scale(n_real) if fairness.parity else None
        swaps = self._profiles(table, [*groups.values()][-1], n_rows)
        self._score = fit_score(
            self._rows(model.pool, table),
            anchored,
            n_rows,
            constraints_for(
                Tolerances.of(n_rows, fairness.ratio),
                Sizes(scale, self._errors(n_real), self._unlearnt(n_rows), *swaps),
            ),
            fairness.selection_rates,
            parity=bool(fairness.parity),
        )

    def draw(self, codes: Tensor, table: pd.DataFrame, random: torch.Generator) -> pd.Series:
        """A new target for generated rows: first its side, then a value on that side."""
        evidence, probabilities = self._evidence(codes, table)
        *_, groups = partitions(table, self._fairness.protected, self._fairness.cuts).values()
        start, within, spread = self._model.uniform(random, 3, len(codes))
        fair_probabilities = self._score(evidence).sigmoid().double().cpu().numpy()
        features, numbers = evidence.features.cpu().numpy(), pd.factorize(groups)[0]
        favoured = draw_labels(fair_probabilities, numbers, features, start[0].item())

        share = self._favourable[:, None]
        on_side = torch.where(self._tensor(favoured).bool(), share, 1 - share)
        drawn = pick_((probabilities + 1e-12) * on_side, within).cpu().numpy()
        sides = np.stack([~self._grid, self._grid])
        first, last = sides.argmax(axis=2), _GRID - 1 - sides[..., ::-1].argmax(axis=2)
        low, high = (end[favoured.astype(int), drawn] / (_GRID - 1) for end in (first, last))
        return self._column.decode(drawn, low + (high - low) * spread.cpu().numpy())

    def _rows(self, codes: Tensor, table: pd.DataFrame) -> Rows:
        return Rows(self._evidence(codes, table)[0], self._tensor(self._protected_features(table)))

    def _anchored(self, real: pd.DataFrame) -> tuple[Rows, Anchor]:
        model, fairness = self._model, self._fairness
        codes = encode(model.columns, model.schema.for_generator(real))
        is_known = (codes >= 0).all(axis=1)  # the model has no code for a value that was concealed
        codes, table = codes[is_known], primitive_table(real[is_known])
        groups = partitions(table, fairness.protected, fairness.cuts)
        rows, weights = thinned([*groups.values()][-1])
        memberships = []
        for name, shares in self._shares.items():
            membership = groups[name].to_numpy() == shares.index.to_numpy()[:, None]
            if fairness.given and groups[name].nunique() > 1:
                given = table[fairness.given]
                membership = membership * Overlap(given, groups[name])(given, groups[name])
            memberships.append(self._tensor(membership[:, rows]))
        known = self._rows(torch.as_tensor(codes[rows], device=model.device), table.iloc[rows])
        return known, Anchor.of(self._tensor(weights), torch.cat(memberships))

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

    def _profiles(
        self, table: pd.DataFrame, groups: pd.Series, n_rows: int
    ) -> tuple[Tensor, Tensor]:
        """Protected values to swap, and how many times the usual tolerance each two may have."""
        profiles, first, counts = np.unique(
            self._protected_features(table), axis=0, return_index=True, return_counts=True
        )
        if len(profiles) > _MAX_GROUPS:  # common ones, and both ends of a number's range
            evenly = np.unique(
                counts.cumsum().searchsorted(np.linspace(0, len(table), _MAX_GROUPS))
            )
            profiles, first = profiles[evenly], first[evenly]
        rows = n_rows * groups.map(groups.value_counts(normalize=True)).to_numpy(float)[first]
        scale = np.sqrt(_FEW_ROWS / np.minimum.outer(rows, rows)).clip(1)
        return self._tensor(profiles), self._tensor(scale).fill_diagonal_(_UNCONSTRAINED)

    def _errors(self, n_real: int) -> Tensor:
        """The most that each two groups' gap has as a standard error in the real rows."""
        variances = (
            0.25 / n_real / np.concatenate([own.to_numpy() for own in self._shares.values()])
        )
        return self._tensor(np.sqrt(variances[:, None] + variances))

    def _unlearnt(self, n_rows: int) -> Tensor:
        """Trees and networks hold back where they see few rows, as they do of a small group."""
        rows = n_rows * np.concatenate([shares.to_numpy() for shares in self._shares.values()])
        return self._tensor(_UNLEARNT * np.sqrt(_FEW_ROWS / rows).clip(max=1))

    def _tolerance_scale(self, n_rows: int) -> Tensor:
        """How many times the usual gap each two groups may keep, shape (groups, groups).

        It grows as the gap's standard error does, since closing a small group's gap more exactly
        than it is known would cost everyone. Groups of different partitions are not compared.
        """
        blocks = []
        for shares in self._shares.values():
            noise = _WELL_KNOWN_ROWS / 4 / max(n_rows, _WELL_KNOWN_ROWS) / shares.to_numpy()
            noise = np.where(n_rows * shares < _JUDGED_ROWS, noise, noise.clip(max=1))
            blocks.append(self._tensor(np.sqrt(noise[:, None] + noise).clip(1)).fill_diagonal_(0))
        scale = torch.block_diag(*blocks)
        return scale.masked_fill(scale == 0, _UNCONSTRAINED)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self._model.device)
