"""A verdict for programs: what `--json` prints."""

from typing import Any

from fairrelease.auditing.results import Audit, GateResult
from fairrelease.catalog.manifest import Manifest
from fairrelease.reports.statements import headline, overall, reservations, statements
from fairrelease.reports.wording import next_steps

FORMAT_VERSION = 1


def verdict_of(manifest: Manifest, status: str, **places: str | None) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "status": status,
        "verdict": overall(manifest).word,
        "name": manifest.name,
        "release_id": manifest.release_id or None,
        **places,
        "problems": manifest.problems,
        "next_steps": next_steps(manifest),
        "notes": manifest.notes,
        **({"privacy": manifest.privacy.model_dump(mode="json")} if manifest.privacy else {}),
        "datasets": {name: _dataset(own.audit) for name, own in manifest.datasets.items()},
    }


def _dataset(audit: Audit) -> dict[str, Any]:
    return {
        "verdict": headline(audit).word,
        "reservations": reservations(audit),
        "statements": {own.label: own.text for own in statements(audit)},
        **audit.model_dump(mode="json", exclude={"gates", "ratio", "checks"}),
        "gates": [_gate(result) for result in audit.results],
    }


def _gate(result: GateResult) -> dict[str, Any]:
    return {"verdict": result.verdict, **result.model_dump(mode="json")}
