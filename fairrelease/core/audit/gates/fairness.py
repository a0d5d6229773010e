"""The FTU, DP and CF gates. The least fair learner decides, and doubt counts against a release."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from fairrelease.core.audit.downstream import Downstream, Partition
from fairrelease.core.audit.inputs import AuditInputs, Gate
from fairrelease.core.audit.results import MIN_SHOWN_PEOPLE, GateResult, GroupRate, breach
from fairrelease.core.audit.sensitivity import across_cutoffs
from fairrelease.core.config import Config, Gates
from fairrelease.decaf.fairness.definitions import DEFINITIONS, GAPS
from fairrelease.decaf.metrics import gaps
from fairrelease.decaf.metrics.estimate import Estimate, rows_to_narrow
from fairrelease.decaf.table.columns import as_text, is_number

_MIN_STRATUM_ROWS = 50  # for each group


@dataclass(frozen=True)
class Measurement:
    """One learner's decisions at one cutoff, by the groups of one partition."""

    learner: str
    cutoff: str
    rates: dict[str, Estimate]
    # For FTU: everyone's decisions as members of each group, and the rows really in that group.
    swapped: dict[str, np.ndarray] = field(default_factory=dict)
    groups: pd.Series | None = None

    def gap(self, among: list[str], small: str | None = None) -> Estimate:
        """The largest gap among these groups, or between a `small` group and any of them."""
        if self.groups is None:
            sets = [among] if small is None else [[small, other] for other in among]
            return Estimate.largest(gaps.parity_gap(self.rates[g] for g in s) for s in sets)
        if small is None:
            return gaps.swap_gap(np.array([self.swapped[group] for group in among]))
        own = (self.groups == small).to_numpy()
        pairs = (np.array([self.swapped[small][own], self.swapped[other][own]]) for other in among)
        return Estimate.largest(map(gaps.swap_gap, pairs))


def measure_gaps(config: Config, downstream: Downstream) -> list[GateResult]:
    """Every gap that can be measured, whether or not the dataset's definition is held to it."""
    results = [
        _parity_gap(name, config, downstream) if own.parity else _swap_gap(name, config, downstream)
        for name, own in GAPS.items()
        if config.explanatory or own.parity != "explanatory"
    ]
    return [result.replace(curve=across_cutoffs(result, downstream)) for result in results]


def _beside_real_data(inputs: AuditInputs) -> list[GateResult]:
    results = measure_gaps(inputs.real.config, inputs.downstream)
    return [
        result.replace(
            gated=result.gate in DEFINITIONS[inputs.definition].gates,
            real=real.figure,
            real_passes=real.problem is None,
            real_curve=real.curve,
            groups=[g.replace(real=real.groups[at].rate) for at, g in enumerate(result.groups)],
        )
        for result, real in zip(results, inputs.real_gaps, strict=True)
    ]


def _advice(result: GateResult) -> str:
    if result.figure and result.figure.low > result.threshold:
        return (
            f"The {result.title} gap is beyond chance. See which groups have it, and whether "
            "leaving a column out closes it; such a column can be given the `type` drop."
        )
    return (
        f"There are too few held-out rows to show that the {result.title} gap is small. Supply "
        "more rows, merge small groups, or agree on a wider threshold. Trying other seeds until "
        "one passes proves nothing, and the manifest counts the attempts."
    )


GATE = Gate(tuple(GAPS), _beside_real_data, _advice, is_about_debiasing=True)


def judge(
    kind: str, measured: list[tuple[Partition, list[Measurement]]], gates: Gates, **details: float
) -> GateResult:
    """Compare the groups that are large enough, and make sure the small ones hide nothing."""
    threshold, title = getattr(gates, kind), kind.upper()
    found: list[tuple[Estimate, str]] = []
    groups: list[GroupRate] = []
    doubts: list[str] = []
    for partition, own in measured:
        widths = {group: max(m.rates[group].half_width for m in own) for group in own[0].rates}
        judged = [group for group, width in widths.items() if width < threshold]
        shown = own[0]
        if len(judged) >= 2:
            shown = max(own, key=lambda measurement: measurement.gap(judged))
            for measurement in own:
                gap, learner = measurement.gap(judged), measurement.learner
                found.append((gap, f"{learner} learner, {measurement.cutoff}, by {partition.name}"))
                details[learner] = max(details.get(learner, 0), gap.value)
        elif len(partition.columns) == 1:
            doubts.append(_too_few(title, partition, widths, threshold))
        for group in [*sorted(widths.keys() - set(judged)), *partition.absent]:
            least = max(m.gap(judged, group).low for m in own) if judged and group in widths else 0
            where = f"the small group {group!r} of {partition.name}"
            if least > threshold:
                doubts.append(f"{title} gap is over the threshold {threshold:g} for {where}")
            elif gates.strict:
                doubts.append(f"{title} gate is strict, and {where} has too few rows to judge")
        groups += _group_rates(partition, shown, judged)

    figure = Estimate.largest(gap for gap, _ in found) if found else None
    measure = max(found)[1] if found else "too few rows"
    over = figure and breach(f"{title} gap", figure, threshold, measure, strict=gates.strict)
    return GateResult(
        gate=kind,
        figure=figure,
        threshold=threshold,
        problem=over or next(iter(doubts), None),
        measure=measure,
        details=details,
        groups=groups,
    )


