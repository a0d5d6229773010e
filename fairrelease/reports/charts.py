"""The charts of how often each group is favoured: which to draw, and their groups' order."""

from dataclasses import dataclass

from fairrelease.auditing.findings import Finding, GroupRate
from fairrelease.auditing.results import Audit
from fairrelease.decaf.fairness.definitions import DEFINITIONS
from fairrelease.decaf.metrics.estimate import Estimate

_MOST_FAILING, _MOST_JUDGED, _FEWEST_FOLDED = 4, 10, 9


@dataclass(frozen=True)
class Row:
    """A group in a chart, with its lowest `ratio` to another."""

    group: GroupRate
    ratio: Estimate | None
    is_past: bool
    is_undecided: bool


@dataclass(frozen=True)
class Chart:
    """The groups of one gate. A `ratio` of the same rates is marked in it, and not drawn again."""

    gate: Finding
    ratio: Finding | None
    shown: list[Row]
    folded: list[Row]

    @property
    def scale(self) -> float:
        """The longest bar."""
        groups = [row.group for row in [*self.shown, *self.folded]]
        rates = [rate.value for group in groups for rate in (group.rate, group.real) if rate]
        return max([*rates, *(group.source_rate or 0 for group in groups)], default=1)


def charts_of(audit: Audit) -> list[Chart]:
    """Return the chart of who is favoured, and one for any other gate that blocks."""
    parity = DEFINITIONS[audit.definition].parity_gate
    gates = [gate for gate in audit.findings if gate.groups]
    ratios = {gate.aspect: gate for gate in gates if gate.gate == "ratio"}
    charts = [
        _chart(audit, gate, ratios.get(gate.aspect) if gate.gate == parity else None)
        for gate in sorted(gates, key=lambda gate: (bool(gate.aspect), gate.gate == "ftu"))
        if gate.gate != "ratio"
    ]
    return [chart for chart in charts if chart.gate.blocks or chart.gate is audit.gap(parity)]


def _chart(audit: Audit, gate: Finding, ratio: Finding | None) -> Chart:
    if ratio and ratio.blocks and not gate.blocks:
        gate = ratio
    rows, undecided = [], audit.undecided
    of_ratio = {(group.partition, group.group): group for group in ratio.groups} if ratio else {}
    for group in gate.groups:
        twin = of_ratio.get((group.partition, group.group))
        is_past = gate.gated and group.status == "past"
        is_past |= bool(ratio and ratio.gated and twin and twin.status == "past")
        is_unsure = not group.judged or (group.grouping, group.group) in undecided
        rows.append(Row(group, twin.figure if twin else None, is_past, is_unsure and not is_past))
    partitions = [row.group.partition for row in rows]
    rows.sort(key=lambda row: (partitions.index(row.group.partition), row.group.is_pool))
    if any(row.is_past for row in rows):
        rows.sort(key=lambda row: (not row.is_past, not _is_named(row, gate), -_figure(row)))
        shown = [row for n, row in enumerate(rows) if n < _MOST_FAILING or _is_named(row, gate)]
    else:
        shown = _largest(rows)
    return Chart(gate, ratio, shown, [row for row in rows if row not in shown])


def _is_named(row: Row, gate: Finding) -> bool:
    """Whether it is one of the two groups between which the gate's figure lies."""
    group, pair = row.group, gate.pair
    return bool(pair and group.partition == pair.partition and group.group in (pair.high, pair.low))


def _figure(row: Row) -> float:
    return row.group.figure.value if row.group.figure else 0


def _largest(rows: list[Row]) -> list[Row]:
    """Leave out the undecided and the smallest groups, if they are many. A pool always stays."""
    judged = [row for row in rows if row.group.judged and not row.group.is_pool]
    largest = sorted(judged, key=lambda row: -row.group.own_share)[:_MOST_JUDGED]
    kept = [row for row in rows if row.group.is_pool or row in largest]
    return kept if len(rows) - len(kept) >= _FEWEST_FOLDED else rows
