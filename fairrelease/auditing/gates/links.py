"""Whether a private dataset kept the strong links between its columns.

Noise can take a link away though every column alone looks right, and `WorstPair` needs the real
rows. This gate reads only counts that the model has paid for, so it costs nothing.
"""

from typing import Any

import numpy as np

from fairrelease.auditing.findings import Finding
from fairrelease.auditing.gate import Gate, Trial
from fairrelease.auditing.real import NoisyReference
from fairrelease.decaf.metrics.estimate import Estimate

_ALLOWED = 0.05  # and half of the link's strength, on top of three standard errors
_SURE = 3  # standard deviations of the noise


class StrongLinks(Gate):
    """Says so if most of a strong link was lost. It never blocks: that is the price of epsilon."""

    name, aspect = "fidelity", "strong links"
    meaning = "The share of rows by which a link between two columns is weaker than the real one."

    def judge(self, trial: Trial, answers: list[Any]) -> list[Finding]:
        if not isinstance(trial.real, NoisyReference):
            return []
        found, findings = trial.real.measurements, []
        levels = found.levels_in(trial.table[list(trial.kept)])
        for pair in [*found.pairs, *found.checks, *found.links]:
            (a, b), n_real = pair.columns, found.admitted_rows
            if a not in levels or b not in levels:
                continue
            by_stratum = pair.counts.array.reshape(-1, found.sizes[a], found.sizes[b]) / n_real
            real, noise = by_stratum.sum(0), pair.counts.scale / n_real * len(by_stratum) ** 0.5
            cells = np.bincount(levels[a] * found.sizes[b] + levels[b], minlength=real.size)
            made = cells.reshape(real.shape) / len(trial.table)
            is_crowded = _excess(real) > _SURE * noise
            strength, kept = (float(_excess(each)[is_crowded].sum()) for each in (real, made))
            error = np.sqrt(is_crowded.sum() * noise**2 + 0.25 / len(trial.table))
            names = f"{found.domains[a].name} and {found.domains[b].name}"
            finding = self.finding(
                Finding,
                figure=Estimate.normal(strength - kept, error).at_least(0),
                measure=f"how much was lost from the link between {names}",
                threshold=round(_ALLOWED + strength / 2 + 3 * error, 3),
                allows_for_chance=True,
                gated=False,
            )
            findings.append((strength - kept - finding.threshold, finding))
        return [max(findings, key=lambda each: each[0])[1].judged()] if findings else []


def _excess(shares: np.ndarray) -> np.ndarray:
    """Return the share of rows that each cell has beyond what independent columns would give it."""
    return shares - np.outer(shares.sum(1), shares.sum(0)) / max(shares.sum(), 1e-9)
