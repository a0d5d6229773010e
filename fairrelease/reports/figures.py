"""Gates as text, worded alike in the terminal, the Prefect UI and the report."""

from fairrelease.auditing.precision import FOUR_FIFTHS, RATIO
from fairrelease.auditing.results import GateResult, beside_threshold
from fairrelease.catalog.manifest import Manifest
from fairrelease.decaf.metrics.estimate import Estimate

_OF_REAL_ROWS = "model of real rows"
_ALLOW_FOR_CHANCE = ("monotone", "fidelity", "privacy")  # in their thresholds


def gate_rows(manifest: Manifest) -> list[dict[str, str]]:
    """A row for each gate of each dataset, beside that of a model trained on the real rows."""
    rows = []
    for definition, dataset in manifest.datasets.items():
        for gate in dataset.audit.results:
            is_of_models = gate.gate not in ("utility", *_ALLOW_FOR_CHANCE) and not gate.columns
            if gate.gate == "utility" and gate.details and not gate.aspect:
                real, best = aurocs(gate)
                rows.append(_row(definition, "AUROC", f"{real:.3f}", f"{best:.3f}", "", "", ""))
            figures = figure(gate.real) if is_of_models else "", judged(gate)
            ending = interval(gate.figure), threshold(gate), verdict(gate)
            rows.append(_row(definition, gate.title, *figures, *ending))
    if manifest.privacy:  # no model of the real rows may be shown
        rows = [{title: own[title] for title in own if title != _OF_REAL_ROWS} for own in rows]
    return rows


def _row(*cells: str) -> dict[str, str]:
    titles = "dataset", "gate", _OF_REAL_ROWS, "this table", "95% interval", "threshold"
    return dict(zip([*titles, "verdict"], cells, strict=True))


def aurocs(utility: GateResult) -> tuple[float, float]:
    """Of the best learner trained on the real rows (or on undebiased ones), and on the dataset."""
    found = dict(utility.details)
    yardstick = "auroc_real_data" if "auroc_real_data" in found else "auroc_undebiased"
    return found.pop(yardstick), max(found.values())


def verdict(gate: GateResult) -> str:
    """For people. A pass whose interval crosses the threshold is an unsure one."""
    if gate.gate == RATIO and not gate.gated and gate.figure and gate.figure.value < FOUR_FIFTHS:
        return "under 4/5"
    return "unsure pass" if gate.verdict == "passed" and is_unsure(gate) else gate.verdict


def is_unsure(gate: GateResult) -> bool:
    return gate.gate not in _ALLOW_FOR_CHANCE and not gate.is_sure


def tone(gate: GateResult) -> str:
    tones = {"passed": "good", "not gated": "plain"}
    return "bad" if gate.blocks else tones.get(verdict(gate), "caution")


def beside(gate: GateResult) -> str:
    """Which of its measures a figure is, and what real rows give."""
    text = f"{gate.measure[0].upper()}{gate.measure[1:]}."
    if gate.pair:
        text = f"At its worst for the {gate.measure}."
    if gate.gate in _ALLOW_FOR_CHANCE or not gate.is_given:
        control = gate.gate == "fidelity" and gate.real
        return f"{text} Held-out real rows: {figure(gate.real)}." if control else text
    if gate.gate == "utility" or gate.is_of_subset:
        return text
    if "flipped_decisions" in gate.details:
        text += f" About {gate.details['flipped_decisions']:.1%} of decisions change, either way."
    if "worst_large_stratum" in gate.details:
        text += f" In the worst set of like people: {gate.details['worst_large_stratum']:.3f}."
    if not gate.real:
        return text
    too = ", which passes too" if gate.gated and gate.real_passes else ""
    return f"{text} A model trained on the real rows: {figure(gate.real)}{too}."


def rate(estimate: Estimate | None) -> str:
    if not estimate:
        return "too few people"
    return f"{estimate.value:.0%} ({100 * estimate.low:z.0f} to {100 * estimate.high:.0f})"


def figure(estimate: Estimate | None) -> str:
    return f"{estimate.value:z.3f}" if estimate else "n/a"


def judged(gate: GateResult) -> str:
    if gate.figure and gate.blocks:
        return beside_threshold(gate.figure.value, gate.threshold)
    return figure(gate.figure)


def interval(estimate: Estimate | None) -> str:
    return f"{estimate.low:z.3f} to {estimate.high:z.3f}" if estimate else ""


def threshold(gate: GateResult) -> str:
    sign = "≥" if gate.is_floor or gate.gate == "utility" else "≤"
    return f"{sign} {gate.threshold:g}" if gate.gated else ""
