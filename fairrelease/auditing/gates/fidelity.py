"""Whether a dataset's rows look like real ones.

Columns alone, pairs on average, shares and impossible rows are held against the rows that the
generator saw. Means, the worst pair, the relations and the detector are held against the rows as
they were before concealment.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from heapq import nlargest
from operator import itemgetter
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

from fairrelease.auditing.counting import Count
from fairrelease.auditing.findings import (
    ExcessFinding,
    Finding,
    LinkFinding,
    PairPicture,
    ShiftFinding,
)
from fairrelease.auditing.gate import Gate, Trial
from fairrelease.auditing.histograms import Histogram, picture_in, shown_number
from fairrelease.auditing.real import ExactReference, NoisyReference, Question, Reference
from fairrelease.auditing.results import MIN_SHOWN_PEOPLE
from fairrelease.decaf.errors import InputError
from fairrelease.decaf.metrics.estimate import Estimate
from fairrelease.decaf.metrics.fidelity import (
    DETECTION_ROWS,
    PAIRED_ROWS,
    Comparison,
    Link,
    detection,
)
from fairrelease.decaf.metrics.means import Means, Shift
from fairrelease.decaf.metrics.outline import Breach, Outline
from fairrelease.decaf.private.curator import Counts
from fairrelease.decaf.schema.cells import Cells
from fairrelease.decaf.schema.columns import is_number
from fairrelease.decaf.schema.constraints import Constraint, Limits, parse_rule
from fairrelease.decaf.schema.rows import RealRows

# On top of three standard errors.
_ALLOWED = 0.03
_ALLOWED_UNDER_NOISE = {"shapes": 0.05, "pairs": 0.1}  # and of what noise and lost values explain
_ALLOWED_OF_A_LINK = 0.02  # and half of its strength
_ALLOWED_BROKEN = 0.02  # of the rows
_ALLOWED_IMPOSSIBLE = 0.0075  # of the rows
_SMOOTHED = 2  # where real rows leave their outline often, a generator fills so many more gaps
_ALLOWED_SHIFT = {"means": 0.1, "groups' means": 0.15}  # spreads
_SPREADS_OF_A_SHARE = 3  # to move a bell curve by three spreads is to change nearly every row
_WRONGLY_BLOCKED = 0.001  # of clean tables, by all of a gate's figures together
_DETECTED = 0.85  # an AUROC
_BEYOND_CONCEALMENT = 0.1
_LEARNT = 10  # people who share a number
_PICTURES = 3


@dataclass(frozen=True)
class Distance:
    """How far a table is from the real rows.

    Attributes:
        usual: Its threshold, unless the config has one.
        noise: What noisy counts add to either.
        control: The same distance for held-out real rows.
    """

    figure: Estimate
    measure: str
    usual: float
    noise: float = 0
    control: Estimate | None = None


@dataclass(frozen=True)
class Distances(Question[dict[str, Distance]]):
    """How far is a table's worst column ("shapes") from the real one, and its "pairs"?"""

    rows: RealRows
    by_person: bool

    def exact(self, real: ExactReference) -> dict[str, Distance]:
        names = tuple(self.rows.table)
        made = Comparison(_only(real.train, names), self.rows, by_person=self.by_person)
        controls, control_noise = real.once(_held_out_distances, names, self.by_person)

        def distance(aspect: str, measure: str, figure: Estimate) -> Distance:
            # A worse table has a wider interval, and may not be allowed more than real rows are.
            control = controls.get(aspect)
            most = control.error * made.noise / control_noise if control else made.noise / 2
            usual = round(_ALLOWED + 3 * min(figure.at_least(0).error, most), 3)
            return Distance(figure, measure, usual, control=control and control.at_least(0))

        column, shape = made.worst_shape()
        return {
            "shapes": distance("shapes", f"distance of the worst column, {column}", shape),
            "pairs": distance("pairs", "mean distance over pairs of columns", made.pairs()),
        }

    def counts(self, real: NoisyReference) -> list[Count]:
        """Ask for none: the model's counts have each column, and pairs that no row is made from."""
        return []

    def noisy(self, real: NoisyReference, counts: Mapping[str, Counts]) -> dict[str, Distance]:
        found, lost = real.measurements, real.lost_shares
        names, n_real = [domain.name for domain in found.domains], found.admitted_rows
        levels = found.levels_in(self.rows.table)

        def compare(cells: np.ndarray, rows: np.ndarray, noise: np.ndarray, *at: int) -> np.ndarray:
            """Return a distance, its variance, and how much noise and lost values explain."""
            shares = np.bincount(cells, minlength=len(rows)) / len(cells)
            sampled = shares * (1 / len(cells) + found.rows_per_person / n_real)
            errors = np.sqrt(noise / n_real**2 + sampled)
            explained = errors.sum() / np.sqrt(2 * np.pi) + sum(lost.get(names[n], 0) for n in at)
            return np.array([abs(shares - rows / n_real).sum() / 2, errors @ errors / 4, explained])

        def distance(aspect: str, measure: str, compared: np.ndarray) -> Distance:
            value, variance, explained = compared
            figure, noise = Estimate.normal(value, variance**0.5), explained + 3 * variance**0.5
            return Distance(figure, measure, _ALLOWED_UNDER_NOISE[aspect], noise)

        shapes = [
            distance(
                "shapes",
                f"distance of the worst column, {names[at]}",
                compare(levels[at], column.rows.sum(0), column.variances.sum(0), at),
            )
            for at, column in enumerate(found.tables[: len(names)])
            if at in levels
        ]
        answer = {"shapes": max(shapes, key=lambda shape: shape.figure.value - shape.noise)}
        pairs = []
        for check in found.checks:
            (a, b), rows = check.columns, check.counts.array
            if a in levels and b in levels:
                cells, noise = levels[a] * found.sizes[b] + levels[b], check.counts.scale**2
                pairs.append(compare(cells, rows, np.full(len(rows), noise), a, b))
        if pairs:
            mean = np.mean(pairs, axis=0) / [1, len(pairs), 1]
            answer["pairs"] = distance("pairs", f"mean distance over {len(pairs)} pairs", mean)
        return answer


