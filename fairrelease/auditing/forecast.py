"""What the gates will be able to say about a source, known before any training."""

from dataclasses import dataclass
from math import floor

import numpy as np

from fairrelease.auditing.evaluation import EvaluationSet
from fairrelease.auditing.findings import RATIO
from fairrelease.auditing.limits import Limit, Outlook, more_rows, outlooks
from fairrelease.auditing.results import MIN_SHOWN_PEOPLE
from fairrelease.config import Config, Gates
from fairrelease.decaf.fairness.definitions import DEFINITIONS, GAPS
from fairrelease.decaf.metrics.estimate import Estimate
from fairrelease.ingest.split import HELD_OUT_ONE_IN, audited_rows
from fairrelease.ingest.table import SourceTable

_PLENTY_OF_ROWS = 20_000  # on more, even a weak signal shows, and looking takes long
_THIN = 100  # rows of a group in a dataset, from which a learner picks up mostly luck


@dataclass(frozen=True)
class Forecast:
    """What `check` expects of a release.

    Attributes:
        findings: What can be judged.
        obstacles: Why a release will be blocked, or may well be.
        gates: Thresholds that would remove them.
        rows_needed: In the source, for the config's own thresholds.
        rows: In each dataset, where tiny groups call for more.
    """

    findings: list[str]
    obstacles: list[str]
    gates: dict[str, float]
    rows_needed: int | None
    rows: int | None = None

    @property
    def remedies(self) -> list[str]:
        """The lines to add to the config, which are valid together."""
        rows = [f"Set `rows: {self.rows}`, so that learners see more of each."] if self.rows else []
        return [self._for_gates, *rows] if self.gates else rows

    @property
    def _for_gates(self) -> str:
        line = ", ".join(f"{name}: {value:g}" for name, value in self.gates.items())
        rows = f"Supply about {self.rows_needed:,} rows, or set" if self.rows_needed else "Set"
        text = f"{rows} `gates: {{{line}}}`, which this source can support."
        if self.gates.get("utility"):
            text += (
                " The floor of utility is lower since it is judged on a fifth of these few rows."
            )
        return text


def forecast(config: Config, source: SourceTable) -> Forecast:
    """Say which gates this source is large enough for, and advise thresholds if not."""
    rows = source.real_rows(config).primitive
    evaluation, n_rows = EvaluationSet(config, rows, None, source.attributes), source.counter.rows
    if not 0 < evaluation.base_rate < 1:
        return Forecast([], [], {}, None)  # validation says why
    scale = audited_rows(n_rows, len(source.types)) / len(rows.table)
    config = config.model_copy(update={"rows": source.counts.rows_to_make(config)})
    return forecast_from(config, evaluation, n_rows, scale)


def forecast_from(
    config: Config, evaluation: EvaluationSet, n_rows: int, scale: float = 1
) -> Forecast:
    """Make the forecast for a source of `n_rows`, whose audit has `scale` for each of these."""
    found = [
        outlook
        for gap, gate in _gated(config)
        for outlook in outlooks(gap, Limit.of(gate, config.gates), evaluation, n_rows, scale)
    ]
    doubtful = [outlook for outlook in found if outlook.is_risky]
    widest = sorted(doubtful, key=lambda outlook: outlook.advised.width)
    gates = {outlook.limit.gate: outlook.advised.threshold for outlook in widest}
    if doubtful:  # a gate that only just needs no advice could still spoil it
        others = sorted(found, key=lambda outlook: outlook.advised.width)
        gates |= {
            other.limit.gate: other.advised.threshold
            for other in others
            if other.advised.width > other.limit.width
        }
    obstacles = list(map(_obstacle, doubtful))
    for gap in dict.fromkeys(gap for gap, gate in _gated(config) if gate == gap):
        if GAPS[gap].compares_rates and getattr(config.gates, gap) <= (config.tolerance or -1):
            obstacles.append(f"`tolerance` lets repair leave a gap that the {gap} gate blocks.")
            gates[gap] = max(
                gates.get(gap, 0), getattr(Gates().allowing(config.tolerance or 0), gap)
            )
    auroc = (
        evaluation.cross_validated_auroc()
        if n_rows < _PLENTY_OF_ROWS and config.gates.utility != 0
        else None
    )
    if lacks_signal := auroc and not auroc.low > 0.5:
        obstacles.append(
            f"The other columns predict {config.target} no better than guessing, as far as these "
            "rows can show, which blocks a release."
        )
        gates["utility"] = 0
    elif auroc and doubtful and (least := _least_utility(config, auroc)) is not None:
        gates["utility"] = least
    needed = max((outlook.rows_needed or np.inf for outlook in doubtful), default=np.inf)
    findings = [_finding(outlook) for outlook in found if not outlook.is_risky]
    thin, rows = _thin_groups(config, evaluation, n_rows, scale)
    (obstacles if rows else findings).extend(thin)
    return Forecast(
        findings=findings + _idle_ratio(config),
        obstacles=obstacles,
        gates=gates,
        rows_needed=None if lacks_signal or needed == np.inf else int(needed),
        rows=rows,
    )


