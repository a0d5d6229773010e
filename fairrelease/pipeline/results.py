"""How an audit or a release ended, for Python and for `--json`."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Self, TypeAlias

import pandas as pd

from fairrelease.auditing.results import Audit
from fairrelease.catalog.manifest import (
    EXACT_REPORT,
    EXACT_WARNING,
    MANIFEST,
    PUBLIC_MANIFEST,
    REPORT,
    Manifest,
)
from fairrelease.catalog.releases import Releases
from fairrelease.decaf.errors import InputError
from fairrelease.decaf.histories.linked import MAIN
from fairrelease.errors import BlockedError
from fairrelease.pipeline.run import Run
from fairrelease.reports.pages import render_notebook, render_report
from fairrelease.reports.statements import by_importance, headline, reservations, statements
from fairrelease.reports.verdicts import verdict_of

Status: TypeAlias = Literal["published", "unchanged", "still valid", "blocked", "dry run"]
_RELEASED = "published", "unchanged", "still valid"
_FIGURES = ["definition", "gate", "value", "low", "high", "threshold", "verdict"]


@dataclass(frozen=True, repr=False)
class Verdict:
    """Whether a manifest's datasets passed, and their figures."""

    manifest: Manifest

    @property
    def passed(self) -> bool:
        """Whether every gate and every blocking expectation is met."""
        return not self.problems

    @property
    def verdict(self) -> str:
        """Either "passed" or "blocked"."""
        return self.manifest.verdict

    @property
    def problems(self) -> list[str]:
        """Why it did not pass."""
        return self.manifest.problems

    @property
    def advised_config(self) -> dict[str, Any] | None:
        """After a block, keys to merge into the config, which passed on the training rows."""
        return self.manifest.advised_config

    @property
    def figures(self) -> pd.DataFrame:
        """A row for each gate of each dataset. `low` and `high` are its 95% interval."""
        rows = [
            {"definition": definition, "gate": gate.name, "verdict": gate.verdict}
            | {"threshold": gate.threshold, **(asdict(gate.figure) if gate.figure else {})}
            for definition, dataset in self.manifest.datasets.items()
            for gate in dataset.audit.findings
        ]
        return pd.DataFrame(rows, columns=_FIGURES)


@dataclass(frozen=True, repr=False)
class AuditResult(Verdict):
    """The verdict on one table."""

    @property
    def audit(self) -> Audit:
        """The table's findings."""
        (dataset,) = self.manifest.datasets.values()
        return dataset.audit

    @property
    def reservations(self) -> list[str]:
        """What to know before relying on a pass, such as groups or gates that went unjudged."""
        return reservations(self.audit)

    def to_dict(self) -> dict[str, Any]:
        """Every figure, as `--json` prints it."""
        return verdict_of(self.manifest, self.verdict)

    def to_html(self) -> str:
        """The report."""
        return render_report(self.manifest, [], is_release=False)

    def _repr_html_(self) -> str:
        return render_notebook(self.manifest, "", {})

    def __repr__(self) -> str:
        lines = (f"{said.label}: {said.text}" for said in statements(self.audit))
        return "\n".join([f"{self.manifest.name}: {self.verdict}", *self.problems, *lines])


