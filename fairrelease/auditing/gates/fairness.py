"""The gate on gaps between groups, and on the impact ratio. The least fair learner decides."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from fairrelease.auditing.advice import fairness_remedies
from fairrelease.auditing.contrasts import Favoured, Rates, Swaps
from fairrelease.auditing.diagnostics import across_cutoffs
from fairrelease.auditing.downstream import Downstream
from fairrelease.auditing.findings import (
    FOUR_FIFTHS,
    GAP_MEANINGS,
    OVERALL_RATIO,
    RATIO,
    Finding,
    GapFinding,
    GroupPair,
    Stratum,
)
from fairrelease.auditing.gate import Gate, Trial
from fairrelease.auditing.limits import Limit
from fairrelease.auditing.real import (
    ExactReference,
    ExactRows,
    NotGivenError,
    Question,
    Reference,
    real_learners,
)
from fairrelease.auditing.standing import judge_groups
from fairrelease.decaf.fairness.definitions import GAPS
from fairrelease.decaf.metrics.estimate import Estimate
from fairrelease.decaf.schema.columns import is_feature, is_number
from fairrelease.decaf.schema.rows import number_rows

_MIN_STRATUM_ROWS = 50  # for each group
_MOST_FLIPPED = 5  # times the threshold; learners on a fair table flip up to about twice it


@dataclass(frozen=True)
class Gap:
    """One gap of some teams' learners.

    Attributes:
        teams: The first has the most columns.
        subset: Words for the columns that the learners have, if not all.
        has_ratio: Whether the impact ratio is taken from its rates too.
    """

    name: str
    teams: Sequence[Downstream]
    subset: str = ""
    is_gated: bool = True
    has_ratio: bool = False

    @property
    def downstream(self) -> Downstream:
        """The learners that have the most columns."""
        return self.teams[0]

    @property
    def questions(self) -> list[Question]:
        """One for each partition."""
        partitions = self.downstream.evaluation.partitions_for(self.name)
        if not GAPS[self.name].compares_rates:
            return [Swaps(self.name, p, self.teams[:1], self.subset) for p in partitions]
        kind = "rates" if self.is_gated else "rates, only shown" if self.has_ratio else None
        return [Rates(self.name, p, self.teams, self.subset, kind) for p in partitions]

    @property
    def is_conditional(self) -> bool:
        """Whether it compares people who are alike in the explanatory columns."""
        return GAPS[self.name].parity == "explanatory"

    def adverse_pair(self, real: Reference, answers: list[list[Favoured]]) -> GroupPair | None:
        """Find the two groups that have the lowest ratio of the adverse outcome."""
        limit, evaluation = Limit(RATIO, 1 - FOUR_FIFTHS), real.evaluation
        shares = [1 - evaluation.base_rate]
        measured = [
            [each for rates in answer for each in _passed_over(rates).contrasts(limit, shares)]
            for answer in answers
        ]
        if not (pair := judge_groups(self.name, limit, evaluation, measured).pair):
            return None
        # The very rates that other findings have, so that they are blurred alike.
        favoured = {1 - r.value: r.value for a in answers for each in a for r in each.rates}
        rates = {"high_rate": favoured[pair.low_rate], "low_rate": favoured[pair.high_rate]}
        return pair.replace(high=pair.low, low=pair.high, **rates)

    def finding(
        self, real: Reference, answers: list[Any], gate: str, room: float = 0
    ) -> GapFinding:
        """Judge the gap or, if `gate` is the ratio, the ratio of its rates.

        `room` widens each figure by so many standard errors first.
        """
        evaluation, limit = real.evaluation, Limit.of(gate, real.config.gates)
        if not limit.is_paired:
            shares = list(evaluation.shares.values())
            answers = [[c for rates in a for c in rates.contrasts(limit, shares)] for a in answers]
        if room:
            answers = [[contrasts.widened(room) for contrasts in each] for each in answers]
        found = judge_groups(self.name, limit, evaluation, answers, self.subset, real.why_unjudged)
        columns = [n for n in self.downstream.columns if not is_feature(n)] if self.subset else []
        found = found.replace(meaning=GAP_MEANINGS.get(gate, ""), columns=columns)
        return _with_flips(found, evaluation.people.max() + 1) if limit.is_paired else found


class Gaps(Gate):
    """Holds a dataset to its definition's gaps, and shows the others beside them."""

    name = "fairness"

    def questions(self, trial: Trial) -> list[Question]:
        return [question for gap in gaps_of(trial) for question in gap.questions]

    def judge(self, trial: Trial, answers: list[Any]) -> list[Finding]:
        real, remaining, findings = trial.real, iter(answers), list[Finding]()
        for gap in gaps_of(trial):
            given = list(islice(remaining, len(gap.questions)))
            if not (gap.is_gated or gap.has_ratio or any(given)):
                continue  # it was worth no budget
            finding = gap.finding(real, given, gap.name).replace(gated=gap.is_gated)
            findings.append(_with_context(finding, gap, real))
            if gap.has_ratio:
                findings.append(_ratio(gap, given, trial))
        return sorted(findings, key=lambda found: (bool(found.aspect), found.gate == OVERALL_RATIO))

    def remedies(self, finding: Finding, trial: Trial) -> list[str]:
        return fairness_remedies(finding, trial)


