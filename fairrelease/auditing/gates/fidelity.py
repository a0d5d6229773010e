"""Whether a dataset's rows look like real ones.

Columns alone, and pairs on average, are held against the rows that the generator saw. The worst
pair, the relations and the detector are held against the rows as they were before concealment.
"""

from heapq import nlargest
from operator import itemgetter

import numpy as np
import pandas as pd

from fairrelease.auditing.inputs import AuditInputs, Gate
from fairrelease.auditing.pictures import picture_of
from fairrelease.auditing.results import GateResult, breach
from fairrelease.decaf.metrics.detection import DETECTION_ROWS, detection
from fairrelease.decaf.metrics.estimate import Estimate
from fairrelease.decaf.metrics.fidelity import Comparison, Link
from fairrelease.decaf.schema.columns import is_number
from fairrelease.decaf.schema.constraints import parse_rule
from fairrelease.decaf.schema.rows import RealRows

# On top of three standard errors.
_ALLOWED = 0.03
_ALLOWED_OF_A_LINK = 0.02  # and half of its strength
_ALLOWED_BROKEN = 0.02  # of the rows
_DETECTED = 0.85  # an AUROC
_BEYOND_CONCEALMENT = 0.1
_LEARNT = 10  # people who share a number
_PICTURES = 3


def _measure(inputs: AuditInputs) -> list[GateResult]:
    gates, kept = inputs.real.config.gates, inputs.table.columns.drop(inputs.changed_columns)
    train, table = _only(inputs.real.train, kept), RealRows.of(inputs.table)
    unconcealed, held_out = _only(inputs.real.unconcealed, kept), inputs.real.held_out
    made, real = (
        Comparison(train, table),
        Comparison(train, held_out.population) if held_out else None,
    )

    def judged(aspect: str, measure: str, figure: Estimate, control: Estimate | None) -> GateResult:
        # A worse table has a wider interval, and may not be allowed more than real rows would be.
        most = control.error * made.noise / real.noise if real and control else made.noise / 2
        margin = 3 * min(figure.at_least(0).error, most)
        threshold = round(_ALLOWED + margin, 3) if gates.fidelity is None else gates.fidelity
        return GateResult(
            gate="fidelity",
            aspect=aspect,
            figure=figure.at_least(0),
            threshold=threshold,
            problem=breach("fidelity", figure, threshold, measure, strict=gates.strict),
            measure=measure,
            real=control and control.at_least(0),
        )

    column, shape = made.worst_shape()
    shapes, pairs = (real.worst_shape()[1], real.pairs()) if real else (None, None)
    return [
        judged("shapes", f"distance of the worst column, {column}", shape, shapes),
        judged("pairs", "mean distance over pairs of columns", made.pairs(), pairs),
        *_worst_pair(inputs, unconcealed),
        *_relations(inputs, unconcealed),
        _detection(inputs, unconcealed, train),
    ]


def _only(real: RealRows, names: pd.Index) -> RealRows:
    return real.with_table(real.table[names]).population


def _worst_pair(inputs: AuditInputs, real: RealRows) -> list[GateResult]:
    """A mean over all pairs would hide one that is broken. It is never `strict`, as one of many."""
    config, gates = inputs.real.config, inputs.real.config.gates

    def most(link: Link) -> float:
        allowed = _ALLOWED_OF_A_LINK if gates.fidelity is None else gates.fidelity
        return round(allowed + max(link.strength, 0) / 2 + 3 * link.lacking.error, 3)

    links = Comparison(real, RealRows.of(inputs.table), config.rare_below).links()
    ranked = nlargest(2 * _PICTURES, links, key=lambda link: link.lacking.value / most(link))
    if not ranked:
        return []
    worst, pictured = ranked[0], list(dict.fromkeys(link.names for link in ranked))[:_PICTURES]
    fault = "lost from" if worst.is_real else "invented in"
    measure = f"how much was {fault} the link between {' and '.join(worst.names)}"
    result = GateResult(
        gate="fidelity",
        aspect="worst pair",
        figure=worst.lacking.at_least(0),
        threshold=most(worst),
        problem=breach("fidelity", worst.lacking, most(worst), measure, strict=False),
        measure=measure,
        details={"strength": worst.strength},
        pictures=[picture_of(names, inputs.real, inputs.table) for names in pictured],
    )
    return [result]