class _Fidelity(Gate):
    name = "fidelity"

    def remedies(self, finding: Finding, trial: Trial) -> list[str]:
        graph = trial.config.graph
        if not trial.is_ours:
            return [
                "Check that the tool was trained on this source, and how it treats those columns."
            ]
        if finding.aspect != "shapes" and (graph.edges is not None or graph.forbidden or graph.pin):
            return [
                "Join those columns in `graph`, or remove that key: a sparse graph loses links."
            ]
        return [
            "Look at the report's distributions and pairs. Check those columns' `type`, and give "
            "an exact relation under `rules`."
        ]


class Marginals(_Fidelity):
    """Blocks a dataset whose worst column, or whose pairs of columns on average, are far off."""

    _meanings = {
        "shapes": "The share of rows that would have to change for the worst column to look real.",
        "pairs": "The same for two columns together, on average.",
    }

    def questions(self, trial: Trial) -> list[Question]:
        return [Distances(trial.rows(trial.kept), by_person=trial.rows_each > 1)]

    def judge(self, trial: Trial, answers: list[dict[str, Distance]]) -> list[Finding]:
        chosen, strict = trial.config.gates.fidelity, trial.config.gates.strict
        return [
            self.finding(
                Finding,
                aspect=aspect,
                meaning=self._meanings[aspect],
                figure=found.figure.at_least(0),
                measure=found.measure,
                threshold=round(
                    (found.usual if chosen is None else chosen) + round(found.noise, 3), 9
                ),
                allows_for_chance=True,
                real=found.control,
            ).judged(strict=strict and not found.noise)
            for aspect, found in answers[0].items()
        ]