def _thin_groups(
    config: Config, evaluation: EvaluationSet, source_rows: int, scale: float
) -> tuple[list[str], int | None]:
    """Warn of groups that are compared though a dataset has few rows of them, and advise `rows`."""
    warnings, least, n_rows = [], 1.0, config.rows or source_rows
    for partition in evaluation.partitions if _gated(config) else []:
        groups = evaluation.groups("dp", partition)
        is_thin = (groups.n_people * scale >= MIN_SHOWN_PEOPLE) & (groups.shares * n_rows < _THIN)
        if is_thin.any():
            least = min(least, *groups.shares[is_thin])
            warnings.append(
                f"A dataset will have under {_THIN} rows of {is_thin.sum()} of the groups of "
                f"{partition.name}. A learner may treat them by luck, which can block a release."
            )
    rows = more_rows(n_rows, source_rows, evaluation.rows.shape[1], least) if warnings else None
    return warnings, rows


def _gated(config: Config) -> list[tuple[str, str]]:
    """Each gate that can block, after the gap whose weights it uses."""
    definitions = [DEFINITIONS[name] for name in config.definitions]
    gated = [(gap, gap) for definition in definitions for gap in definition.gates]
    if config.gates.ratio is not None:
        gated += [(definition.own_gate, RATIO) for definition in definitions if definition.parity]
    return list(dict.fromkeys(gated))


def _idle_ratio(config: Config) -> list[str]:
    if config.gates.ratio is None or any(gate == RATIO for _, gate in _gated(config)):
        return []
    return ["`gates.ratio` gates only dp and cf datasets, and this config makes neither."]


def _least_utility(config: Config, auroc: Estimate) -> float | None:
    """The usual floor less the margin of the few held-out rows, unless the config's is as low."""
    usual = min(DEFINITIONS[name].min_utility for name in config.definitions)
    margin = np.sqrt(HELD_OUT_ONE_IN) * auroc.half_width / (auroc.value - 0.5)
    least = max(floor(20 * (usual - margin)) / 20, 0)
    return None if config.gates.utility is not None and config.gates.utility <= least else least


def _finding(outlook: Outlook) -> str:
    groups = f"{outlook.n_judged} of the {outlook.n_groups} groups of {outlook.column}"
    gate, threshold = outlook.limit.gate, outlook.limit.threshold
    return f"The {gate} gate should be able to judge {groups} at {threshold:g}."


def _obstacle(outlook: Outlook) -> str:
    gate, at = (
        f"The {outlook.limit.gate} gate",
        f"of {outlook.column} at {outlook.limit.threshold:g}",
    )
    if outlook.can_judge:
        return f"{gate} can only just judge two groups {at}, so chance may well block a release."
    return f"{gate} will not be able to judge two groups {at}, which blocks a release."
