"""One dataset's audit as it is published: the exact verdicts, beside blurred figures.

A figure that follows from others is worked out from their blurred values, and a sentence is
written again from them. Otherwise it would give the exact ones back.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from math import copysign, inf, isclose, sqrt
from typing import Any

from fairrelease.auditing.findings import (
    WHO,
    ChurnFinding,
    CountFinding,
    ExcessFinding,
    Finding,
    GapFinding,
    GroupPair,
    GroupRate,
    LinkFinding,
    PairPicture,
    RegressionFinding,
    ShiftFinding,
    Stratum,
    UtilityFinding,
)
from fairrelease.auditing.noise import Noise
from fairrelease.auditing.results import (
    MIN_SHOWN_PEOPLE,
    RARE,
    Agreement,
    Audit,
    EffectChange,
    ErrorRates,
    LeftOut,
)
from fairrelease.auditing.withholding import has_number, rebuilt, without_numbers
from fairrelease.config import Gates
from fairrelease.decaf.fairness.definitions import POOL
from fairrelease.decaf.metrics.estimate import Estimate, Z

# The audit keeps no count under MIN_SHOWN_PEOPLE. This limit is so much higher that the noise,
# and not that exact count, decides whether a group is shown.
MIN_PUBLISHED_PEOPLE = 2 * MIN_SHOWN_PEOPLE
_JUST = 0.001  # past a limit, by enough to show in three decimals
# The most by which noise may move a figure, 19 times in 20, if it is to be shown.
_MOST_OF_AN_EFFECT, _MOST_OF_AGREEMENT = 0.05, 0.25


@dataclass(frozen=True)
class AuditBlur:
    """Makes the audit that may be published, from the exact one.

    Attributes:
        all_rows, held_out_rows: How many real ones the audit had, which sets the noise's size.
        names: Those of columns and relations, which a sentence may keep.
        made_groups: By partition, the groups that the dataset has rows of.
        labelled_shares: By partition and group, the share of its rows that have a target.
        picture: Makes the picture of two columns that may be published.
    """

    exact: Audit
    gates: Gates
    noise: Noise
    all_rows: int
    held_out_rows: int
    names: list[str]
    made_groups: dict[str, set[str]]
    labelled_shares: dict[tuple[str, str], float]
    picture: Callable[[tuple[str, str]], PairPicture]

    def audit(self, labelled_rows: int) -> Audit:
        """Return the public audit, given the blurred number of judged rows that have a target."""
        exact, real_share = self.exact, self.exact.source_favourable_share
        return rebuilt(
            exact,
            # The checks, and these rows and shares, are of the dataset itself.
            "definition checks tolerance is_noisy unjudged_rows target_kind audited_rows "
            "favourable_share protected_columns",
            gates=list(map(self._gate, exact.gates)),
            ratio=exact.ratio and self._gate(exact.ratio),
            flags=[without_numbers(flag) for flag in exact.flags],
            left_out=exact.left_out and self._left_out(exact.left_out),
            # Each kind is blurred by itself, or the sum would tell of a single unlabelled row.
            judged_rows=exact.judged_rows and labelled_rows + self._unlabelled_rows,
            unlabelled_rows=self._unlabelled_rows,
            is_by_person=exact.is_by_person and self._has_many_repeats,
            source_favourable_share=real_share
            and self.noise.share(real_share, self.all_rows, "favourable"),
            errors=list(self._errors(exact.errors, "errors")),
            real_errors=list(self._errors(exact.real_errors, "real errors")),
            effects=list(filter(None, map(self._effect, exact.effects))),
            agreement=exact.agreement and self._agreement(exact.agreement, labelled_rows),
        )

    @property
    def _unlabelled_rows(self) -> int:
        return self.noise.rows_if_many(self.exact.unlabelled_rows, "no target")

    @property
    def _has_many_repeats(self) -> bool:
        """Whether so many people have several rows that saying so tells of none of them."""
        groups = self.exact.ratio.groups if self.exact.ratio else []
        repeats = ((group.rows or 0) - (group.people or 0) for group in groups)
        return bool(self.noise.rows_if_many(max(repeats, default=0), "repeated rows"))

    def _margin(self, n_rows: float, *key: Hashable) -> float:
        """How far noise may move a mean of about so many rows. Their exact number is not told."""
        return Z * self.noise.error(self.noise.rows(n_rows, *key, "rows"))

    # Gates

    def _gate(self, gate: Finding) -> Finding:
        n_rows, key = self._rows_behind(gate), (gate.gate, gate.aspect)
        shown = gate.replace(threshold=self._threshold(gate, n_rows))
        pair = self._pair(gate, gate.pair)
        figure = gate.figure and _held(gate, gate.figure, shown, self._figure(gate, pair))
        groups, real = list(self._groups(gate, figure)), gate.real
        if real:
            value = _real_figure(gate, real.value, groups)
            moved = self.noise.estimate(real, n_rows, *key, "real", value=value)
            real = _held(gate, real, shown, moved)
        blurred = rebuilt(
            shown,
            "kind gate aspect meaning columns gated threshold is_floor allows_for_chance is_given",
            figure=figure,
            is_withheld=False,
            measure=without_numbers(gate.measure, self.names),
            remedies=[step for step in gate.remedies if not has_number(step, self.names)],
            real=real,
            pair=pair and figure and _apart_by(pair, figure.value, gate.is_floor),
            groups=groups,
            undecided={name: _undecided_share(groups, name) for name in gate.undecided},
            people=None,  # an exact count, which only sizes the noise
            **self._beside(gate, n_rows, figure),
        )
        blurred = blurred.replace(problem=gate.problem and self._problem(blurred))
        is_withheld = not gate.problem and self._is_swamped(blurred, n_rows)
        return blurred.without_figures() if is_withheld else blurred

    def _is_swamped(self, blurred: Finding, n_rows: float) -> bool:
        """Whether noise alone could take a figure of fidelity or privacy from 0 to its limit."""
        moved = Z * self.noise.error(n_rows)
        if isinstance(blurred, ExcessFinding) and blurred.is_of_dataset:
            moved = min(moved, blurred.share or 0)
        return blurred.allows_for_chance and moved > blurred.threshold

    def _rows_behind(self, gate: Finding) -> float:
        """Return about how many rows a figure is a mean of. For a gap, the smallest group's."""
        if gate.groups:
            sizes = sorted(group.rows for group in gate.groups if group.rows)
            judged = [self._rows_of(gate, group) for group in gate.groups if group.judged]
            return min(judged or sizes[-2:] or [MIN_SHOWN_PEOPLE])
        if gate.people is not None:
            return gate.people * self.noise.person_rows
        if isinstance(gate, ShiftFinding):
            return gate.rows or 1
        if isinstance(gate, ChurnFinding):
            return self.all_rows
        is_of_models = isinstance(gate, UtilityFinding | RegressionFinding)
        return self._ranked_rows if is_of_models else self.held_out_rows

    @property
    def _ranked_rows(self) -> float:
        """The rows behind an AUROC, which rests on the held-out people of the rarer outcome."""
        share = self.exact.source_favourable_share or 0.5
        return 2 * min(share, 1 - share) * self.held_out_rows

    def _rows_of(self, gate: Finding, group: GroupRate) -> float:
        """Return the rows behind a group's figure. A swap between large groups rests on all."""
        is_swapped = gate.gate == "ftu" and group.status == "within"
        return self.all_rows if is_swapped else group.rows or MIN_SHOWN_PEOPLE

    def _threshold(self, gate: Finding, n_rows: float) -> float:
        """Blur a threshold that allows for chance, since it is worked out from real rows."""
        asked = self.gates
        fixed = 1, asked.fidelity, asked.detection, asked.privacy, asked.monotone
        if gate.threshold in fixed or not gate.allows_for_chance:
            return gate.threshold
        key = "threshold", gate.gate, gate.aspect
        return max(round(self.noise.mean(gate.threshold, 4 * n_rows, *key), 3), _JUST)

    def _figure(self, gate: Finding, pair: GroupPair | None) -> Estimate:
        """Blur a figure, by way of the counts or rates that it follows from, if it does."""
        assert gate.figure
        if isinstance(gate, CountFinding):
            found, most = self._count(gate, "found"), self._count(gate, "most") or MIN_SHOWN_PEOPLE
            return Estimate.normal(found / most, sqrt(found) / most).at_least(0)
        value = _between(gate, pair.high_rate, pair.low_rate) if pair else None
        if isinstance(gate, ExcessFinding) and gate.is_of_dataset:
            value = max(self._share(gate, "share") - self._share(gate, "control"), 0)
        key = gate.gate, gate.aspect
        return self.noise.estimate(gate.figure, self._rows_behind(gate), *key, value=value)

    def _share(self, gate: ExcessFinding, name: str) -> float:
        """Blur its `share` or its `control`, unless anyone could count that in the dataset."""
        exact: float = getattr(gate, name)
        if name == "share" and gate.is_of_dataset:
            return exact
        meaning = "share_held_out" if name == "control" else name
        return self.noise.share(exact, self._rows_behind(gate), gate.gate, gate.aspect, meaning)

    def _count(self, gate: CountFinding, name: str) -> int:
        blurred = self.noise.people(getattr(gate, name), gate.gate, gate.aspect, name)
        return blurred if blurred >= MIN_SHOWN_PEOPLE else 0

    def _pair(self, gate: Finding, pair: GroupPair | None) -> GroupPair | None:
        """Give a pair the blurred rates that its groups have elsewhere, if both are shown."""
        if not pair:
            return None
        groups = {g.group: g for g in gate.groups if g.partition == pair.partition}
        high, low = groups[pair.high], groups[pair.low]
        if not (self._has_rates(high) and self._has_rates(low)):
            return None

        def rate(group: GroupRate, value: float) -> float:
            key = group.partition, group.group
            if pair.is_swapped:
                n_rows = min(self._rows_of(gate, high), self._rows_of(gate, low))
                return self.noise.share(value, n_rows, "swapped", *key)
            # Only the gate's own pair can be of the held-out rows alone.
            is_of_all_rows = pair is not gate.pair or (group.rate and group.rate.value == value)
            part = 1 if is_of_all_rows else self.held_out_rows / self.all_rows
            return self.noise.share(value, (group.rows or 0) * part, "rate", *key)

        rates = {"high_rate": rate(high, pair.high_rate), "low_rate": rate(low, pair.low_rate)}
        return rebuilt(pair, "partition high low is_swapped", **rates)

    def _beside(self, gate: Finding, n_rows: float, figure: Estimate | None) -> dict[str, Any]:
        """Blur the fields that a kind of finding adds. Any that is not named here is withheld."""

        def mean(value: float, name: str) -> float:
            return self.noise.mean(value, n_rows, gate.gate, gate.aspect, name)

        def share(value: float, name: str) -> float:
            rows = min(n_rows, self.held_out_rows)
            return self.noise.share(value, rows, gate.gate, gate.aspect, name)

        match gate:
            case GapFinding():
                key = "subset", gate.aspect, "auroc"  # one draw for all gaps of the subset
                auroc = gate.auroc and self.noise.share(gate.auroc, self._ranked_rows, *key)
                return {"auroc": auroc, **self._beside_gap(gate, n_rows, figure)}
            case UtilityFinding():
                return {
                    "aurocs": {name: share(v, f"auroc_{name}") for name, v in gate.aurocs.items()},
                    "yardstick": gate.yardstick and share(gate.yardstick, "auroc_real_data"),
                    "yardstick_rows": gate.yardstick_rows,
                    "margin": round(self._margin(n_rows, gate.gate), 3),
                }
            case RegressionFinding():
                return {
                    "r_squared": mean(gate.r_squared, "r_squared"),
                    "real_r_squared": mean(gate.real_r_squared, "r_squared_real_data"),
                }
            case LinkFinding():
                pictures = [self.picture(picture.names) for picture in gate.pictures]
                return {"strength": mean(gate.strength, "strength"), "pictures": pictures}
            case ExcessFinding():
                shares = {name: self._share(gate, name) for name in ("share", "control")}
                return {"is_of_dataset": gate.is_of_dataset, **shares}
            case ShiftFinding():
                return {"rows": None}  # it only sizes the noise
            case CountFinding():
                return {name: self._count(gate, name) for name in ("found", "expected", "most")}
        return {}

    def _beside_gap(
        self, gate: GapFinding, n_rows: float, figure: Estimate | None
    ) -> dict[str, Any]:
        key = gate.gate, gate.aspect

        def gap(value: float, name: str, rows: float = n_rows, limit: float = 1) -> float:
            """Blur a gap that may not pass the gate's figure, nor cross `limit` thresholds."""
            blurred = self.noise.share(value, rows, *key, name)
            if figure and gate.figure and value <= gate.figure.value:
                blurred = figure.value if value == gate.figure.value else min(blurred, figure.value)
            return _same_side(value, blurred, limit * gate.threshold)

        if stratum := gate.stratum:
            # Its smaller group's size follows from the three standard errors that it was allowed.
            rows = min(0.25 / ((stratum.gap - stratum.beyond_chance) / 3) ** 2, n_rows)
            stratum = Stratum(
                gap=gap(stratum.gap, "worst_large_stratum", rows),
                beyond_chance=gap(stratum.beyond_chance, "worst_stratum_beyond_chance", rows),
            )
        flipped = None if gate.flipped is None else gap(gate.flipped, "flipped_decisions", limit=2)
        if adverse := self._pair(gate, gate.adverse):
            adverse = adverse.replace(low_rate=min(adverse.low_rate, adverse.high_rate))
        return {
            "is_conditional": gate.is_conditional,
            "adverse": adverse,
            "labelled": self._labelled_gap(gate),
            "labelled_rows": None,  # it only sizes the noise
            "real_passes": gate.real_passes,
            "by_learner": {name: gap(value, name) for name, value in gate.by_learner.items()},
            "flipped": flipped,
            "stratum": stratum,
            "curve": self._curve(gate.curve, n_rows, *key),
            "real_curve": self._curve(gate.real_curve, n_rows, *key, "real"),
        }

    def _labelled_gap(self, gate: GapFinding) -> Estimate | None:
        """Blur the gap among those who have a target, unless it would tell that a few have none."""
        if not (gate.labelled and self._unlabelled_rows):
            return None
        n_rows = gate.labelled_rows or MIN_SHOWN_PEOPLE
        blurred = self.noise.estimate(gate.labelled, n_rows, gate.gate, "labelled")
        return _held(gate, gate.labelled, gate, blurred)

    def _curve(self, curve: dict[int, float], n_rows: float, *key: Hashable) -> dict[int, float]:
        return {at: self.noise.share(gap, n_rows, "curve", *key, at) for at, gap in curve.items()}

    def _problem(self, gate: Finding) -> str:
        """Say why a blurred gate is not met. The exact sentence may name a small group."""
        if gate.figure and (problem := gate.judged(strict=self.gates.strict).problem):
            return problem
        if gate.groups:
            return f"the {gate.name} cannot be judged, since a group has too few people"
        return f"{gate.subject} is not met"

    # Groups

    @cached_property
    def _everyone(self) -> dict[tuple[str, str], GroupRate]:
        """By partition and name, the groups of all people, whatever their outcome."""
        gate = self.exact.gate("ftu")
        return {(g.partition, g.group): g for g in (gate.groups if gate else [])}

    @cached_property
    def _of_outcome(self) -> dict[str, str]:
        """By each partition of those who have one outcome, the same partition of everyone."""
        return {f"{name} ({who})": name for name in self.made_groups for who in WHO.values()}

    def _size(self, blur: Callable[..., int], count: int | None, group: GroupRate) -> int:
        whole = self._everyone.get((self._of_outcome.get(group.partition, ""), group.group))
        key = "size", group.partition, group.group
        return blur(count, *key, among=whole and whole.rows) if count else 0

    def _people(self, group: GroupRate) -> int:
        return self._size(self.noise.people, group.people, group)

    def _rows(self, group: GroupRate) -> int:
        return max(self._size(self.noise.rows, group.rows, group), self._people(group))

    def _is_shown(self, group: GroupRate) -> bool:
        return self._people(group) >= MIN_PUBLISHED_PEOPLE

    def _has_rates(self, group: GroupRate) -> bool:
        """Whether its rates would outweigh the noise, which grows with a person's rows."""
        least = MIN_SHOWN_PEOPLE * self.noise.person_rows
        return self._is_shown(group) and self._rows(group) >= least

    def _labelled(self, group: GroupRate) -> GroupRate:
        """The part of a group whose outcomes are known. Of a large group, that may be a few."""
        if (share := self.labelled_shares[group.partition, group.group]) == 1:
            return group
        rows, people = (round((n or 0) * share) for n in (group.rows, group.people))
        return group.replace(group=f"{group.group}, labelled", rows=rows, people=people)

    def _groups(self, gate: Finding, figure: Estimate | None) -> Iterator[GroupRate]:
        """List the groups that are shown, and without figures the others that the dataset has.

        To list a small group just when it has a real person would tell where one is, or is not.
        """
        # Two groups share the figure between them, and the gate may too. It is blurred only once.
        known = {gate.figure.value: figure.value} if gate.figure and figure else {}
        for partition in gate.undecided:
            groups = [group for group in gate.groups if group.partition == partition]
            shown = {group.group: group for group in groups if self._is_shown(group)}
            others = [group for group in groups if group.group not in (*shown, POOL)]
            total = sum(self._people(group) for name, group in shown.items() if name != POOL)
            total += (n_others := self._others(partition, others))
            made = self.made_groups[self._of_outcome.get(partition, partition)]
            if n_others and not made:  # the dataset names no group, so neither does this
                made = {RARE}
            for name in sorted({*shown, *made}):
                if group := shown.get(name):
                    yield self._group(gate, known, group, total)
                else:
                    yield GroupRate(
                        partition=partition, group=name, judged=False, status="undecided"
                    )

    def _others(self, partition: str, others: list[GroupRate]) -> int:
        """The blurred number of people in the groups that are not shown, if they are many."""
        n_people = sum(group.people or MIN_SHOWN_PEOPLE // 2 for group in others)
        blurred = self.noise.people(n_people, "others", partition)
        return blurred if blurred >= MIN_PUBLISHED_PEOPLE else 0

    def _group(
        self, gate: Finding, known: dict[float, float], group: GroupRate, total: int
    ) -> GroupRate:
        key, n_rows, rows = (group.partition, group.group), group.rows or 0, self._rows(group)
        people = self._people(group)
        sizes = {"rows": rows, "people": people, "share": round(people / max(total, people), 4)}
        counted = rebuilt(group, "partition group judged status", **sizes)
        if not self._has_rates(group):
            return counted
        source_rate = group.source_rate
        if source_rate is not None and group.partition not in self._of_outcome:
            known_of = self._labelled(group)
            source_rate = self.noise.share(source_rate, known_of.rows or 0, "source rate", *key)
            source_rate = source_rate if self._has_rates(known_of) else None
        figure = None
        if exact := group.figure:
            size = min(self._rows_of(gate, group), self._rows_behind(gate))
            meaning = gate.gate, gate.aspect, *key
            figure = self.noise.estimate(exact, size, *meaning, value=known.get(exact.value))
            figure = _held(gate, exact, gate, figure) if group.judged else figure
            known.setdefault(exact.value, figure.value)
        return counted.replace(
            source_rate=source_rate,
            rate=self._rate(group.rate, n_rows, rows, "rate", *key),
            real=self._rate(group.real, n_rows, rows, "real rate", *key),
            figure=figure,
        )

    def _rate(
        self, exact: Estimate | None, n_rows: float, blurred_rows: float, *key: Hashable
    ) -> Estimate | None:
        """Blur a rate. Its interval follows from the blurred rows, and holds the noise."""
        if not exact:
            return None
        size = _size_behind(exact) * blurred_rows / n_rows
        rate = Estimate.share(self.noise.share(exact.value, n_rows, *key), size)
        rate = rate.widened(self.noise.error(blurred_rows))
        return Estimate(rate.value, round(rate.low, 4), round(rate.high, 4))

    # What is reported and never gated

    def _errors(self, errors: list[ErrorRates], kind: str) -> Iterator[ErrorRates]:
        for exact in errors:
            if group := self._everyone.get((exact.partition, exact.group)):
                true = self._error_rate(exact.true_positive, group, True, kind)
                false = self._error_rate(exact.false_positive, group, False, kind)
                if true or false:
                    yield rebuilt(
                        exact, "partition group", true_positive=true, false_positive=false
                    )

    def _error_rate(
        self, exact: Estimate | None, group: GroupRate, outcome: bool, kind: str
    ) -> Estimate | None:
        """Blur a rate among a group's held-out people with one outcome, if those are many."""
        favourable, known_of = group.source_rate or 0, self._labelled(group)
        part = (favourable if outcome else 1 - favourable) * self.held_out_rows / self.all_rows
        n_rows, people = (round((n or 0) * part) for n in (known_of.rows, known_of.people))
        tried = group.replace(group=f"{group.group}, {outcome}", rows=n_rows, people=people)
        if not self._has_rates(tried):
            return None
        return self._rate(exact, n_rows, self._rows(tried), kind, tried.partition, tried.group)

    def _effect(self, effect: EffectChange) -> EffectChange | None:
        """Blur the effect before, which alone is of real rows, unless the noise would swamp it.

        A reversal is always told, and keeps its sign.
        """
        key, n_rows = ("effect", effect.column, effect.value), effect.rows or MIN_SHOWN_PEOPLE
        if self._margin(n_rows, *key) > _MOST_OF_AN_EFFECT and not effect.is_reversed:
            return None
        before = self.noise.mean(effect.before, n_rows, *key)
        before = copysign(before, effect.before) if effect.is_reversed else before
        return rebuilt(effect, "column value after is_reversed", before=before, rows=None)

    def _agreement(self, exact: Agreement, blurred_rows: int) -> Agreement:
        """These figures count standard errors, so one of n rows moves them by about 1 / sqrt(n)."""
        n_rows = sqrt(self.all_rows * self.noise.person_rows)
        margin = Z * self.noise.error(sqrt(blurred_rows * self.noise.person_rows))

        def pmse(value: float, name: str) -> float:
            return abs(self.noise.mean(value, n_rows / sqrt(max(value, 1)), "pMSE", name))

        def share(value: float | None, name: str) -> float | None:
            if value is None or margin > _MOST_OF_AGREEMENT:
                return None
            return self.noise.share(value, n_rows, "regression", name)

        return rebuilt(
            exact,
            "furthest",
            columns_pmse=pmse(exact.columns_pmse, "columns"),
            pairs_pmse=pmse(exact.pairs_pmse, "pairs"),
            overlap=share(exact.overlap, "overlap"),
            inside=share(exact.inside, "inside"),
            margin=round(margin, 3),
        )

    def _left_out(self, exact: LeftOut) -> LeftOut | None:
        if not (gate := self.exact.gate(exact.gate)):
            return None

        def gap(value: float, *key: Hashable) -> float:
            blurred = self.noise.share(value, self._rows_behind(gate), "left out", gate.gate, *key)
            return _same_side(value, blurred, gate.threshold)

        return rebuilt(
            exact,
            "gate",
            with_all=gap(exact.with_all),
            without={name: gap(value, "without", name) for name, value in exact.without.items()},
            best=[rebuilt(s, "columns", gap=gap(s.gap, len(s.columns))) for s in exact.best],
            forest=None if exact.forest is None else gap(exact.forest, "forest"),
        )


def _same_side(exact: float, blurred: float, limit: float) -> float:
    """Hold a blurred figure on the side of a limit that the exact one is on."""
    return max(blurred, round(limit + _JUST, 6)) if exact > limit else min(blurred, limit)


def _held(gate: Finding, exact: Estimate, shown: Finding, blurred: Estimate) -> Estimate:
    """Hold a figure and its bounds on their sides of the threshold, so they agree with the verdict.

    `shown` has the threshold as it is published.
    """
    outward = -_JUST if gate.is_past(-inf) else _JUST

    def held(true: float, value: float) -> float:
        if gate.is_past(true) == shown.is_past(value):
            return value
        return round(shown.threshold + outward, 6) if gate.is_past(true) else shown.threshold

    value, low, high = (
        held(getattr(exact, end), getattr(blurred, end)) for end in ("value", "low", "high")
    )
    return Estimate(value, min(low, value), max(high, value))


def _between(gate: Finding, high: float, low: float) -> float:
    return low / max(high, low, 1e-9) if gate.is_floor else high - low


def _real_figure(gate: Finding, exact: float, blurred: list[GroupRate]) -> float | None:
    """Work out a real-rows gap from its blurred rates, if both groups are shown."""
    rates = {(g.partition, g.group): g.real.value for g in blurred if g.real and g.judged}
    both = [
        (group.real.value, rates[key])
        for group in gate.groups
        if group.real and (key := (group.partition, group.group)) in rates
    ]
    for (high, shown_high), (low, shown_low) in permutations(both, 2):
        if high > low and isclose(_between(gate, high, low), exact):
            return _between(gate, shown_high, shown_low)
    return None


def _apart_by(pair: GroupPair, figure: float, is_ratio: bool) -> GroupPair:
    """Move a pair's rates to agree with a figure that was held back."""
    if is_ratio:
        return pair.replace(low_rate=round(pair.high_rate * figure, 4))
    high = min(pair.low_rate + figure, 1)
    return pair.replace(high_rate=round(high, 4), low_rate=round(high - figure, 4))


def _undecided_share(groups: list[GroupRate], partition: str) -> float:
    judged = [g.own_share for g in groups if g.judged and g.partition == partition]
    return round(max(1 - sum(judged), 0), 3)


def _size_behind(rate: Estimate) -> float:
    """The n that gives a rate its Wilson interval, which allows for weights and repeated people."""
    value, low, high = rate.value, rate.low, rate.high
    part = (low * high + (1 - low) * (1 - high)) / (value**2 + (1 - value) ** 2)
    return Z**2 * part / (1 - part)
