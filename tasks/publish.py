"""Write the report, and ship the release."""

from prefect import get_run_logger
from prefect.artifacts import create_table_artifact

from fairrelease.core.audit.report import gate_rows, render_report
from fairrelease.core.catalog import publishing
from fairrelease.core.catalog.manifest import REPORT, File, Manifest
from fairrelease.core.catalog.releases import MANIFEST
from fairrelease.core.config import Config
from fairrelease.core.preflight import destination_of
from fairrelease.core.workspace import Ref, Workspace
from fairrelease.tasks.stage import stage


@stage("report")
def report(config: Config, manifest: Manifest) -> Manifest:
    """Add the report. The workspace keeps it and the manifest, published or not."""
    workspace, page = Workspace(config), render_report(manifest).encode()
    ref = workspace.put(page, "html")
    manifest = manifest.model_copy(
        update={"report": File(path=REPORT, size=ref.size, sha256=ref.sha256)}
    )
    workspace.keep(workspace.run_key(manifest.release_id, MANIFEST), manifest.to_json())
    get_run_logger().info(
        "%s", workspace.keep(workspace.run_key(manifest.release_id, REPORT), page)
    )
    create_table_artifact(gate_rows(manifest), description="Gates")
    return manifest


@stage("publish")
def publish(config: Config, manifest: Manifest) -> str:
    workspace = Workspace(config)

    def fetch(file: File) -> bytes:
        suffix = file.path.rpartition(".")[2]
        return workspace.get(Ref(sha256=file.sha256, suffix=suffix, size=file.size))

    place = publishing.publish(destination_of(config), manifest, fetch)
    get_run_logger().info("%s", place)
    return place
