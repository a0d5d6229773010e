"""What to try when a gate on debiasing blocks: with figures, and the line of the config."""

from collections.abc import Iterator
from math import ceil, floor

import numpy as np

from fairrelease.auditing.findings import RATIO, Finding, GroupRate
from fairrelease.auditing.gate import Trial
from fairrelease.auditing.limits import Limit, outlooks
from fairrelease.decaf.fairness.definitions import GAPS
from fairrelease.decaf.metrics.estimate import Estimate
from fairrelease.ingest.parsing.text import yaml_scalar

_USE_REPAIR = "Set `method: repair`. Cutting edges needs a correct graph, and costs more utility."
_PLENTY_OF_ROWS = 50_000  # on more, a learner's sampling error hardly moves a gap
_ROWS_OF_A_GROUP = 3_000  # the same for one group
_MOST_AUDITED = 200_000
_SUSPICIOUS = 0.99
_THIN = 400  # rows of a group, on which a learner's sampling error can be large
_NEAR = 0.05  # a gap that is further past its threshold is no chance


def fairness_remedies(finding: Finding, trial: Trial) -> list[str]:
    """Say what to try when a gap or the ratio blocks, with the likeliest cure first."""
    past = [group for group in finding.groups if group.status == "past"]
    if not past and finding.verdict == "failed" and not finding.is_floor:
        return [
            "The table's target depends on the group, one way for some people and the other way "
            "for others. Debias it among people who are otherwise alike, and not only on average."
        ]
    if not (past and finding.figure):
        return list(_for_doubt(finding, trial))
    config, smallest = trial.config, min(past, key=lambda group: group.rows or 0)
    steps = [_USE_REPAIR] if trial.is_ours and config.method == "cut" else []
    if not trial.is_ours:
        steps.append(f"Debias the table further: models trained on it disfavour {_low(finding)}.")
    elif finding.aspect:
        steps.append(
            f"Add columns to the subset for models {finding.aspect}, or remove it from `subsets`. "
            "Where its columns say little but the group, no useful model of them is fair."
        )
    elif config.tolerance and GAPS.get(finding.gate) and GAPS[finding.gate].compares_rates:
        steps.append(f"Lower `tolerance`, which lets repair leave a gap of {config.tolerance:g}.")
    wanted = max(_PLENTY_OF_ROWS, _ROWS_OF_A_GROUP / (smallest.share or 1))
    is_near = abs(finding.figure.value - finding.threshold) < _NEAR * (3 if finding.is_floor else 1)
    is_thin = (smallest.share or 1) * len(trial.table) < _THIN
    if (is_near or is_thin) and len(trial.table) < min(wanted, _MOST_AUDITED) / 2:
        rows = min(ceil(wanted / 10_000) * 10_000, _MOST_AUDITED)
        how = f"with `rows: {rows}`" if trial.is_ours else f"about {rows:,}"
        steps.append(
            f"Generate more rows, {how}. Models trained on {len(trial.table):,} pick up luck, "
            "which shows as a gap."
        )
    low, high = finding.figure.low, finding.figure.high
    # Merging would otherwise only hide a gap that is known to be there.
    if is_thin or not finding.is_sure:
        steps += _merging(smallest, finding, trial)
        steps.append(
            f"Supply more source rows. From {trial.real.source_rows:,}, the {finding.name} may "
            f"truly be anywhere from {low:.3f} to {high:.3f}; four times as many would halve that."
        )
    return [*steps, _accepting(finding, trial)]


