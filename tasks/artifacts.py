"""What a run's page in the Prefect UI shows."""

import re
from base64 import b64encode
from contextlib import suppress
from typing import cast
from uuid import UUID

from prefect import artifacts
from prefect.utilities.timeout import timeout

from fairrelease.catalog.state import read_pointer
from fairrelease.decaf.errors import FairreleaseError
from fairrelease.errors import IntegrityError
from fairrelease.pipeline.results import ReleaseResult
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.stage import stage
from fairrelease.reports.pages import draw_graph, render_summary
from fairrelease.tasks.wording import for_the_form

_LOOK_SECONDS = 60  # at the destination, which may be why a run failed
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
    """Attach the verdict, with the figures of what the run made, or of the release that stands.

    Those of a release that was rolled back or is flagged are left out, since they say "passed".
    """
    result, latest = result.public(run), _latest(run)
    is_earlier = result.status in ("unchanged", "still valid")
    stands = latest == result.location and not result.standing_warning
    if result.manifest.datasets and not is_earlier:
        svg = b64encode(draw_graph(result.manifest).encode()).decode()
        caption = "Causal edges on the right, added ones left"
        artifacts.create_image_artifact(
            f"data:image/svg+xml;base64,{svg}", _key(run, "graph"), caption
        )
    summary = render_summary(
        result.manifest if stands or not is_earlier else None,
        result.status.capitalize(),
        None if is_earlier else result.location,
        result.report,
        message=f"This run published nothing. {result.message}." if is_earlier else "",
        warning=result.standing_warning,
        latest=latest,
        is_earlier=is_earlier,
    )
    _attach_verdict(run, summary)  # last, since the UI lists the newest first


def show_failure(run: Run | None, message: str) -> str:
    """Attach a failed run's verdict, and return any warning against the release that stands.

    There is no `run` if the config could not be read.
    """
    latest, warning = None, ""
    if run:
        with suppress(FairreleaseError, OSError), timeout(_LOOK_SECONDS):
            latest, warning = _latest(run), run.releases.warning()
    summary = render_summary(
        None, "Failed", None, "", message=message, warning=warning, latest=latest
    )
    _attach_verdict(run, summary)
    return warning


def _latest(run: Run) -> str | None:
    """Return the place of the release that teams are pulling, if one can be found."""
    with suppress(IntegrityError):
        if release_id := read_pointer(run.releases.store).release_id:
            return run.releases.place(release_id)
    return None


def _attach_verdict(run: Run | None, summary: str) -> None:
    key = _key(run, "verdict") if run else None
    artifacts.create_markdown_artifact(for_the_form(summary), key, "Start here")


def _key(run: Run, kind: str) -> str:
    """Return one key for each dataset, so that the UI lists its artifacts night by night."""
    return re.sub("[^a-z0-9]", "-", f"{run.config.name.lower()}-{kind}")
