"""A release's audit for people to read."""

from importlib.resources import files

import jinja2

from fairrelease.core.audit.results import Gate
from fairrelease.core.catalog.manifest import Manifest
from fairrelease.decaf.metrics.estimate import Estimate


def render_report(manifest: Manifest) -> str:
    """One self-contained page, made from the manifest alone, so it can hold no real row."""
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"figure": _figure, "interval": _interval, "threshold": _threshold}
    template = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(manifest=manifest)


def gate_rows(manifest: Manifest) -> list[dict[str, str]]:
    """A row for each gate of each dataset: real data's figure, then the release's."""
    return [
        {
            "dataset": definition,
            "gate": gate.title,
            "real data": _figure(gate.real),
            "release": _figure(gate.figure),
            "95% interval": _interval(gate.figure),
            "threshold": _threshold(gate),
            "verdict": gate.verdict,
        }
        for definition, dataset in manifest.datasets.items()
        for gate in dataset.audit.gates
    ]


def _figure(estimate: Estimate | None) -> str:
    return f"{estimate.value:z.3f}" if estimate else "n/a"


def _interval(estimate: Estimate | None) -> str:
    return f"{estimate.low:z.3f} to {estimate.high:z.3f}" if estimate else ""


def _threshold(gate: Gate) -> str:
    return f"{'≥' if gate.gate == 'utility' else '≤'} {gate.threshold:g}" if gate.gated else ""
