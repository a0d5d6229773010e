"""Gates as text, worded alike in the terminal, the Prefect UI and the report."""

from fairrelease.core.audit.results import GateResult
from fairrelease.core.catalog.manifest import Manifest
from fairrelease.decaf.metrics.estimate import Estimate


def gate_rows(manifest: Manifest) -> list[dict[str, str]]:
    """A row for each gate of each dataset: real data's figure, then the release's."""
    return [
        {
            "dataset": definition,
            "gate": gate.title,
            "real data": figure(gate.real),
            "release": figure(gate.figure),
            "95% interval": interval(gate.figure),
            "threshold": threshold(gate),
            "verdict": gate.verdict,
        }
        for definition, dataset in manifest.datasets.items()
        for gate in dataset.audit.gates
    ]


def figure(estimate: Estimate | None) -> str:
    return f"{estimate.value:z.3f}" if estimate else "n/a"


def interval(estimate: Estimate | None) -> str:
    return f"{estimate.low:z.3f} to {estimate.high:z.3f}" if estimate else ""


def threshold(gate: GateResult) -> str:
    sign = "≥" if gate.is_floor or gate.gate == "utility" else "≤"
    return f"{sign} {gate.threshold:g}" if gate.gated else ""
