"""What to try when a gate on debiasing blocks: with figures, and the line of the config."""

from collections.abc import Iterator
from math import ceil, floor

import numpy as np

from fairrelease.auditing.inputs import AuditInputs
from fairrelease.auditing.outlook import outlooks
from fairrelease.auditing.precision import RATIO, Demand
from fairrelease.auditing.results import GateResult, GroupRate
from fairrelease.decaf.fairness.definitions import DEFINITIONS, GAPS
from fairrelease.ingest.parsing.text import yaml_scalar

_USE_REPAIR = "Set `method: repair`. Cutting edges needs a correct graph, and costs more utility."
_PLENTY_OF_ROWS = 50_000  # on more, a learner's own luck hardly moves a gap
_ROWS_OF_A_GROUP = 3_000  # the same for one group
_MOST_AUDITED = 200_000
_SUSPICIOUS = 0.99
_THIN = 400  # rows of a group, on which a learner's luck can be large
_NEAR = 0.05  # a gap that is further past its threshold is no luck


def fairness_remedies(result: GateResult, inputs: AuditInputs) -> list[str]:
    past = [group for group in result.groups if group.status == "past"]
    if not past and result.verdict == "failed" and not result.is_floor:
        return [
            "The table's target depends on the group, one way for some people and the other way "
            "for others. Debias it among people who are otherwise alike, and not only on average."
        ]
    if not (past and result.figure):
        return list(_for_doubt(result, inputs))
    config, smallest = inputs.real.config, min(past, key=lambda group: group.rows or 0)
    steps = [_USE_REPAIR] if inputs.is_ours and config.method == "cut" else []
    if not inputs.is_ours:
        steps.append(f"Debias the table further: models trained on it disfavour {_low(result)}.")
    elif result.is_of_subset:
        steps.append(
            f"Add columns to the subset for models {result.aspect}, or remove it from `subsets`. "
            "Where its columns say little but the group, no useful model of them is fair."
        )
    elif config.tolerance and GAPS.get(result.gate) and GAPS[result.gate].compares_rates:
        steps.append(f"Lower `tolerance`, which lets repair leave a gap of {config.tolerance:g}.")
    wanted = max(_PLENTY_OF_ROWS, _ROWS_OF_A_GROUP / (smallest.share or 1))
    is_near = abs(result.figure.value - result.threshold) < _NEAR * (3 if result.is_floor else 1)
    is_thin = (smallest.share or 1) * len(inputs.table) < _THIN
    if (is_near or is_thin) and len(inputs.table) < min(wanted, _MOST_AUDITED) / 2:
        rows = min(ceil(wanted / 10_000) * 10_000, _MOST_AUDITED)
        how = f"with `rows: {rows}`" if inputs.is_ours else f"about {rows:,}"
        steps.append(
            f"Generate more rows, {how}. Models trained on {len(inputs.table):,} pick up luck, "
            "which shows as a gap."
        )
    low, high = result.figure.low, result.figure.high
    if (
        is_thin or not result.is_sure
    ):  # merging would otherwise only hide a gap that is known to be there
        steps += _merging(smallest, result, inputs)
        steps.append(
            f"Supply more source rows. From {inputs.real.source_rows:,}, the {result.name} may "
            f"truly be anywhere from {low:.3f} to {high:.3f}; four times as many would halve that."
        )
    return [*steps, _accepting(result, inputs)]


def utility_remedies(result: GateResult, inputs: AuditInputs) -> list[str]:
    config, real = inputs.real.config, inputs.baseline.auroc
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
    if inputs.is_ours and config.method == "cut":
        steps.append(_USE_REPAIR)
    if inputs.is_ours and len(inputs.table) < _PLENTY_OF_ROWS / 2:
        steps.append(
            f"Generate more rows for models to learn from, with `rows: {_PLENTY_OF_ROWS}`."
        )
    if inputs.is_ours and DEFINITIONS[inputs.definition].compares_rates:
        steps.append(
            "Parity costs accuracy here. `fairrelease frontier` shows what a `tolerance` would win "
            "back; or try cf with `explanatory` columns, or ftu."
        )
    if result.figure and result.figure.high > result.threshold:
        steps.append(
            f"Supply more source rows. From {inputs.real.source_rows:,}, the utility may truly be "
            f"anywhere from {result.figure.low:.2f} to {result.figure.high:.2f}."
        )
    if result.figure and result.figure.value > 0.05:
        steps.append(_accepting(result, inputs))
    return steps or ["Check the table's target: it tells a model nothing about real people."]


def _for_doubt(result: GateResult, inputs: AuditInputs) -> Iterator[str]:
    """No group is past the threshold, but too little is known."""
    judges, n_rows = inputs.real.judges, inputs.real.source_rows
    demand = Demand.of(result.gate, inputs.real.config.gates)
    gap = DEFINITIONS[inputs.definition].parity_gate if result.gate == RATIO else result.gate
    unjudged = [own for own in outlooks(gap, demand, judges, n_rows) if not own.can_judge]
    yield from (outlook.remedy for outlook in unjudged)
    undecided = [group for group in result.groups if not group.judged]
    if undecided:
        yield from _merging(min(undecided, key=lambda group: group.rows or 0), result, inputs)
    if not unjudged:
        yield (
            f"Supply more source rows than {n_rows:,}, or judge by the figure and not by its "
            "interval, with `gates: {strict: false}`."
        )


def _merging(group: GroupRate, result: GateResult, inputs: AuditInputs) -> list[str]:
    """Only where two groups would remain."""
    name, config = group.partition, inputs.real.config
    own = sorted((g for g in result.groups if g.partition == name), key=lambda g: g.rows or 0)
    if name not in config.protected:  # an intersection is as fine as its finest column
        singles = [g for g in result.groups if g.partition in config.protected and g.rows]
        return _merging(min(singles, key=lambda g: g.rows or 0), result, inputs) if singles else []
    if len(own) < 3:
        return []
    if name in config.cuts:
        return [f"Give {name} fewer `cuts`, so that its groups are larger."]
    values = {str(value) for value in inputs.real.judges.rows[name].dropna().unique()}
    small = [g.group for g in own[: -1 if own[-2] is group else -2] if g.group in values]
    if group.group not in small or len(small) < 2:
        return []
    merged = small[: max(small.index(group.group) + 1, 2)][-8:]
    pairs = ", ".join(f"{yaml_scalar(value)}: merged" for value in merged)
    return [
        "If it is fair to treat them as one, merge the smallest groups: "
        f"`columns: {{{yaml_scalar(name)}: {{map: {{{pairs}}}}}}}`."
    ]


def _accepting(result: GateResult, inputs: AuditInputs) -> str:
    assert result.figure
    figure, strict = result.figure, inputs.real.config.gates.strict
    figures = [g.figure.value for g in result.groups if g.figure and g.judged]
    if result.is_floor:
        enough = floor(100 * min([figure.low if strict else figure.value, *figures])) / 100
    else:
        enough = ceil(100 * np.max([figure.high if strict else figure.value, *figures])) / 100
    return (
        f"If its users can accept this {result.name}, agree on it with them and set "
        f"`gates: {{{result.gate}: {max(enough, 0):g}}}`."
    )


def _low(result: GateResult) -> str:
    return repr(result.pair.low) if result.pair else "some groups"