class WorstMeans(_Fidelity):
    """Blocks a dataset that moved one mean or share, among everyone or in a protected group.

    It is never strict, since it takes the worst of many figures.
    """

    aspect = "means"
    _meanings = {
        "means": "How far the worst mean, or share of one value, is from the real one. 1 is as far "
        "as a usual row is from its column's mean.",
        "groups' means": "The same within each protected group.",
    }

    def judge(self, trial: Trial, answers: list[Any]) -> list[Finding]:
        means = trial.real.once(_means, trial.kept, trial.is_ours)
        found: dict[str, list[Shift]] = {aspect: [] for aspect in self._meanings}
        for shift in means.shifts(trial.rows(trial.own)):
            found["groups' means" if shift.group else "means"].append(shift)
        return [self._worst(trial, aspect, shifts) for aspect, shifts in found.items() if shifts]

    def _worst(self, trial: Trial, aspect: str, shifts: list[Shift]) -> Finding:
        chosen = _SPREADS_OF_A_SHARE * (trial.config.gates.fidelity or 0)
        n_errors = -NormalDist().inv_cdf(_WRONGLY_BLOCKED / 2 / len(shifts))

        def most(shift: Shift) -> float:
            return max(_ALLOWED_SHIFT[aspect], chosen) + n_errors * shift.error

        worst = max(shifts, key=lambda shift: abs(shift.size) / most(shift))
        finding = self.finding(
            ShiftFinding,
            aspect=aspect,
            meaning=self._meanings[aspect],
            figure=abs(Estimate.normal(worst.size, worst.error)),
            measure=_in_words(worst, trial.real),
            threshold=round(most(worst), 3),
            allows_for_chance=True,
            rows=worst.rows,
        )
        return finding.judged()


class WorstPair(_Fidelity):
    """Blocks a dataset that lost or invented one link, which a mean over all pairs would hide.

    It is never strict, since it takes the worst of many figures.
    """

    aspect = "worst pair"
    meaning = "The share of rows by which a link between two columns is most wrong."

    def judge(self, trial: Trial, answers: list[Any]) -> list[Finding]:
        chosen, real = trial.config.gates.fidelity, _only(trial.real.rows.train, trial.kept)

        def most(link: Link) -> float:
            allowed = _ALLOWED_OF_A_LINK if chosen is None else chosen
            return round(allowed + max(link.strength, 0) / 2 + 3 * link.lacking.error, 3)

        links = Comparison(real, trial.rows(trial.kept), trial.config.rare_below).links()
        ranked = nlargest(2 * _PICTURES, links, key=lambda link: link.lacking.value / most(link))
        if not ranked:
            return []
        worst, pictured = ranked[0], list(dict.fromkeys(link.names for link in ranked))[:_PICTURES]
        fault = "lost from" if worst.is_real else "invented in"
        finding = self.finding(
            LinkFinding,
            figure=worst.lacking.at_least(0),
            measure=f"how much was {fault} the link between {' and '.join(worst.names)}",
            threshold=most(worst),
            allows_for_chance=True,
            strength=worst.strength,
            pictures=[_picture(trial, names) for names in pictured],
        )
        return [finding.judged()]


class ImpossibleRows(_Fidelity):
    """Blocks a dataset in which many rows are, in some two columns, what real people never are.

    It takes the worst pair. Among thousands, most real rows lie outside the outline of some pair.
    """

    aspect = "impossible rows"
    meaning = (
        "The share of rows with two values that real people do not have together, less the share "
        "of real rows that are as unusual."
    )

    def judge(self, trial: Trial, answers: list[Any]) -> list[Finding]:
        config = trial.config
        if not config.relations:
            return []
        outline = trial.real.once(_outline, trial.kept)
        free = [_columns_of(entry, trial.table) for entry in config.ignore_relations]
        breaches = [
            breach
            for breach in outline.breaches(trial.rows(trial.kept))
            if not any(named <= {*breach.names} or {*breach.names} <= named for named in free)
        ]
        if not breaches:
            return []
        n_rows = min(trial.size, PAIRED_ROWS)
        allowed = max(_ALLOWED_IMPOSSIBLE, config.gates.fidelity or 0)
        variance = 1 / outline.n_people + 1 / n_rows

        def most(breach: Breach) -> float:
            # The last term is for a pair that is merely rare, and that no real row happens to have.
            by_chance = 4 * (breach.control * variance) ** 0.5 + 10 * variance
            return allowed + breach.control * (1 if breach.is_order else _SMOOTHED) + by_chance

        worst = max(breaches, key=lambda breach: (breach.share - breach.control) / most(breach))
        excess = Estimate.share(worst.share, n_rows) - Estimate.share(
            worst.control, outline.n_people
        )
        finding = self.finding(
            ExcessFinding,
            figure=excess.at_least(0),
            measure=f"share of {worst.which}",
            threshold=round(most(worst), 3),
            allows_for_chance=True,
            share=worst.share,
            control=worst.control,
        )
        return [finding.judged()]

    def remedies(self, finding: Finding, trial: Trial) -> list[str]:
        free = "If such rows do no harm, list one of those columns under `ignore_relations`."
        return [*super().remedies(finding, trial), free]


