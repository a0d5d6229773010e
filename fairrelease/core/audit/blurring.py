"""One dataset's audit as it is published: the exact verdicts, beside blurred figures.

A figure that follows from others is worked out from their blurred values, and a sentence is
written again from them. Otherwise it would give the exact ones back.
"""

import re
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import inf, prod

from fairrelease.core.audit.judges import WHO
from fairrelease.core.audit.noise import Noise
from fairrelease.core.audit.precision import RATIO
from fairrelease.core.audit.results import (
    MIN_SHOWN_PEOPLE,
    RARE,
    Audit,
    EffectChange,
    ErrorRates,
    GateResult,
    GroupRate,
    LeftOut,
    Pair,
    PairPicture,
    breach,
)
from fairrelease.core.audit.withholding import rebuilt, without_numbers
from fairrelease.core.config import Config
from fairrelease.decaf.metrics.estimate import Estimate, Z

# The audit keeps no count under MIN_SHOWN_PEOPLE. This limit is so much higher that the noise,
# and not that exact count, decides whether a group is shown.
MIN_PUBLISHED_PEOPLE = 2 * MIN_SHOWN_PEOPLE
SMALL_GROUPS = "(small groups)"
_MISSING = "(missing)"
_MOST_COMBINATIONS = 100
_COUNTS = ("found", "by_chance", "most")
_MEANS = re.compile(r"auroc|r_squared|share|guessed|strength|broken")
_SIGNED = ("r_squared", "strength")
_STRATUM_ROWS = 50
_JUST = 0.001  # past a limit, by enough to show in three decimals


