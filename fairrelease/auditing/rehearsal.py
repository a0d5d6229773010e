"""Foresee the fairness and utility gates' verdict on a table, from the training rows alone.

The audit has the held-out people too, who move each figure a little. So a rehearsal judges every
figure as it might be at worst.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fairrelease.auditing.findings import RATIO, Finding, RegressionFinding, UtilityFinding
from fairrelease.auditing.gate import Trial
from fairrelease.auditing.gates.fairness import gaps_of, gates_ratio
from fairrelease.auditing.gates.monotone import Directions
from fairrelease.auditing.gates.utility import least_utility, r_squared
from fairrelease.auditing.results import Audit
from fairrelease.config import Config
from fairrelease.decaf.fairness.definitions import GAPS
from fairrelease.decaf.metrics.estimate import Estimate
from fairrelease.ingest.split import HELD_OUT_ONE_IN

GROWTH = HELD_OUT_ONE_IN / (HELD_OUT_ONE_IN - 1)  # the audit's people, for each training one

# In standard errors. The held-out people move a gap by 0.45 of its own, so by more than this about
# one time in fifteen.
_GAP_ROOM = 0.67
_UTILITY_ROOM, _LEAST_UTILITY_ROOM = 0.5, 0.01


def rehearse(
    trial: Trial, config: Config, before: Trial, audit: Audit, caution: float = 1
) -> list[Finding]:
    """Return the gated findings that an audit may make of a table, at worst.

    Args:
        trial: The table, with only the training rows for its real side.
        config: Whose thresholds to judge by. It replaces the trial's, whose learners are kept.
        before: The table of this definition that was audited, and `audit` its audit.
        caution: How many times the usual room each figure must have.
    """
    trial.config = trial.real.config = trial.real.evaluation.config = config
    found = [*_gaps(trial, caution * _GAP_ROOM), *Directions().judge(trial, [])]
    found += [_utility(f, before, trial, caution) for f in audit.gates if f.gate == "utility"]
    return [finding for finding in found if finding.gated]


def _gaps(trial: Trial, room: float) -> Iterator[Finding]:
    for gap in (gap for gap in gaps_of(trial) if gap.is_gated):
        answers = trial.real.ask(gap.questions)
        if GAPS[gap.name].compares_rates:  # the audit has enough of more groups to judge them
            answers = [[replace(f, people=f.people * GROWTH) for f in each] for each in answers]
        yield gap.finding(trial.real, answers, gap.name, room)
        if gap.name == trial.definition.parity_gate and gates_ratio(trial):
            yield gap.finding(trial.real, answers, RATIO, room)


def _utility(audited: Finding, before: Trial, trial: Trial, caution: float) -> Finding:
    """Move the audit's figure by what the new table gains or loses on the training rows.

    Models of the real rows have learnt those very rows, so they are no yardstick there.
    """
    if not (audited.gated and audited.figure and audited.figure.half_width):
        return audited
    gain, error = _kept(audited, trial) - _kept(audited, before), audited.figure.error
    room = caution * (_UTILITY_ROOM * error + _LEAST_UTILITY_ROOM)
    figure = Estimate.normal(audited.figure.value + gain - room, error)
    finding = audited.replace(figure=figure, threshold=least_utility(trial))
    return finding.judged(strict=trial.config.gates.strict)


def _kept(audited: Finding, trial: Trial) -> float:
    """Return a table's skill on the training rows, on the scale of an audit's utility figure."""
    if isinstance(audited, RegressionFinding):
        skill = r_squared(trial.real.evaluation, trial.downstream)[0]
        return float(np.sqrt(max(skill, 0) / audited.real_r_squared))
    assert isinstance(audited, UtilityFinding)
    assert audited.yardstick
    return (max(trial.downstream.aurocs.values()) - 0.5) / max(audited.yardstick - 0.5, 0.05)