@dataclass(frozen=True, repr=False)
class ReleaseResult(Verdict):
    """The verdict on a release, and where its files are.

    `manifest` is the one that was published, or would be. That of a blocked run is exact.
    """

    status: Status
    message: str
    dataset: str  # DESTINATION/NAME
    location: str | None  # of the release, if there is one
    report: str
    standing_warning: str = ""  # where the release that teams are pulling no longer passes
    # The rest is for the owner alone.
    exact_report: str | None = None  # where `report` has blurred or noisy figures
    exact_warning: str = ""  # where a private release's exact figures disagree with a pass
    notes: list[str] = field(default_factory=list)  # with those that `manifest` withholds

    @classmethod
    def of(cls, run: Run, status: Status, manifest: Manifest, message: str) -> Self:
        """Make a run's result, with the places of its reports and the owner's notes."""
        is_released = status in _RELEASED
        location = run.releases.place(manifest.release_id) if is_released else None
        report = f"{location}/{REPORT}" if location else run.workspace.place(run.release_id, REPORT)
        exact = manifest.release_id, EXACT_REPORT if manifest.privacy else REPORT
        has_exact = (manifest.privacy or is_released) and run.workspace.kept_for(*exact)
        standing = "" if status == "published" else run.releases.warning()
        places = location, report, standing, run.workspace.place(*exact) if has_exact else None
        warning = run.workspace.kept_for(manifest.release_id, EXACT_WARNING)
        kept = manifest.is_blurred and run.workspace.kept_for(manifest.release_id, MANIFEST)
        notes = Manifest.from_json(kept, manifest.release_id).notes if kept else manifest.notes
        private = (warning or b"").decode(), notes
        return cls(manifest, status, message, run.config.dataset, *places, *private)

    @classmethod
    def stored(cls, run: Run, status: Status, release_id: str, message: str) -> Self:
        """Make the result from what a flow has left behind."""
        if status in _RELEASED:
            return cls.of(run, status, run.releases.manifest(release_id), message)
        if status == "dry run":
            return cls.of(run, status, _kept(run, PUBLIC_MANIFEST), message)
        exact = _kept(run, MANIFEST)
        return cls.of(run, status, exact, "; ".join(exact.problems))

    def public(self, run: Run) -> Self:
        """The result as others than the owner may see it, such as Prefect."""
        if self.status != "blocked":
            return self
        manifest = _kept(run, PUBLIC_MANIFEST)
        return replace(self, manifest=manifest, message="; ".join(manifest.problems))

    @property
    def with_notes(self) -> Manifest:
        """The manifest as its owner is shown it."""
        return self.manifest.replace(notes=self.notes)

    @property
    def release_id(self) -> str:
        """The id of the release, or of the run that made none."""
        return self.manifest.release_id

    @property
    def reservations(self) -> list[str]:
        """What to know before relying on a pass, such as groups or gates that went unjudged."""
        datasets = by_importance(self.manifest)
        found = [f"{name}: {text}" for name, made in datasets for text in reservations(made.audit)]
        return [*filter(None, [self.exact_warning]), *found]

    def read(self, definition: str, table: str | None = None) -> pd.DataFrame:
        """One published dataset's main table, or the child table that is named."""
        if self.status == "blocked":
            raise BlockedError(f"The release was blocked, so it has no rows: {self.message}")
        if self.location is None:
            raise InputError("A dry run publishes no rows; release again without `dry_run`.")
        return Releases(self.dataset).table(definition, self.release_id, table or MAIN)

    def to_dict(self) -> dict[str, Any]:
        """Every figure, as `--json` prints it."""
        places = {"release": self.location, "report": self.report}
        places |= {
            "exact_report": self.exact_report,
            "standing_warning": self.standing_warning or None,
        }
        return verdict_of(self.with_notes, self.status, message=self.message, **places)

    def _repr_html_(self) -> str:
        return render_notebook(self.with_notes, self.status, self._places)

    def __repr__(self) -> str:
        verdicts = (
            f"{name}: {headline(made.audit)}" for name, made in by_importance(self.manifest)
        )
        places = (f"{name}: {place}" for name, place in self._places.items())
        title = f"{self.manifest.name}: {self.status}"
        warning = filter(None, [self.standing_warning])
        return "\n".join([*warning, title, *self.problems, *verdicts, *places])

    @property
    def _places(self) -> dict[str, str]:
        places = {
            "Release": self.location,
            "Report": self.report,
            "Exact report": self.exact_report,
        }
        return {name: place for name, place in places.items() if place}


def _kept(run: Run, name: str) -> Manifest:
    return Manifest.from_json(run.workspace.kept_for(run.release_id, name) or b"", run.release_id)