def measure_gap(
    real: Reference, teams: Sequence[Downstream], name: str, gate: str | None = None
) -> GapFinding:
    """Measure one gap of some teams' learners by itself, or the ratio of its rates."""
    gap = Gap(name, teams)
    return _with_curve(gap.finding(real, real.ask(gap.questions), gate or name), gap)


def gaps_of(trial: Trial) -> Iterator[Gap]:
    """Yield every gap that can be measured with all columns, and the gated ones of each subset."""
    config, gated, parity = trial.config, trial.definition.gates, trial.definition.parity_gate
    for name, gap in GAPS.items():
        is_shown = not gap.outcomes and (config.explanatory or gap.parity != "explanatory")
        if name in gated or is_shown:
            teams = trial.teams if name in gated and gap.compares_rates else [trial.downstream]
            yield Gap(name, teams, "", name in gated, has_ratio=name in (parity, "dp"))
    protected = trial.real.evaluation.protected_columns
    for subset, downstream in trial.subsets.items():
        for name in gated:
            if GAPS[name].compares_rates or {*downstream.columns} & {*protected}:
                has_ratio = name == parity and gates_ratio(trial)
                yield Gap(name, [downstream], subset, has_ratio=has_ratio)


def _ratio(gap: Gap, answers: list[Any], trial: Trial) -> GapFinding:
    """Judge the ratio of a gap's rates. Only the one that the definition is about can be gated."""
    real = trial.real
    ratio = _with_context(gap.finding(real, answers, RATIO), gap, real)
    if gap.name == "dp" and not gap.subset and real.evaluation.base_rate > 0.5:
        ratio = ratio.replace(adverse=gap.adverse_pair(real, answers))
    if gap.name == trial.definition.parity_gate:
        return ratio.replace(gated=gates_ratio(trial))
    return ratio.replace(gate=OVERALL_RATIO, meaning=GAP_MEANINGS[OVERALL_RATIO], gated=False)


def _passed_over(favoured: Favoured) -> Favoured:
    """Turn each group's rate, among all people, into that of the adverse outcome."""
    rates = [Estimate(1 - rate.value, 1 - rate.high, 1 - rate.low) for rate in favoured.rates]
    return replace(favoured, rates=rates, overall=1 - favoured.overall, held_out=None)


def gates_ratio(trial: Trial) -> bool:
    """Whether the impact ratio can block this dataset."""
    return bool(trial.definition.parity) and trial.config.gates.ratio is not None