@dataclass(frozen=True)
class AuditBlur:
    """
    Attributes:
        training_rows, held_out_rows: How many the audit had, which sets the size of the noise.
        names: Those of columns and relations, which a sentence may keep.
        picture: Makes the picture of two columns that may be published.
    """

    exact: Audit
    config: Config
    noise: Noise
    training_rows: int
    held_out_rows: int
    names: list[str]
    picture: Callable[[tuple[str, str]], PairPicture]

    def audit(self, judged_rows: int | None) -> Audit:
        exact, real_share = self.exact, self.exact.source_favourable_share
        return rebuilt(
            exact,
            # The checks, and these rows and shares, are of the dataset itself.
            "definition checks tolerance is_noisy unjudged_rows target_kind audited_rows "
            "favourable_share",
            gates=list(map(self._gate, exact.gates)),
            ratio=exact.ratio and self._gate(exact.ratio),
            flags=list(map(self._text, exact.flags)),
            left_out=exact.left_out and self._left_out(exact.left_out),
            judged_rows=judged_rows,
            source_favourable_share=real_share
            and self.noise.share(real_share, self._all_rows, "favourable"),
            errors=list(self._errors(exact.errors, "errors")),
            real_errors=list(self._errors(exact.real_errors, "real errors")),
            effects=list(map(self._effect, exact.effects)),
        )

    @property
    def _all_rows(self) -> int:
        return self.training_rows + self.held_out_rows

    def _text(self, text: str) -> str:
        return without_numbers(text, self.names)

    # Gates

    def _gate(self, gate: GateResult) -> GateResult:
        n_rows, key = self._rows_behind(gate), (gate.gate, gate.aspect)
        shown = gate.replace(threshold=self._threshold(gate, n_rows))
        pair, value = self._pair(gate)
        figure = gate.figure and self._estimate(gate.figure, n_rows, key, value)
        if gate.figure and figure:
            figure = _same_sides(gate, gate.figure, shown, figure)
            pair = pair and _apart_by(pair, figure.value, gate.gate == RATIO)
        real = gate.real
        if real and gate.gate != "utility":  # whose `real` is a yes or a no
            real = _same_sides(gate, real, shown, self._estimate(real, n_rows, (*key, "real")))
        groups = list(self._groups(gate, figure))
        blurred = rebuilt(
            shown,
            "gate aspect columns gated threshold is_floor is_given real_passes",
            figure=figure,
            measure=self._text(gate.measure),
            problem=None,
            remedies=list(map(self._text, gate.remedies)),
            real=real,
            details=dict(self._details(gate, n_rows, figure)),
            pair=pair,
            groups=groups,
            undecided={name: _undecided_share(groups, name) for name in gate.undecided},
            curve=self._curve(gate.curve, n_rows, *key),
            real_curve=self._curve(gate.real_curve, n_rows, *key, "real"),
            pictures=[self.picture(picture.names) for picture in gate.pictures],
        )
        return blurred.replace(problem=gate.problem and self._problem(blurred, gate.problem))

    def _rows_behind(self, gate: GateResult) -> float:
        """About how many rows a gate's figure is a mean of. For a gap, the smallest group's."""
        if gate.groups:
            sizes = sorted(group.rows for group in gate.groups if group.rows)
            judged = [self._rows_of(gate, g) for g in gate.groups if g.judged and g.rows]
            n_rows = min(judged or sizes[-2:] or [MIN_SHOWN_PEOPLE])
            return n_rows * _ratio_scale(gate)
        if "most" in gate.details:
            return gate.details["most"] * self.noise.person_rows
        return self.training_rows if gate.gate in ("fidelity", "monotone") else self.held_out_rows

    def _rows_of(self, gate: GateResult, group: GroupRate) -> float:
        """Everyone is tried as a member of each large group, so a swap rests on all the rows."""
        is_swapped = gate.gate == "ftu" and group.status == "within"
        return self._all_rows if is_swapped else group.rows or MIN_SHOWN_PEOPLE

    def _threshold(self, gate: GateResult, n_rows: float) -> float:
        """One that allows for chance is worked out from the real rows, and is a figure too."""
        asked = self.config.gates
        is_set = gate.threshold in (
            1,
            asked.fidelity,
            asked.detection,
            asked.privacy,
            asked.monotone,
        )
        if is_set or gate.gate not in ("fidelity", "privacy", "monotone"):
            return gate.threshold
        key = "threshold", gate.gate, gate.aspect
        return max(round(self.noise.mean(gate.threshold, 2 * n_rows, *key), 3), 0.001)

    def _pair(self, gate: GateResult) -> tuple[Pair | None, float | None]:
        """The two groups' blurred rates and the figure between them, if both groups are shown."""
        if not (pair := gate.pair):
            return None, None
        groups = {g.group: g for g in gate.groups if g.partition == pair.partition}
        if not all(self._is_shown(groups[name]) for name in (pair.high, pair.low)):
            return None, None
        n_rows = min(self._rows_of(gate, groups[name]) for name in (pair.high, pair.low))

        def rate(name: str, value: float) -> float:
            group, key = groups[name], (pair.partition, name)
            if pair.is_swapped:
                return self.noise.share(value, n_rows, "swapped", *key)
            is_of_all_rows = group.rate and group.rate.value == value
            part = 1 if is_of_all_rows else self.held_out_rows / self._all_rows
            return self.noise.share(value, (group.rows or 0) * part, "rate", *key)

        high, low = rate(pair.high, pair.high_rate), rate(pair.low, pair.low_rate)
        blurred = rebuilt(pair, "partition high low is_swapped", high_rate=high, low_rate=low)
        return blurred, low / max(high, low, 1e-9) if gate.gate == RATIO else high - low

    def _estimate(
        self, exact: Estimate, n_rows: float, key: tuple[Hashable, ...], value: float | None = None
    ) -> Estimate:
        """Move the figure, to `value` if given. Its margins are blurred too, since they tell n."""
        if value is None:
            value = self.noise.mean(exact.value, n_rows, *key)
        below = self.noise.mean(exact.value - exact.low, 2 * n_rows, *key, "below")
        above = self.noise.mean(exact.high - exact.value, 2 * n_rows, *key, "above")
        least, most = 0 if exact.low >= 0 else -inf, 1 if exact.high <= 1 else inf
        ends = value, value - abs(below), value + abs(above)
        return Estimate(*(round(float(min(max(end, least), most)), 4) for end in ends))

    def _details(
        self, gate: GateResult, n_rows: float, figure: Estimate | None
    ) -> Iterator[tuple[str, float]]:
        """Those of a kind that is not known here are withheld."""
        for name, value in gate.details.items():
            key = gate.gate, gate.aspect, name
            if name in _COUNTS:
                yield name, self.noise.people(round(value), *key)
            elif _MEANS.match(name):
                blur = self.noise.mean if name.startswith(_SIGNED) else self.noise.share
                yield name, blur(value, n_rows, *key)
            elif gate.groups and abs(value) <= 1:  # a gap, of one learner or in one stratum
                gap = self.noise.share(value, _STRATUM_ROWS if "stratum" in name else n_rows, *key)
                if figure and gate.figure and value <= gate.figure.value:
                    gap = figure.value if value == gate.figure.value else min(gap, figure.value)
                limit = gate.threshold * (2 if name == "flipped_decisions" else 1)
                yield name, _same_side(value, gap, limit)

    def _curve(self, curve: dict[int, float], n_rows: float, *key: Hashable) -> dict[int, float]:
        return {at: self.noise.share(gap, n_rows, "curve", *key, at) for at, gap in curve.items()}

    def _problem(self, gate: GateResult, exact: str) -> str:
        """Say why a blurred gate is not met, by its own figures."""
        name = gate.gate if gate.gate in ("fidelity", "privacy") else gate.name
        how = {"strict": self.config.gates.strict, "floor": gate.is_floor}
        if gate.figure and (over := breach(name, gate.figure, gate.threshold, gate.measure, **how)):
            return f"{over}: {gate.pair}" if gate.pair else over
        if gate.groups:  # the exact sentence names a small one
            return f"the {name} cannot be judged, since a group has too few people"
        return self._text(exact)

    # Groups

    def _is_shown(self, group: GroupRate) -> bool:
        return self._people(group) >= MIN_PUBLISHED_PEOPLE

    def _people(self, group: GroupRate) -> int:
        key = "size", group.partition, group.group
        return self.noise.people(group.people, *key) if group.people else 0

    @cached_property
    def _everyone(self) -> dict[tuple[str, str], GroupRate]:
        """By partition and name, the groups of all people, whatever their outcome."""
        gate = self.exact.gate("ftu")
        return {(g.partition, g.group): g for g in (gate.groups if gate else [])}

    @cached_property
    def _listed(self) -> dict[str, list[str]]:
        """By partition, the groups that every gate lists, whether or not anyone is in them.

        To list only those that have someone would tell where one person is, or is not. So a small
        group is listed if the rows may name it anyway, or if it combines values that are listed.
        """
        protected, listed = self.config.protected, dict[str, list[str]]()
        for (partition, name), group in self._everyone.items():
            is_value = partition in protected and partition not in self.config.cuts
            names = listed.setdefault(partition, [])
            if self._is_shown(group) or (is_value and name not in (RARE, _MISSING)):
                names.append(name)
        if len(protected) > 1:
            values, joint = [listed[name] for name in protected], " & ".join(protected)
            is_few = prod(map(len, values)) <= max(_MOST_COMBINATIONS, len(listed[joint]))
            others = map(" & ".join, product(*values)) if is_few else [SMALL_GROUPS]
            listed[joint] = sorted({*listed[joint], *others})
        return listed

    def _groups(self, gate: GateResult, figure: Estimate | None) -> Iterator[GroupRate]:
        of_outcome = {f"{name} ({who})": name for name in self._listed for who in WHO.values()}
        # Two groups share the figure between them, and the gate may too. It is blurred only once.
        known = {gate.figure.value: figure.value} if gate.figure and figure else {}
        for partition in gate.undecided:
            groups = [group for group in gate.groups if group.partition == partition]
            listed = self._listed[of_outcome.get(partition, partition)]
            shown = {g.group: g for g in groups if g.group in listed and self._is_shown(g)}
            others = [group for group in groups if group.group not in shown]
            total = sum(map(self._people, shown.values())) + self._others(partition, others)
            for name in listed:
                if group := shown.get(name):
                    yield self._group(gate, known, group, total, partition in of_outcome)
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
        self,
        gate: GateResult,
        known: dict[float, float],
        group: GroupRate,
        total: int,
        has_one_outcome: bool,
    ) -> GroupRate:
        key, n_rows, people = (group.partition, group.group), group.rows or 0, self._people(group)
        rows = max(self.noise.rows(n_rows, "size", *key), people)
        source_rate = group.source_rate
        if source_rate is not None and not has_one_outcome:
            source_rate = self.noise.share(source_rate, n_rows, "source rate", *key)
        figure = None
        if exact := group.figure:
            size = min(self._rows_of(gate, group) * _ratio_scale(gate), self._rows_behind(gate))
            figure = self._estimate(
                exact, size, (gate.gate, gate.aspect, *key), known.get(exact.value)
            )
            figure = _same_sides(gate, exact, gate, figure) if group.judged else figure
            known.setdefault(exact.value, figure.value)
        return rebuilt(
            group,
            "partition group judged status",
            rows=rows,
            people=people,
            share=round(people / total, 4),
            source_rate=source_rate,
            rate=self._rate(group.rate, n_rows, rows, "rate", *key),
            real=self._rate(group.real, n_rows, rows, "real rate", *key),
            figure=figure,
        )

    def _rate(
        self, exact: Estimate | None, n_rows: float, blurred_rows: float, *key: Hashable
    ) -> Estimate | None:
        """Its interval is that of the blurred rate among the blurred rows."""
        if not exact:
            return None
        size = _size_behind(exact) * blurred_rows / n_rows
        rate = Estimate.share(self.noise.share(exact.value, n_rows, *key), size)
        return Estimate(rate.value, round(abs(rate.low), 4), round(rate.high, 4))

    # What is reported and never gated

    def _errors(self, errors: list[ErrorRates], kind: str) -> Iterator[ErrorRates]:
        """Of the groups that are shown, and have held-out people enough with that outcome."""
        found = {(rates.partition, rates.group): rates for rates in errors}
        for key, group in self._everyone.items():
            if key not in found or not self._is_shown(group):
                continue
            rates = {}
            for name in ["true_positive", "false_positive"]:
                exact = getattr(found[key], name)
                rates[name] = self._error_rate(exact, group, kind, name)
            if any(rates.values()):
                yield rebuilt(found[key], "partition group", **rates)

    def _error_rate(
        self, exact: Estimate | None, group: GroupRate, kind: str, name: str
    ) -> Estimate | None:
        """How many people it is of is taken from the group, so the real rows' rate is shown too."""
        if not (exact and group.rows and group.people):
            return None
        key, favourable = (name, group.partition, group.group), group.source_rate or 0
        part = favourable if name == "true_positive" else 1 - favourable
        part *= self.held_out_rows / self._all_rows
        people = self.noise.people(round(group.people * part), "size", *key)
        if people < MIN_PUBLISHED_PEOPLE:
            return None
        n_rows = group.rows * part
        blurred_rows = max(self.noise.rows(round(n_rows), "size", *key), people)
        return self._rate(exact, n_rows, blurred_rows, kind, *key)

    def _effect(self, effect: EffectChange) -> EffectChange:
        """Only the effect before is of real rows. It rests on fewer than all of them."""
        key = "effect", effect.column, effect.value
        before = self.noise.mean(effect.before, self.training_rows / 2, *key)
        before = _same_side(effect.before, before, 0) if effect.is_reversed else before
        return rebuilt(effect, "column value after is_reversed", before=before)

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


