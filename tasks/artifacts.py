"""What a run's page in the Prefect UI shows."""

import re
from base64 import b64encode
from typing import cast
from uuid import UUID

from prefect import artifacts

from fairrelease.pipeline.results import ReleaseResult
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.stage import stage
from fairrelease.reports.pages import draw_graph, render_summary

_USUAL_ROUNDS = 40  # training ends when it stops improving, so its progress is an estimate


class TrainingBar:
    """A progress bar that appears with the first round, so a reused model shows none."""

    def __init__(self) -> None:
        self._id: UUID | None = None
        self._rounds = 0

    def advance(self, _: str) -> None:
        """Count a round. Its words are left out, since they give a loss on real rows."""
        self._id = self._id or cast(UUID, artifacts.create_progress_artifact(0, None, "Training"))
        self._rounds += 1
        percent = min(95, 100 * self._rounds / _USUAL_ROUNDS)
        artifacts.update_progress_artifact(self._id, percent, "Training")

    def finish(self, device: str) -> None:
        """Fill the bar, if it has appeared."""
        if self._id:
            artifacts.update_progress_artifact(self._id, 100, f"Trained on {device}")


@stage("show")
def show(run: Run, result: ReleaseResult) -> None:
    """Attach the verdict, under one key for each dataset, so the UI lists it night by night."""
    manifest = result.public(run).manifest
    key = re.sub("[^a-z0-9]", "-", manifest.name.lower())
    if manifest.datasets:
        picture = "data:image/svg+xml;base64," + b64encode(draw_graph(manifest).encode()).decode()
        caption = "Causal edges on the right, added ones left"
        artifacts.create_image_artifact(picture, f"{key}-graph", caption)
    summary = render_summary(manifest, result.status.capitalize(), result.location, result.report)
    # Last, since the UI lists the newest first.
    artifacts.create_markdown_artifact(summary, f"{key}-verdict", "Start here")
