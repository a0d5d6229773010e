"""Which change to a config to try next, given the findings that block it.

More rows cost nothing, so they come first. Then come a `tolerance` and the pooling of tiny groups,
and last a wider gate, as long as that still means something.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from math import ceil, floor
from operator import attrgetter
from typing import Any, Self

import numpy as np

from fairrelease.auditing.evaluation import EvaluationSet, Partition
from fairrelease.auditing.findings import RATIO, Finding, GapFinding, GroupRate
from fairrelease.auditing.forecast import forecast_from
from fairrelease.auditing.limits import Limit, more_rows
from fairrelease.auditing.rehearsal import GROWTH
from fairrelease.auditing.results import MIN_SHOWN_PEOPLE
from fairrelease.config import Config, Gates
from fairrelease.config.sections import SAMPLING_MARGIN, Cut
from fairrelease.decaf.fairness.attributes import JUDGED_PEOPLE
from fairrelease.decaf.fairness.definitions import DEFINITIONS, GAPS
from fairrelease.decaf.schema.columns import is_number

_OF_RATES = [name for name, gap in GAPS.items() if gap.compares_rates]
_MOST_LUCK, _THIN = 0.1, 400  # in a gap, unless a dataset has only so many rows of a group

_USUAL_TOLERANCE, _TIGHT_TOLERANCE = 0.02, 0.01
_NEAR = 0.03  # a gap that is further past its threshold is not closed by aiming closer
_SPARE_UTILITY = 0.05
_LEAST_STEP = 0.015  # of a tolerance; less is not worth a trial

# A gate means something while it removes a third of the real rows' gap, and is not wide in itself.
_OF_REAL_GAP = 2 / 3
_WIDEST_GAP, _WIDEST_RATIO = 0.2, 0.4
_OF_USUAL_UTILITY, _LEAST_UTILITY = 0.5, 0.15  # the last only for a source that is too small


@dataclass(frozen=True)
class Amendment:
    """Changes to a config.

    Attributes:
        settings: Those that make other rows from the same model, such as `rows`.
        pools: By protected column, the new value for each one that is pooled.
    """

    settings: dict[str, Any] = field(default_factory=dict)
    gates: dict[str, float] = field(default_factory=dict)
    pools: dict[str, dict[str, str]] = field(default_factory=dict)

    def setting(self, **settings: Any) -> Self:
        """Return a copy that has these settings too."""
        return replace(self, settings=self.settings | settings)

    def applied(self, config: Config) -> Config:
        """Return the config for a trial, which pools the rows themselves and so needs no `map`."""
        gates = Gates(**self._gates(config))
        tolerance = self.settings.get("tolerance", config.tolerance)
        gates = gates if tolerance is None else gates.allowing(tolerance)
        return config.model_copy(update=self.settings | {"gates": gates})

    def as_config(self, config: Config) -> dict[str, Any]:
        """Return the keys to merge. A section is whole, so that it can replace the owner's."""
        partial = dict(self.settings)
        if (gates := self._gates(config)) != config.gates.model_dump(exclude_unset=True):
            partial["gates"] = gates
        if self.pools:
            columns = config.model_dump(mode="json", exclude_unset=True).get("columns", {})
            for name, pooled in self.pools.items():
                spellings = config.column(name).map.items()
                merged = pooled | {old: pooled.get(new, new) for old, new in spellings}
                columns[name] = columns.get(name, {}) | {"type": "categorical", "map": merged}
            partial["columns"] = columns
        return partial

    def _gates(self, config: Config) -> dict[str, Any]:
        """Return the owner's thresholds and the new ones. Each makes room for a new tolerance."""
        gates = config.gates.model_dump(exclude_unset=True) | self.gates
        if (tolerance := self.settings.get("tolerance", 0)) > _TIGHT_TOLERANCE:
            for name in gates.keys() & _OF_RATES:
                gates[name] = max(gates[name], round(tolerance + SAMPLING_MARGIN, 6))
        return gates