def _swap_gap(kind: str, config: Config, downstream: Downstream) -> GateResult:
    held_out, measurements, flips = downstream.held_out, [], 0.0
    for partition in held_out.partitions:
        sizes = partition.groups.value_counts()
        scores = {g: downstream.score(held_out.all_in(partition, g)) for g in sizes.index}
        own = []
        for learner, actual in downstream.scores.items():
            swapped = {group: by_learner[learner] > 0.5 for group, by_learner in scores.items()}
            rates = gaps.group_rates(actual > 0.5, partition.groups)
            own.append(Measurement(learner, "at probability 0.5", rates, swapped, partition.groups))
            if large := [swapped[group] for group in sizes.index[sizes >= _MIN_STRATUM_ROWS]]:
                flips = max(flips, gaps.flipped_share(np.array(large)))
        measurements.append((partition, own))
    return judge(kind, measurements, config.gates, flipped_decisions=flips)


def _parity_gap(kind: str, config: Config, downstream: Downstream) -> GateResult:
    held_out, decisions, measured = downstream.held_out, list(_decisions(downstream)), []
    for partition in held_out.partitions:
        weights = held_out.weights(kind, partition)
        rates = partial(gaps.group_rates, groups=partition.groups, weights=weights)
        measured.append((partition, [Measurement(*how, rates(who)) for how, who in decisions]))
    if GAPS[kind].parity == "everyone":
        return judge(kind, measured, config.gates)
    details = _worst_stratum(held_out.rows[config.explanatory], downstream)
    return judge(kind, measured, config.gates, **details)


def _decisions(downstream: Downstream) -> Iterator[tuple[tuple[str, str], np.ndarray]]:
    """Two cutoffs, since where nearly everyone is accepted there is no gap at probability 0.5."""
    for learner, scores in downstream.scores.items():
        yield (learner, "at probability 0.5"), scores > 0.5
        yield (learner, "at the base rate"), gaps.at_rate(scores, downstream.held_out.truth.mean())


def _worst_stratum(explanatory: pd.DataFrame, downstream: Downstream) -> dict[str, float]:
    """The largest gap among people with like explanatory values, which a mean could hide."""
    strata = [
        pd.qcut(column.astype(float), 4, duplicates="drop") if is_number(column) else column
        for _, column in explanatory.items()
    ]
    decisions = pd.DataFrame(dict(enumerate(chosen for _, chosen in _decisions(downstream))))
    spreads = []
    for partition in downstream.held_out.partitions:
        cells = decisions.groupby([*map(as_text, strata), partition.groups])
        rates = cells.mean()[cells.size() >= _MIN_STRATUM_ROWS].droplevel(-1)
        for _, stratum in rates.groupby(rates.index.to_flat_index()):
            if len(stratum) > 1:
                spreads.append(float(np.ptp(stratum.to_numpy(), axis=0).max()))
    return {"worst_large_stratum": max(spreads)} if spreads else {}


def _too_few(title: str, partition: Partition, widths: dict[str, float], threshold: float) -> str:
    start = f"{title} gate cannot judge two groups of {partition.name} at threshold {threshold:g}"
    if len(widths) < 2:
        return f"{start}, since the held-out rows have only one"
    second, group = sorted((width, group) for group, width in widths.items())[1]
    remedy = f"a threshold of {np.ceil(second * 100 + 1e-9) / 100:g}"
    if threshold > 0:
        own = partition.groups == group
        needed = rows_to_narrow(own.sum(), second, threshold) / own.mean()
        remedy = f"about {np.ceil(needed / 10) * 10:,.0f} held-out rows, or {remedy},"
    return f"{start} from {len(partition.groups):,} held-out rows: {remedy} would do"


def _group_rates(partition: Partition, shown: Measurement, judged: list[str]) -> list[GroupRate]:
    sizes, n_people = partition.groups.value_counts(), partition.n_people
    listed = []
    for group in sorted([*sizes.index, *partition.absent]):
        entry = GroupRate(partition=partition.name, group=group, judged=group in judged)
        if n_people.get(group, 0) >= MIN_SHOWN_PEOPLE:
            entry = entry.replace(rows=int(sizes[group]), rate=shown.rates[group])
        listed.append(entry)
    return listed