class Relations(_Fidelity):
    """Blocks a dataset in which more rows break one of the source's relations than real rows do."""

    aspect = "relations"
    meaning = "How many more rows break a relation, such as a sum, than real rows do."

    def judge(self, trial: Trial, answers: list[Any]) -> list[Finding]:
        texts = [text for text in trial.relations if {*parse_rule(text).columns} <= {*trial.kept}]
        if not texts:
            return []
        real, findings = _only(trial.real.rows.train, trial.kept), []
        for text in texts:
            written = parse_rule(text)
            rule = _fitted(written, real, trial.real.train.table)
            made, dirty = (
                Estimate.share(
                    rule.broken(rows, trial.real.scales).mean(), len(rows) / trial.rows_each
                )
                for rows in (trial.table, real.table)
            )
            margin = 3 * Estimate.share(_ALLOWED_BROKEN + dirty.value, trial.size).error
            threshold = round(max(_ALLOWED_BROKEN + margin, trial.config.gates.fidelity or 0), 3)
            finding = self.finding(
                ExcessFinding,
                figure=(figure := (made - dirty).at_least(0)),
                measure=f"share of rows that break {text}",
                threshold=threshold,
                allows_for_chance=True,
                share=made.value,
                control=dirty.value,
                is_of_dataset=rule is written,
            )
            findings.append((figure.value - threshold, finding))
        return [max(findings, key=itemgetter(0))[1].judged()]

    def remedies(self, finding: Finding, trial: Trial) -> list[str]:
        keep = "List it under `rules`" if trial.is_ours else "Have the tool keep that relation"
        return [f"{keep} or, if it does not matter, list it under `ignore_relations`."]


class Detection(_Fidelity):
    """Blocks a dataset whose rows boosted trees can tell from real ones.

    Where most of a column had to be concealed, any release can be told by that, so it is allowed.
    """

    aspect = "detection"
    meaning = "How well a model tells these rows from real ones: 0.5 is not at all, 1 always."
    measure = "AUROC of trees that tell its rows from real ones"

    def judge(self, trial: Trial, answers: list[Any]) -> list[Finding]:
        gates, scales = trial.config.gates, trial.real.scales
        names = self.columns(trial)
        names = trial.real.once(_detectable, names) if trial.is_ours else names
        real, made = _only(trial.real.rows.train, names), trial.rows(names)
        figure, threshold = detection(real, made, scales), gates.detection
        if threshold is None:
            by_chance = 3 / np.sqrt(6 * min(real.n_people, made.n_people, DETECTION_ROWS))
            threshold = _DETECTED + by_chance + (gates.fidelity or 0)
            if figure.value > threshold and trial.is_ours:
                concealed = _half(_only(trial.real.train, names), 1)
                concealment = detection(_half(real, 0), concealed, scales)
                threshold = max(threshold, concealment.value + _BEYOND_CONCEALMENT)
            threshold = round(min(threshold, 1), 3)
        finding = self.finding(
            Finding,
            figure=figure,
            measure=self.measure,
            threshold=threshold,
            allows_for_chance=True,
        )
        return [finding.judged()]


def _fitted(rule: Constraint, real: RealRows, concealed: pd.DataFrame) -> Constraint:
    """Fit a relation to the real rows. Numbers that had to be concealed are no codes to keep to."""
    if not isinstance(rule, Limits):
        return rule.fit(real.table)
    cells = []
    for name, column in real.with_table(real.table[rule.columns]).one_row_each().items():
        is_private = is_number(column) and column.isin(concealed[name]).mean() < 0.5
        cells.append(Cells.of(column, is_private=is_private))
    return rule.fit_cells(*cells)