def _relations(inputs: AuditInputs, real: RealRows) -> list[GateResult]:
    chosen, results = inputs.real.config.gates.fidelity, []
    for text in (own for own in inputs.relations if {*parse_rule(own).columns} <= {*real.table}):
        made, dirty = (
            Estimate.share(
                parse_rule(text).fit(real.table).broken(rows, inputs.real.scales).mean(), len(rows)
            )
            for rows in (inputs.table, real.table)
        )
        margin = 3 * Estimate.share(_ALLOWED_BROKEN + dirty.value, len(inputs.table)).error
        threshold = round(max(_ALLOWED_BROKEN + margin, chosen or 0), 3)
        figure, measure = (made - dirty).at_least(0), f"share of rows that break {text}"
        details = {"broken": made.value, "broken_in_real_rows": dirty.value}
        result = judged_beyond_chance("relations", figure, threshold, measure).replace(
            details=details
        )
        results.append((figure.value - threshold, result))
    return [result for _, result in nlargest(1, results, key=itemgetter(0))]


def _detection(inputs: AuditInputs, real: RealRows, concealed: RealRows) -> GateResult:
    """Where most of a column had to be concealed, any release can be told by that."""
    gates, scales, made = inputs.real.config.gates, inputs.real.scales, RealRows.of(inputs.table)
    if inputs.is_ours:
        names = real.table.columns.drop(_memorable(real, concealed))
        real, concealed = _only(real, names), _only(concealed, names)
    figure, threshold = detection(real, made, scales), gates.detection
    if threshold is None:
        by_chance = 3 / np.sqrt(6 * min(real.n_people, len(inputs.table), DETECTION_ROWS))
        threshold = _DETECTED + by_chance + (gates.fidelity or 0)
        if figure.value > threshold and inputs.is_ours:
            concealment = detection(_half(real, 0), _half(concealed, 1), scales)
            threshold = max(threshold, concealment.value + _BEYOND_CONCEALMENT)
        threshold = round(min(threshold, 1), 3)
    measure = "AUROC of trees that tell its rows from real ones"
    return judged_beyond_chance("detection", figure, threshold, measure)


def _memorable(real: RealRows, concealed: RealRows) -> list[str]:
    """The columns of numbers that recur so often that trees learn them, and that were replaced.

    Firms' turnovers are such. That a release lacks them is its purpose, and not a fault.
    """

    def lost_share(name: str) -> float:
        is_lost = real.table[name].notna() & ~real.table[name].isin(concealed.table[name])
        return float((is_lost & (real.support([name]) >= _LEARNT)).mean())

    return [n for n, column in real.table.items() if is_number(column) and lost_share(n) > 0.5]


def judged_beyond_chance(
    aspect: str, figure: Estimate, threshold: float, measure: str
) -> GateResult:
    """Never `strict`, since the threshold allows for chance."""
    name = "detection" if aspect == "detection" else "fidelity"
    problem = breach(name, figure, threshold, measure, strict=False)
    fields = {"figure": figure, "threshold": threshold, "problem": problem, "measure": measure}
    return GateResult.model_validate({"gate": "fidelity", "aspect": aspect, **fields})


def _half(real: RealRows, which: int) -> RealRows:
    return RealRows(real.table[real.people % 2 == which], real.people[real.people % 2 == which])


def _remedies(result: GateResult, inputs: AuditInputs) -> list[str]:
    if result.aspect == "relations":
        keep = "List it under `rules`" if inputs.is_ours else "Have the tool keep that relation"
        return [f"{keep} or, if it does not matter, list it under `ignore_relations`."]
    if not inputs.is_ours:
        return ["Check that the tool was trained on this source, and how it treats those columns."]
    graph = inputs.real.config.graph
    if result.aspect != "shapes" and (graph.edges is not None or graph.forbidden or graph.pin):
        return ["Join those columns in `graph`, or remove that key: a sparse graph loses links."]
    if result.aspect == "detection":
        return ["Look at the report's distributions and pairs, and check those columns' `type`."]
    return ["Check the `type` of the named columns, and give an exact relation under `rules`."]


GATE = Gate(_measure, _remedies)