class Adviser:
    """Chooses the amendments to one blocked config.

    Attributes:
        start: The thresholds that `check` advises, where the source is too small for the config's.
        is_too_small: Whether even those would mean nothing.
    """

    def __init__(
        self, config: Config, training: EvaluationSet, source_rows: int, audited: Sequence[Finding]
    ) -> None:
        self._config, self._training, self._source_rows = config, training, source_rows
        gaps = (f for f in audited if isinstance(f, GapFinding) and f.gated and not f.aspect)
        self._real_gaps = {finding.gate: _real_gap(finding) for finding in gaps}
        advised = forecast_from(config, training, source_rows, GROWTH).gates
        if "utility" in advised:
            advised["utility"] = max(advised["utility"], _LEAST_UTILITY)
        self.start = Amendment(gates=advised)
        gates = self.start.applied(config).gates
        self.is_too_small = any(
            Limit.of(gate, gates).width > _widest(gate) for gate in advised.keys() - {"utility"}
        )

    def next_step(self, last: Amendment, name: str, found: Sequence[Finding]) -> Amendment | None:
        """Return what to try when a definition has these findings, short of a wider gate."""
        config = last.applied(self._config)
        if (config.gates.utility or 0) >= 1:
            return None  # no table keeps more than all
        if config.method == "cut" and config.cut == Cut() and DEFINITIONS[name].gates:
            return last.setting(method="repair")
        step = last if "rows" in last.settings else last.setting(**self._more_rows(found))
        has_dial = config.method == "repair" and DEFINITIONS[name].compares_rates
        if has_dial:
            step = step.setting(**self._wider_tolerance(config, name, found))
        if step == last:
            step = replace(last, pools=dict(self._pools(found)) | last.pools)
        if step == last and has_dial and "tolerance" not in last.settings:
            step = last.setting(**_tighter_tolerance(config, found))
        return None if step == last else step

    def widened(self, last: Amendment, found: Sequence[Finding]) -> Amendment | None:
        """Return the tightest thresholds that these findings meet, if all mean something."""
        gates: dict[str, float] = {}
        for finding in (finding for finding in found if finding.blocks):
            if not finding.figure or finding.gate == "monotone":
                return None
            figure, is_strict = finding.figure, self._config.gates.strict
            if finding.is_floor:
                enough = min(floor(100 * (figure.low if is_strict else figure.value)) / 100, 0.99)
            else:
                enough = ceil(100 * (figure.high if is_strict else figure.value)) / 100
            if not (finding.is_past(enough) and 0 < enough < 1):
                return None  # it is not its figure that blocks, or no threshold would do
            further = min if finding.is_floor else max
            gates[finding.gate] = further(enough, gates.get(finding.gate, enough))
        wider = replace(last, gates=last.gates | gates)
        return wider if self.concession(wider) <= 1 else None

    def concession(self, amendment: Amendment) -> float:
        """Return how far the thresholds give way: 0 is not at all, and past 1 they mean nothing."""
        unwidened = replace(amendment, gates=self.start.gates)  # but for its tolerance
        before, after = (each.applied(self._config).gates for each in (unwidened, amendment))
        shares = [0.0]
        for gate in self._real_gaps:
            old, new = Limit.of(gate, before).width, Limit.of(gate, after).width
            shares.append((new - old) / max(self._widest_useful(gate) - old, 1e-9))
        if after.utility is not None and after.utility != before.utility:
            usual = min(DEFINITIONS[name].min_utility for name in self._config.definitions)
            least = _OF_USUAL_UTILITY * usual
            old = min(usual, before.utility or usual)
            shares.append((old - after.utility) / max(old - least, 1e-9))
        return round(max(shares), 6)

    def _widest_useful(self, gate: str) -> float:
        """The default is never too wide, however fair the real rows are."""
        useful = min(_OF_REAL_GAP * self._real_gaps[gate], _widest(gate))
        return max(useful, Limit.of(gate, Gates()).width)

    def _more_rows(self, found: Sequence[Finding]) -> dict[str, int]:
        """Ask for enough that learners do not treat the smallest group that fails by luck."""
        share = min((group.share for group in _past(found) if group.share), default=1)
        n_rows, n_columns = self._config.rows or self._source_rows, self._training.rows.shape[1]
        gaps = (f for f in found if f.blocks and f.gate in GAPS)
        is_far = any(f.figure and f.figure.value > f.threshold + _MOST_LUCK for f in gaps)
        if is_far and share * n_rows > _THIN:
            return {}
        rows = more_rows(n_rows, self._source_rows, n_columns, share)
        return {"rows": rows} if rows else {}

    def _wider_tolerance(
        self, config: Config, name: str, found: Sequence[Finding]
    ) -> dict[str, float]:
        """Buy the utility that is lacking. It rises to 1 as the gap grows to the real rows'."""
        lacking = [
            (finding.threshold + _SPARE_UTILITY - kept.value) / max(1 - kept.value, _SPARE_UTILITY)
            for finding in found
            if finding.blocks and finding.gate == "utility" and (kept := finding.figure)
        ]
        old = _USUAL_TOLERANCE if config.tolerance is None else config.tolerance
        new = ceil(100 * (old + (self._real_gaps[name] - old) * max(lacking, default=0)))
        # It widens every gate on rates, of the other datasets too.
        widest = min(map(self._widest_useful, self._real_gaps.keys() & _OF_RATES))
        tolerance = min(new, floor(100 * (widest - SAMPLING_MARGIN))) / 100
        return {"tolerance": tolerance} if lacking and tolerance > old + _LEAST_STEP else {}

    def _pools(self, found: Sequence[Finding]) -> Iterator[tuple[str, dict[str, str]]]:
        """Yield each column that has tiny groups to pool, with their new values."""
        config, training = self._config, self._training
        for at, attribute in enumerate(training.attributes):
            name = attribute.name
            is_plain = not (attribute.cuts or attribute.columns[1:] or name in config.types)
            if not is_plain or any(name in rule for rule in config.rules):
                continue  # a `map` alone would not do
            failed = {group.group for group in _past(found) if group.partition.startswith(name)}
            crossed = (group.group.split(" & ") for group in _past(found))
            failed |= {parts[at] for parts in crossed if len(parts) == len(training.attributes)}
            pooled, decimals = dict[str, str](), ".0" * is_number(training.rows[name])
            for pool in self._pools_of(training.partitions[at], failed):
                label = " or ".join(value.removesuffix(decimals) for value in pool)
                pooled |= dict.fromkeys(pool, label)
            if pooled:
                yield name, pooled

    def _pools_of(self, partition: Partition, failed: set[str]) -> list[list[str]]:
        """Pool each tiny group that fails with the tiny one whose real outcomes are most like its.

        Both must be on one side of the average, or each would hide the gap of the other.
        """
        training = self._training
        groups, rates = training.groups("dp", partition), training.source_rates(partition)
        values = {*training.rows[partition.name].dropna().astype("str")}
        leads = {
            name: rates[name] - training.base_rate
            for name, people in zip(groups.names[1:], groups.n_people[1:] * GROWTH, strict=True)
            if MIN_SHOWN_PEOPLE <= people < JUDGED_PEOPLE and name in values and name in rates
        }
        sides: dict[bool, set[str]] = {True: set(), False: set()}
        for name in failed & leads.keys():
            alike = [other for other in leads if other != name and leads[other] * leads[name] > 0]
            if alike:
                nearest = min(alike, key=lambda other: abs(leads[other] - leads[name]))
                sides[leads[name] > 0] |= {name, nearest}
        return [sorted(side) for side in sides.values() if side]