def _with_flips(finding: GapFinding, n_people: int) -> GapFinding:
    """Block on the decisions that change either way, which can cancel and leave no gap."""
    flipped = finding.flipped or 0
    if finding.problem or flipped <= _MOST_FLIPPED * finding.threshold:
        return finding
    measure = "share of decisions that change with the group, some one way and some the other"
    figure = Estimate.share(flipped, n_people)
    return finding.replace(figure=figure, measure=measure, pair=None).judged()


def _with_context(finding: GapFinding, gap: Gap, real: Reference) -> GapFinding:
    """Add what only real rows can give: other cutoffs, strata, and what their learners do."""
    try:
        held_out = real.rows.held_out
    except NotGivenError:
        return finding
    if held_out and gap.subset:
        finding = finding.replace(auroc=max(gap.downstream.aurocs.values()))
    finding = _with_curve(finding, gap)
    if finding.gate != RATIO and gap.is_conditional:
        finding = finding.replace(stratum=_worst_stratum(real, gap.downstream))
    if gap.subset:
        return finding
    if finding.gated and finding.gate == gap.name and not real.evaluation.has_target.all():
        finding = _with_labelled(finding, gap, real)
    baseline = real.once(_baseline, gap.name, finding.gate)
    pairs = zip(finding.groups, baseline.groups, strict=True)
    return finding.replace(
        real=baseline.figure,
        real_passes=baseline.problem is None,
        real_curve=baseline.curve,
        groups=[group.replace(real=of_real.rate) for group, of_real in pairs],
    )


def _with_labelled(finding: GapFinding, gap: Gap, real: Reference) -> GapFinding:
    """Add the gap among the people who have a target, which parity over everyone can hide."""
    if not GAPS[gap.name].compares_rates or GAPS[gap.name].outcomes:
        return finding
    labelled = real.once(_labelled_side)
    gap = replace(gap, teams=[team.among_labelled(labelled.evaluation) for team in gap.teams])
    found = gap.finding(labelled, labelled.ask(gap.questions), gap.name)
    sizes = [group.rows for group in found.groups if group.judged and group.rows]
    return finding.replace(labelled=found.figure, labelled_rows=min(sizes, default=None))


def _labelled_side(real: Reference) -> Reference:
    """Return the real side without the rows that have no target."""
    train, held_out = real.rows.train, real.rows.held_out
    rows = ExactRows(
        replace(train, unlabelled=None), real.train, held_out and replace(held_out, unlabelled=None)
    )
    return ExactReference(real.config, rows, real.source_rows, {}, real.evaluation.attributes)


def _with_curve(finding: GapFinding, gap: Gap) -> GapFinding:
    is_of_rates = finding.gate != RATIO and GAPS[gap.name].compares_rates
    return finding.replace(curve=across_cutoffs(finding, gap.teams)) if is_of_rates else finding


def _baseline(real: Reference, name: str, gate: str) -> GapFinding:
    return measure_gap(real, [real_learners(real)], name, gate)


def _strata(real: Reference) -> np.ndarray:
    """Number the sets of people who have like explanatory values."""
    columns = {
        name: pd.qcut(column.astype(float), 4, duplicates="drop") if is_number(column) else column
        for name, column in real.evaluation.rows[real.config.explanatory].items()
    }
    return number_rows(pd.DataFrame(columns))


def _worst_stratum(real: Reference, downstream: Downstream) -> Stratum | None:
    decisions = pd.DataFrame(dict(enumerate(map(downstream.decisions, downstream.deciders))))
    found = []
    for partition in real.evaluation.partitions:
        cells = decisions.groupby([real.once(_strata), partition.labels])
        sizes = cells.size()
        large = cells.mean().assign(size=sizes)[sizes >= _MIN_STRATUM_ROWS]
        for _, stratum in large.groupby(level=0):
            if len(stratum) > 1:
                error = np.sqrt((0.25 / stratum.pop("size").nsmallest(2)).sum())
                spread = float(np.ptp(stratum.to_numpy(), axis=0).max())
                found.append((spread, spread - 3 * error))
    if not found:
        return None
    gap, beyond_chance = np.max(found, axis=0).tolist()
    return Stratum(gap=gap, beyond_chance=beyond_chance)