def utility_remedies(finding: Finding, trial: Trial, real: Estimate) -> list[str]:
    """Say what to try when a dataset is not useful enough, given the real rows' AUROC."""
    config = trial.config
    if not real.low > 0.5:
        return [
            f"Models trained on the real rows have an AUROC of {real.value:.3f}, where 0.5 is "
            "guessing. Add columns that bear on the target, or more rows. To release it all the "
            "same, set `gates: {utility: 0}`."
        ]
    steps = []
    if real.value > _SUSPICIOUS:
        steps.append(
            f"Real rows give an AUROC of {real.value:.3f}, which is all but perfect. Set the "
            "`type` of any column that is known only after the outcome to drop."
        )
    if trial.is_ours and config.method == "cut":
        steps.append(_USE_REPAIR)
    if trial.is_ours and len(trial.table) < _PLENTY_OF_ROWS / 2:
        steps.append(
            f"Generate more rows for models to learn from, with `rows: {_PLENTY_OF_ROWS}`."
        )
    if trial.is_ours and trial.definition.compares_rates:
        steps.append(
            "Parity costs accuracy here. `fairrelease frontier` shows what a `tolerance` would win "
            "back; or try cf with `explanatory` columns, or ftu."
        )
    if finding.figure and finding.figure.high > finding.threshold:
        steps.append(
            f"Supply more source rows. From {trial.real.source_rows:,}, the utility may truly be "
            f"anywhere from {finding.figure.low:.2f} to {finding.figure.high:.2f}."
        )
    if finding.figure and finding.figure.value > 0.05:
        steps.append(_accepting(finding, trial))
    return steps or ["Check the table's target: it tells a model nothing about real people."]


def _for_doubt(finding: Finding, trial: Trial) -> Iterator[str]:
    """Advise on a gate that blocks because too little is known, from the real groups' sizes."""
    evaluation, n_rows = trial.real.evaluation, trial.real.source_rows
    trial.real.rows  # the stand-ins' sizes would not do  # noqa: B018
    limit = Limit.of(finding.gate, trial.config.gates)
    gap = trial.definition.parity_gate if finding.gate == RATIO else finding.gate
    unjudged = [found for found in outlooks(gap, limit, evaluation, n_rows) if not found.can_judge]
    yield from (outlook.remedy for outlook in unjudged)
    undecided = [group for group in finding.groups if not group.judged]
    if undecided:
        yield from _merging(min(undecided, key=lambda group: group.rows or 0), finding, trial)
    if not unjudged:
        yield (
            f"Supply more source rows than {n_rows:,}, or judge by the figure and not by its "
            "interval, with `gates: {strict: false}`."
        )


def _merging(group: GroupRate, finding: Finding, trial: Trial) -> list[str]:
    """Advise merging a small group with others, where two groups would remain."""
    name, config = group.partition, trial.config
    by_size = sorted((g for g in finding.groups if g.partition == name), key=lambda g: g.rows or 0)
    if name not in config.protected:  # an intersection is as fine as its finest column
        singles = [g for g in finding.groups if g.partition in config.protected and g.rows]
        return _merging(min(singles, key=lambda g: g.rows or 0), finding, trial) if singles else []
    if len(by_size) < 3:
        return []
    if name in config.cuts:
        return [f"Give {name} fewer `cuts`, so that its groups are larger."]
    values = {str(value) for value in trial.real.evaluation.rows[name].dropna().unique()}
    small = [g.group for g in by_size[: -1 if by_size[-2] is group else -2] if g.group in values]
    if group.group not in small or len(small) < 2:
        return []
    merged = small[: max(small.index(group.group) + 1, 2)][-8:]
    pairs = ", ".join(f"{yaml_scalar(value)}: merged" for value in merged)
    return [
        "If it is fair to treat them as one, merge the smallest groups: "
        f"`columns: {{{yaml_scalar(name)}: {{map: {{{pairs}}}}}}}`."
    ]


def _accepting(finding: Finding, trial: Trial) -> str:
    assert finding.figure
    figure, strict = finding.figure, trial.config.gates.strict
    figures = [g.figure.value for g in finding.groups if g.figure and g.judged]
    if finding.is_floor:
        enough = floor(100 * min([figure.low if strict else figure.value, *figures])) / 100
    else:
        enough = ceil(100 * np.max([figure.high if strict else figure.value, *figures])) / 100
    return (
        f"If its users can accept this {finding.name}, agree on it with them and set "
        f"`gates: {{{finding.gate}: {max(enough, 0):g}}}`."
    )


def _low(finding: Finding) -> str:
    return repr(finding.pair.low) if finding.pair else "some groups"
