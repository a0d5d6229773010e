"""A verdict for programs: what `--json` prints."""

from typing import Any

from fairrelease.auditing.findings import Finding, GapFinding
from fairrelease.auditing.results import Audit
from fairrelease.catalog.manifest import Manifest
from fairrelease.reports.statements import headline, overall, reservations, statements
from fairrelease.reports.wording import next_steps

FORMAT_VERSION = 1


def verdict_of(manifest: Manifest, status: str, **places: str | None) -> dict[str, Any]:
    """Return what `--json` prints of a release or an audit."""
    return {
        "format_version": FORMAT_VERSION,
        "status": status,
        "verdict": overall(manifest).word,
        "name": manifest.name,
        "release_id": manifest.release_id or None,
        **places,
        "problems": manifest.problems,
        "next_steps": next_steps(manifest),
        "advised_config": manifest.advised_config,
        "notes": manifest.notes,
        **({"privacy": manifest.privacy.model_dump(mode="json")} if manifest.privacy else {}),
        "datasets": {name: _dataset(made.audit) for name, made in manifest.datasets.items()},
    }


def _dataset(audit: Audit) -> dict[str, Any]:
    return {
        "verdict": headline(audit).word,
        "headline": str(headline(audit)),
        "reservations": reservations(audit),
        "statements": {said.label: said.text for said in statements(audit)},
        **audit.model_dump(mode="json", exclude={"gates", "ratio", "checks"}),
        "gates": [_gate(finding) for finding in audit.findings],
    }


def _gate(finding: Finding) -> dict[str, Any]:
    fields = {"verdict": finding.verdict, **finding.model_dump(mode="json")}
    if isinstance(finding, GapFinding):
        fields |= {"blind_gap": finding.blind_gap, "adverse_ratio": finding.adverse_ratio}
    return fields