def _same_sides(
    gate: GateResult, exact: Estimate, shown: GateResult, blurred: Estimate
) -> Estimate:
    """Hold a figure and its bounds on their sides of the threshold, so they agree with the verdict.

    `shown` has the threshold as it is published.
    """
    outward = -_JUST if gate.is_past(-inf) else _JUST

    def held(true: float, value: float) -> float:
        if gate.is_past(true) == shown.is_past(value):
            return value
        return round(shown.threshold + (outward if gate.is_past(true) else 0), 6)

    value, low, high = (
        held(getattr(exact, end), getattr(blurred, end)) for end in ("value", "low", "high")
    )
    return Estimate(value, min(low, value), max(high, value))


def _apart_by(pair: Pair, figure: float, is_ratio: bool) -> Pair:
    """Move a pair's rates to agree with a figure that was held back."""
    if is_ratio:
        return pair.replace(low_rate=round(pair.high_rate * figure, 4))
    high = min(pair.low_rate + figure, 1)
    return pair.replace(high_rate=round(high, 4), low_rate=round(high - figure, 4))


def _ratio_scale(gate: GateResult) -> float:
    """One row moves a ratio of two rates further than it moves either, where they are low."""
    return gate.pair.high_rate if gate.gate == RATIO and gate.pair else 1


def _undecided_share(groups: list[GroupRate], partition: str) -> float:
    listed = [group for group in groups if group.partition == partition]
    if all(group.judged for group in listed):
        return 0.0
    return round(max(1 - sum(group.share or 0 for group in listed if group.judged), 0), 4)


def _size_behind(rate: Estimate) -> float:
    """The n that gives a rate its Wilson interval, which allows for weights and repeated people."""
    value, low, high = rate.value, rate.low, rate.high
    part = (low * high + (1 - low) * (1 - high)) / (value**2 + (1 - value) ** 2)
    return Z**2 * part / (1 - part)
