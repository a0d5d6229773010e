"""What a run's page in the Prefect UI shows."""

import re
from base64 import b64encode

from prefect.artifacts import create_image_artifact, create_markdown_artifact

from fairrelease.core.catalog.manifest import REPORT, Manifest
from fairrelease.core.documents.pages import draw_graph, render_summary
from fairrelease.core.run import Run
from fairrelease.tasks.stage import stage


@stage("show")
def show(run: Run, manifest: Manifest, verdict: str) -> None:
    """Under one key for each dataset, so the UI also lists its verdicts night by night."""
    key, release_id = re.sub("[^a-z0-9]", "-", manifest.name.lower()), manifest.release_id
    if manifest.datasets:
        picture = "data:image/svg+xml;base64," + b64encode(draw_graph(manifest).encode()).decode()
        create_image_artifact(picture, f"{key}-graph", "Causal edges on the right, added ones left")
    blocked = bool(manifest.problems)
    place = run.workspace.place(release_id, REPORT) if blocked else run.releases.place(release_id)
    summary = render_summary(manifest, verdict, place)
    create_markdown_artifact(summary, f"{key}-verdict", description=summary.partition("\n## ")[0])
