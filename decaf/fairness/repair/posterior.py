"""What the generator says of the target, and of the groups, when it cannot see who is protected."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ...generator.structural import StructuralModel
from ...schema.roles import MAX_GROUPS, partitions
from ..request import Fairness

_MAX_PROFILES = 32  # more are more exact where protected values are many, and take longer


class Beliefs(NamedTuple):
    """Probabilities, with a column for each row."""

    targets: Tensor  # of the target's codes
    profiles: Tensor
    favourable: Tensor  # of each profile together with the favourable outcome


class Posterior:
    """P(target, protected | all other columns), by Bayes' rule over the mechanisms.

    A profile is one combination of protected values. Every row is tried with every profile, so the
    result cannot depend on the row's own. Where there are too many, a few stand for each group.
    """

    def __init__(self, model: StructuralModel, fairness: Fairness, favourable: Tensor) -> None:
        """`favourable` is the share of each of the target's codes that is."""
        self._model, self._favourable = model, favourable
        self._target = model.names.index(fairness.target)
        hidden = model.schema.with_equivalents(fairness.protected)
        self._protected = [model.names.index(name) for name in hidden if name != fairness.target]
        # A part that is made from a hidden value would give it away, so all rows get the same.
        telling = model.schema.parts_made_from([fairness.target, *hidden])
        self._telling = [model.positions[part] for part in telling]
        self._usual = model.pool[:, self._telling].cpu().mode(0).values.to(model.device)
        groups = partitions(model.pool_table, fairness.protected, fairness.cuts)
        codes = model.pool[:, self._protected].cpu().numpy()
        rows, weights = _choose_profiles(codes, [*groups.values()][-1])
        self._profiles = model.pool[rows][:, self._protected]
        self._log_weights = torch.tensor(np.log(weights), dtype=torch.float32, device=model.device)
        self.profile_groups = {name: labels.to_numpy()[rows] for name, labels in groups.items()}

    def belongs_to(self, group: str) -> Tensor:
        """Which profiles are in a group of the finest partition, as 0 and 1."""
        return torch.tensor([*self.profile_groups.values()][-1] == group).to(self._log_weights)

    def __call__(self, codes: Tensor) -> Beliefs:
        parts = []
        for rows in self._model.chunks(len(codes)):
            trial, joints = codes[rows].clone(), []
            trial[:, self._telling] = self._usual
            for profile in self._profiles:
                trial[:, self._protected] = profile
                joints.append(
                    self._model.log_joint(trial, self._target, self._protected, self._telling)
                )
            joint = torch.stack(joints) + self._log_weights[:, None, None]
            posterior = joint.flatten(0, 1).softmax(0).view_as(joint)
            parts.append((posterior.sum(0), posterior.sum(1), self._favourable @ posterior))
        return Beliefs(*(torch.cat(own, dim=1) for own in zip(*parts, strict=True)))


def _choose_profiles(codes: np.ndarray, groups: pd.Series) -> tuple[list[int], np.ndarray]:
    """A row for each profile, and how many rows it stands for per row that really has it."""
    profile = np.unique(codes, axis=0, return_inverse=True)[1].ravel()
    counts = np.bincount(profile)
    if len(counts) <= _MAX_PROFILES:
        return np.unique(profile, return_index=True)[1].tolist(), np.ones(len(counts))
    sizes = groups.value_counts()[:MAX_GROUPS]
    each = max(1, _MAX_PROFILES // len(sizes))
    rows = []
    for group in sizes.index:
        members = np.flatnonzero(groups == group)
        evenly = ((np.arange(each) + 0.5) / each * len(members)).astype(int)
        rows += members[profile[members].argsort(kind="stable")[evenly]].tolist()
    return rows, np.repeat(sizes.to_numpy(), each) / each / counts[profile[rows]]
