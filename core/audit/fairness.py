"""The FTU, DP and CF gates. The least fair learner decides, and doubt counts against a release."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from fairrelease.core.audit.downstream import Downstream, Partition
from fairrelease.core.audit.results import MIN_SHOWN_PEOPLE, TITLES, Gate, GroupRate, breach
from fairrelease.core.config import Config, Gates
from fairrelease.decaf.encoding import as_text, is_number
from fairrelease.decaf.metrics import gaps
from fairrelease.decaf.metrics.estimate import Estimate, rows_to_narrow

Kind = Literal["ftu", "dp", "cf"]
_MIN_STRATUM_ROWS = 50  # for each group


@dataclass(frozen=True)
class Reading:
    """One learner's decisions at one cut, by the groups of one partition."""

    learner: str
    cut: str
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


def fairness_gates(config: Config, downstream: Downstream) -> list[Gate]:
    """Every gap that can be measured, whether or not the file's definition is held to it."""
    gates = [_ftu_gate(config, downstream), _parity_gate("dp", config, downstream)]
    return [*gates, _parity_gate("cf", config, downstream)] if config.explanatory else gates


def judge(
    kind: Kind, readings: list[tuple[Partition, list[Reading]]], gates: Gates, **details: float
) -> Gate:
    """Compare the groups that are large enough, and make sure the small ones hide nothing."""
    threshold, title = getattr(gates, kind), TITLES[kind]
    found: list[tuple[Estimate, str]] = []
    groups: list[GroupRate] = []
    doubts: list[str] = []
    for partition, own in readings:
        widths = {g: max(reading.rates[g].half_width for reading in own) for g in own[0].rates}
        judged = [group for group, width in widths.items() if width < threshold]
        shown = own[0]
        if len(judged) >= 2:
            shown = max(own, key=lambda reading: reading.gap(judged))
            for reading in own:
                gap = reading.gap(judged)
                found.append(
                    (gap, f"{reading.learner} learner, {reading.cut}, by {partition.name}")
                )
                details[reading.learner] = max(details.get(reading.learner, 0), gap.value)
        elif len(partition.columns) == 1:
            doubts.append(_too_few(title, partition, widths, threshold))
        for group in [*sorted(widths.keys() - set(judged)), *partition.absent]:
            measured = own if judged and group in widths else []
            least = max((reading.gap(judged, group).low for reading in measured), default=0)
            where = f"the small group {group!r} of {partition.name}"
            if least > threshold:
                doubts.append(f"{title} gap is over the threshold {threshold:g} for {where}")
            elif gates.strict:
                doubts.append(f"{title} gate is strict, and {where} has too few rows to judge")
        groups += _group_rates(partition, shown, judged)

    figure = Estimate.largest(gap for gap, _ in found) if found else None
    measure = max(found)[1] if found else "too few rows"
    over = figure and breach(f"{title} gap", figure, threshold, measure, strict=gates.strict)
    return Gate(
        gate=kind,
        figure=figure,
        threshold=threshold,
        problem=over or next(iter(doubts), None),
        measure=measure,
        details=details,
        groups=groups,
    )


def _ftu_gate(config: Config, downstream: Downstream) -> Gate:
    readings, flips = [], 0.0
    for partition in downstream.people.partitions:
        sizes = partition.groups.value_counts()
        scores = {g: downstream.score(downstream.people.all_in(partition, g)) for g in sizes.index}
        own = []
        for learner, actual in downstream.scores.items():
            swapped = {group: by_learner[learner] > 0.5 for group, by_learner in scores.items()}
            rates = gaps.group_rates(actual > 0.5, partition.groups)
            own.append(Reading(learner, "at probability 0.5", rates, swapped, partition.groups))
            if large := [swapped[group] for group in sizes.index[sizes >= _MIN_STRATUM_ROWS]]:
                flips = max(flips, gaps.flipped_share(np.array(large)))
        readings.append((partition, own))
    return judge("ftu", readings, config.gates, flipped_decisions=flips)


def _parity_gate(kind: Kind, config: Config, downstream: Downstream) -> Gate:
    explanatory = downstream.people.rows[config.explanatory]
    decisions, readings = list(_decisions(downstream)), []
    for partition in downstream.people.partitions:
        groups = partition.groups
        weights = downstream.people.overlap_weights.get(partition.name) if kind == "cf" else None
        own = [
            Reading(*how, gaps.group_rates(chosen, groups, weights)) for how, chosen in decisions
        ]
        readings.append((partition, own))
    details = _worst_stratum(explanatory, downstream) if kind == "cf" else {}
    return judge(kind, readings, config.gates, **details)


def _decisions(downstream: Downstream) -> Iterator[tuple[tuple[str, str], np.ndarray]]:
    """Two cuts, since where nearly everyone is accepted there is no gap at probability 0.5."""
    for learner, scores in downstream.scores.items():
        yield (learner, "at probability 0.5"), scores > 0.5
        yield (learner, "at the base rate"), gaps.at_rate(scores, downstream.people.truth.mean())


def _worst_stratum(explanatory: pd.DataFrame, downstream: Downstream) -> dict[str, float]:
    """The largest gap among people with like explanatory values, which a mean could hide."""
    strata = [
        pd.qcut(column.astype(float), 4, duplicates="drop") if is_number(column) else column
        for _, column in explanatory.items()
    ]
    decisions = pd.DataFrame(dict(enumerate(chosen for _, chosen in _decisions(downstream))))
    spreads = []
    for partition in downstream.people.partitions:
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


def _group_rates(partition: Partition, reading: Reading, judged: list[str]) -> list[GroupRate]:
    sizes, n_people = partition.groups.value_counts(), partition.n_people
    listed = []
    for group in sorted([*sizes.index, *partition.absent]):
        entry = GroupRate(partition=partition.name, group=group, judged=group in judged)
        if n_people.get(group, 0) >= MIN_SHOWN_PEOPLE:
            entry = entry.replace(rows=int(sizes[group]), rate=reading.rates[group])
        listed.append(entry)
    return listed
