"""The gates on gaps, and the impact ratio. The least fair learner and cutoff decide."""

import numpy as np
import pandas as pd

from fairrelease.auditing import contrasts
from fairrelease.auditing.downstream import Downstream
from fairrelease.auditing.inputs import AuditInputs, Gate
from fairrelease.auditing.precision import RATIO, Demand
from fairrelease.auditing.remedies import fairness_remedies
from fairrelease.auditing.results import GateResult, breach
from fairrelease.auditing.sensitivity import across_cutoffs
from fairrelease.auditing.verdict import judge
from fairrelease.decaf.fairness.definitions import DEFINITIONS, GAPS
from fairrelease.decaf.metrics.estimate import Estimate
from fairrelease.decaf.schema.columns import as_text, is_number

_MIN_STRATUM_ROWS = 50  # for each group
_MOST_FLIPPED = 5  # times the threshold; learners on a fair table flip up to about twice it


def measure_gaps(downstream: Downstream) -> list[GateResult]:
    """Every gap that can be measured, whether or not the dataset's definition is held to it."""
    explanatory = downstream.judges.config.explanatory
    measurable = (name for name, own in GAPS.items() if explanatory or own.parity != "explanatory")
    return [measure_gap(name, downstream) for name in measurable]


def measure_ratio(gap: str, downstream: Downstream) -> GateResult:
    """The lowest group's rate over the highest's, with rates weighted as for this gap."""
    judges = downstream.judges
    demand = Demand.of(RATIO, judges.config.gates)
    measured = [list(contrasts.by_rates(gap, demand, p, downstream)) for p in judges.partitions]
    return judge(gap, demand, judges, measured)


def measure_gap(name: str, downstream: Downstream) -> GateResult:
    judges = downstream.judges
    demand = Demand.of(name, judges.config.gates)
    if demand.is_paired:
        measured = [list(contrasts.by_swapping(demand, p, downstream)) for p in judges.partitions]
        return with_flips(judge(name, demand, judges, measured), downstream)
    partitions = judges.partitions_for(name)
    measured = [list(contrasts.by_rates(name, demand, p, downstream)) for p in partitions]
    result = judge(name, demand, judges, measured)
    strata = _worst_stratum(downstream) if GAPS[name].parity == "explanatory" else {}
    return result.replace(curve=across_cutoffs(result, downstream), details=result.details | strata)


def with_flips(result: GateResult, downstream: Downstream) -> GateResult:
    """Favouring a group in one place and disfavouring it in another leaves no gap on average."""
    flipped = result.details.get("flipped_decisions", 0)
    if result.problem or flipped <= _MOST_FLIPPED * result.threshold:
        return result
    figure = Estimate.share(flipped, downstream.judges.people.max() + 1)
    measure = "share of decisions that change with the group, some one way and some the other"
    problem = breach(result.name, figure, result.threshold, measure, strict=False)
    return result.replace(figure=figure, measure=measure, problem=problem, pair=None)


def _measure(inputs: AuditInputs) -> list[GateResult]:
    definition, real = DEFINITIONS[inputs.definition], inputs.baseline
    results = [
        _beside(measure_gap(other.gate, inputs.downstream), other).replace(gated=is_gated)
        for other in real.gaps
        if (is_gated := other.gate in definition.gates) or not GAPS[other.gate].outcomes
    ]
    gap = definition.parity_gate
    ratio = _beside(measure_ratio(gap, inputs.downstream), real.ratios[gap])
    results.append(ratio.replace(gated=inputs.gates_ratio))
    for aspect in inputs.subsets:
        results += _of_subset(aspect, inputs)
    return results


def _of_subset(aspect: str, inputs: AuditInputs) -> list[GateResult]:
    """All that the dataset is gated on, for learners that have only one subset."""
    downstream = inputs.subsets[aspect]
    results = [measure_gap(name, downstream) for name in gaps_of_subset(inputs, downstream)]
    if inputs.gates_ratio:
        results.append(measure_ratio(DEFINITIONS[inputs.definition].parity_gate, downstream))
    return [of_subset(own, aspect, downstream) for own in results]


def gaps_of_subset(inputs: AuditInputs, downstream: Downstream) -> list[str]:
    judges, gates = inputs.real.judges, DEFINITIONS[inputs.definition].gates
    sees_groups = {*downstream.columns} & {*judges.with_equivalents(judges.config.protected)}
    return [name for name in gates if sees_groups or GAPS[name].compares_rates]


def of_subset(result: GateResult, aspect: str, downstream: Downstream) -> GateResult:
    has_strangers = downstream.judges.is_held_out.any()
    auroc = {"auroc": max(downstream.aurocs.values())} if has_strangers else {}
    return result.replace(
        aspect=aspect,
        columns=downstream.columns,
        details=result.details | auroc,
        problem=result.problem and f"{aspect}, {result.problem}",
    )


GATE = Gate(_measure, fairness_remedies)


def _beside(result: GateResult, real: GateResult) -> GateResult:
    """With the figures of learners that were trained on the real rows."""
    pairs = zip(result.groups, real.groups, strict=True)
    return result.replace(
        real=real.figure,
        real_passes=real.problem is None,
        real_curve=real.curve,
        groups=[own.replace(real=other.rate) for own, other in pairs],
    )


def _worst_stratum(downstream: Downstream) -> dict[str, float]:
    """The largest gap among people with like explanatory values, which a mean could hide."""
    judges = downstream.judges
    strata = [
        pd.qcut(column.astype(float), 4, duplicates="drop") if is_number(column) else column
        for _, column in judges.rows[judges.config.explanatory].items()
    ]
    decisions = pd.DataFrame(dict(enumerate(map(downstream.decisions, downstream.deciders))))
    found = []
    for partition in judges.partitions:
        cells = decisions.groupby([*map(as_text, strata), partition.labels])
        sizes = cells.size()
        rates = cells.mean().assign(size=sizes)[sizes >= _MIN_STRATUM_ROWS].droplevel(-1)
        for _, stratum in rates.groupby(rates.index.to_flat_index()):
            if len(stratum) > 1:
                error = np.sqrt((0.25 / stratum.pop("size").nsmallest(2)).sum())
                spread = float(np.ptp(stratum.to_numpy(), axis=0).max())
                found.append((spread, spread - 3 * error))
    names = "worst_large_stratum", "worst_stratum_beyond_chance"
    return dict(zip(names, np.max(found, axis=0).tolist(), strict=True)) if found else {}