def _only(real: RealRows, names: tuple[str, ...]) -> RealRows:
    return real.with_table(real.table[list(names)]).population


def _half(real: RealRows, which: int) -> RealRows:
    return RealRows(real.table[real.people % 2 == which], real.people[real.people % 2 == which])


def _held_out_distances(
    real: Reference, names: tuple[str, ...], by_person: bool
) -> tuple[dict[str, Estimate], float]:
    """Return the distances of held-out real rows, and the size of their sampling error."""
    if not (held_out := real.rows.held_out) or held_out.table.empty:
        return {}, 1
    compared = Comparison(_only(real.train, names), held_out.population, by_person=by_person)
    return {"shapes": compared.worst_shape()[1], "pairs": compared.pairs()}, compared.noise


def _means(real: Reference, names: tuple[str, ...], is_ours: bool) -> Means:
    exact = _only(real.rows.train, real.once(_detectable, names) if is_ours else names)
    groupings = [
        partition.grouping
        for partition in real.evaluation.partitions_for("dp")
        if not partition.is_intersection and {*partition.grouping.protected} <= {*names}
    ]
    return Means(_only(real.train, names), exact.table, groupings)


def _in_words(shift: Shift, real: Reference) -> str:
    value, kind = shift.value, _kind_of(real, shift.column)
    if value is None:
        figure = "mean of"
    elif pd.isna(value):
        figure = "share of blanks in"
    else:
        text = value if isinstance(value, str) else shown_number(value, kind)
        figure = f"share of {text!r} in"
    among = f", where {shift.group}" if shift.group else ""
    return f"how far the {figure} {shift.column} is off{among}"


def _kind_of(real: Reference, name: str) -> str | None:
    return real.scales[name].kind if name in real.scales else None


def _outline(real: Reference, names: tuple[str, ...]) -> Outline:
    """Concealment makes pairs that nobody has, and a generator is right to learn those."""
    sides = [_only(side, names) for side in (real.rows.concealed, real.rows.held_out) if side]
    apart = [RealRows(side.table, 2 * side.people + at) for at, side in enumerate(sides)]
    return Outline(RealRows.joined(apart))


def _columns_of(entry: str, table: pd.DataFrame) -> set[str]:
    """The columns in an entry of `ignore_relations`, which is a column or a relation."""
    try:
        return {entry} if entry in table else {*parse_rule(entry).columns} or {entry}
    except InputError:  # it is a column that the table lacks
        return {entry}


def _detectable(real: Reference, names: tuple[str, ...]) -> tuple[str, ...]:
    """Leave out the numbers that recur so often that trees learn them, and that were replaced.

    Firms' turnovers are such. That a release lacks them is its purpose, and not a fault.
    """
    exact, concealed = _only(real.rows.train, names), _only(real.train, names).table

    def is_memorable(name: str) -> bool:
        is_lost = exact.table[name].notna() & ~exact.table[name].isin(concealed[name])
        return is_lost.mean() > 0.5 and (is_lost & (exact.support([name]) >= _LEARNT)).mean() > 0.5

    return tuple(n for n in names if not (is_number(exact.table[n]) and is_memorable(n)))


def _picture(trial: Trial, names: tuple[str, str]) -> PairPicture:
    """Draw two columns in the cells of the report's histograms, which know no rare value."""
    real, histograms = trial.real, {}
    shown, rows = _only(real.train, names), _only(real.rows.train, names)
    for name in names:
        kind = _kind_of(real, name)
        histograms[name] = Histogram.of(shown.table[name], shown.people).replace(kind=kind)

    def shares(cells: np.ndarray, n_cells: int) -> np.ndarray:
        people = np.bincount(cells[rows.first_of_each(cells)], minlength=n_cells)
        counts = np.bincount(cells, minlength=n_cells)
        return np.where(people >= MIN_SHOWN_PEOPLE, counts / len(cells), np.nan)

    return picture_in(histograms, rows.table, trial.table, shares)
