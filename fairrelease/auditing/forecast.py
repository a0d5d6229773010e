"""What the gates will be able to say about a source, known before any training."""

from dataclasses import dataclass
from math import floor

import numpy as np

from fairrelease.auditing.judges import Judges
from fairrelease.auditing.outlook import Outlook, outlooks
from fairrelease.auditing.precision import RATIO, Demand
from fairrelease.config import Config, Gates
from fairrelease.decaf.fairness.definitions import DEFINITIONS, GAPS
from fairrelease.decaf.metrics.estimate import Estimate
from fairrelease.decaf.metrics.predictability import cross_validated_auroc
from fairrelease.ingest.split import HELD_OUT_ONE_IN, audited_rows
from fairrelease.ingest.table import SourceTable

_PLENTY_OF_ROWS = 20_000  # on more, even a weak signal shows, and looking takes long


@dataclass(frozen=True)
class Forecast:
    """
    Attributes:
        findings: What can be judged.
        obstacles: Why a release will be blocked, or may well be.
        gates: Thresholds that would remove them.
    """

    findings: list[str]
    obstacles: list[str]
    gates: dict[str, float]
    rows_needed: int | None

    @property
    def remedy(self) -> str:
        line = ", ".join(f"{name}: {value:g}" for name, value in self.gates.items())
        rows = f"Supply about {self.rows_needed:,} rows, or set" if self.rows_needed else "Set"
        text = f"{rows} `gates: {{{line}}}`, which this source can support."
        if self.gates.get("utility"):
            text += (
                " The floor of utility is lower since it is judged on a fifth of these few rows."
            )
        return text


def forecast(config: Config, source: SourceTable) -> Forecast:
    rows = source.real_rows(config).primitive
    judges, n_rows = Judges(config, rows), source.counter.rows
    if not 0 < judges.truth.mean() < 1:
        return Forecast([], [], {}, None)  # validation says why
    scale = audited_rows(n_rows, len(source.types)) / len(rows.table)
    found = [
        own
        for gap, gate in _gated(config)
        for own in outlooks(gap, Demand.of(gate, config.gates), judges, n_rows, scale)
    ]
    doubtful = [own for own in found if own.is_risky]
    widest = sorted(doubtful, key=lambda own: own.advised.limit)
    gates = {own.demand.gate: own.advised.threshold for own in widest}
    if doubtful:  # a gate that only just needs no advice could still spoil it
        others = sorted(found, key=lambda own: own.advised.limit)
        gates |= {
            o.demand.gate: o.advised.threshold for o in others if o.advised.limit > o.demand.limit
        }
    obstacles = list(map(_obstacle, doubtful))
    for gap in dict.fromkeys(gap for gap, gate in _gated(config) if gate == gap):
        if GAPS[gap].compares_rates and getattr(config.gates, gap) <= (config.tolerance or -1):
            obstacles.append(f"`tolerance` lets repair leave a gap that the {gap} gate blocks.")
            gates[gap] = max(
                gates.get(gap, 0), getattr(Gates().allowing(config.tolerance or 0), gap)
            )
    auroc = _real_auroc(judges) if n_rows < _PLENTY_OF_ROWS and config.gates.utility != 0 else None
    if lacks_signal := auroc and not auroc.low > 0.5:
        obstacles.append(
            f"The other columns predict {config.target} no better than guessing, as far as these "
            "rows can show, which blocks a release."
        )
        gates["utility"] = 0
    elif auroc and doubtful and (least := _least_utility(config, auroc)) is not None:
        gates["utility"] = least
    needed = max((own.rows_needed or np.inf for own in doubtful), default=np.inf)
    return Forecast(
        findings=[_finding(own) for own in found if not own.is_risky] + _idle_ratio(config),
        obstacles=obstacles,
        gates=gates,
        rows_needed=None if lacks_signal or needed == np.inf else int(needed),
    )


def _gated(config: Config) -> list[tuple[str, str]]:
    """Each gate that can block, after the gap whose weights it uses."""
    definitions = [DEFINITIONS[name] for name in config.definitions]
    gated = [(gap, gap) for own in definitions for gap in own.gates]
    if config.gates.ratio is not None:
        gated += [(own.own_gate, RATIO) for own in definitions if own.parity]
    return list(dict.fromkeys(gated))


def _idle_ratio(config: Config) -> list[str]:
    if config.gates.ratio is None or any(gate == RATIO for _, gate in _gated(config)):
        return []
    return ["`gates.ratio` gates only dp and cf datasets, and this config makes neither."]


def _real_auroc(judges: Judges) -> Estimate:
    inputs = judges.rows.drop(columns=judges.config.target)
    return cross_validated_auroc(inputs, judges.truth, judges.people)


def _least_utility(config: Config, auroc: Estimate) -> float | None:
    """The usual floor less the margin of the few held-out rows, unless the config's is as low."""
    usual = min(DEFINITIONS[name].min_utility for name in config.definitions)
    margin = np.sqrt(HELD_OUT_ONE_IN) * auroc.half_width / (auroc.value - 0.5)
    least = max(floor(20 * (usual - margin)) / 20, 0)
    return None if config.gates.utility is not None and config.gates.utility <= least else least


def _finding(own: Outlook) -> str:
    groups = f"{own.n_judged} of the {own.n_groups} groups of {own.column}"
    return (
        f"The {own.demand.gate} gate should be able to judge {groups} at {own.demand.threshold:g}."
    )


def _obstacle(own: Outlook) -> str:
    gate, at = f"The {own.demand.gate} gate", f"of {own.column} at {own.demand.threshold:g}"
    if own.can_judge:
        return f"{gate} can only just judge two groups {at}, so chance may well block a release."
    return f"{gate} will not be able to judge two groups {at}, which blocks a release."