def _tighter_tolerance(config: Config, found: Sequence[Finding]) -> Mapping[str, float]:
    """Have repair aim closer, where gaps in rates are all that blocks, and only just."""
    is_near = all(
        finding.gate in _OF_RATES
        and finding.figure
        and finding.figure.value < finding.threshold + _NEAR
        for finding in found
        if finding.blocks
    )
    return {"tolerance": _TIGHT_TOLERANCE} if is_near and config.tolerance is None else {}


def _past(found: Sequence[Finding]) -> Iterator[GroupRate]:
    return (g for finding in found if finding.blocks for g in finding.groups if g.status == "past")


def _widest(gate: str) -> float:
    return _WIDEST_RATIO if gate == RATIO else _WIDEST_GAP


def _real_gap(finding: GapFinding) -> float:
    """Return the gap of a model of the real rows. A tiny group's is mostly luck, and left out."""
    if finding.gate not in [*_OF_RATES, RATIO]:
        return finding.real.value if finding.real else 0
    widths = [0.0]
    for _, listed in groupby(finding.groups, attrgetter("partition")):
        groups = sorted(listed, key=lambda group: 0 if group.is_pool else -(group.people or 0))
        large = groups[:2] + [group for group in groups if (group.people or 0) >= JUDGED_PEOPLE]
        if rates := [group.real.value for group in large if group.real]:
            widths.append(np.ptp(rates) / (max(*rates, 1e-9) if finding.is_floor else 1))
    return float(max(widths))
