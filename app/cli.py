"""The command line. Each command imports what it needs, so that `--help` and `pull` start fast."""

import sys
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fairrelease.core.errors import BlockedError, FairreleaseError, InputError

if TYPE_CHECKING:
    from fairrelease.core.catalog.releases import Releases

app = typer.Typer(
    help="Scheduled, audited releases of fair synthetic tables.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they print local variables, which may be real rows
)

ConfigPath = Annotated[Path, typer.Argument(metavar="CONFIG", help="The dataset's YAML config.")]
Dataset = Annotated[str, typer.Argument(metavar="DESTINATION/NAME", help="A folder or s3:// URL.")]
Release = Annotated[str | None, typer.Option(metavar="ID", help="By default, the latest.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@app.command()
def run(
    config: ConfigPath,
    release_id: Annotated[
        str | None, typer.Option(metavar="ID", help="By default, the time.")
    ] = None,
) -> None:
    """Make one release. Exits 0 if published, 3 if blocked, 2 on bad input."""
    from fairrelease.running import run_release

    run_release(config, release_id)


@app.command()
def demo(
    folder: Annotated[Path, typer.Option(help="Where to put its files.")] = Path(
        "fairrelease-demo"
    ),
) -> None:
    """Release a simulated lending table that has a planted bias."""
    from fairrelease.demonstration import write_demo

    run(write_demo(folder))


@app.command()
def check(config: ConfigPath) -> None:
    """Check a config against its source and destination, without training."""
    from fairrelease.checking import check_config

    check_config(config)


@app.command()
def pull(
    dataset: Dataset,
    definition: Annotated[str, typer.Option(help="ftu, dp, cf or none.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .parquet or .csv file.")],
    release: Release = None,
) -> None:
    """Check one dataset's checksums and write it to a file."""
    from fairrelease.core.catalog.export import export

    table = _releases(dataset).table(definition, release)
    export(table, out)
    print(f"Wrote {len(table):,} rows to {out}")


@app.command()
def verify(dataset: Dataset, release: Release = None) -> None:
    """Exit 0 only if every file of a release matches its manifest."""
    manifest = _releases(dataset).verify(release)
    print(f"Release {manifest.release_id}: all {len(manifest.files)} files match the manifest.")


@app.command("list")
def list_releases(dataset: Dataset, as_json: Json = False) -> None:
    """List the releases, newest first."""
    from fairrelease.display import show_history

    releases = _releases(dataset)
    show_history(releases.history(), releases.latest_id(), as_json=as_json)


@app.command()
def show(dataset: Dataset, release: Release = None, as_json: Json = False) -> None:
    """Show one release in full."""
    from fairrelease.display import show_release

    show_release(_releases(dataset).manifest(release), as_json=as_json)


def main() -> None:
    try:
        app()
    except BlockedError as error:
        _exit(3, f"Blocked: {error}")
    except InputError as error:
        _exit(2, f"Error: {error}")
    except (FairreleaseError, OSError) as error:
        _exit(1, f"Error: {error}")
    except Exception as error:
        traceback.print_tb(error.__traceback__)
        _exit(
            1,
            f"Error: unexpected {type(error).__name__}; its text may quote a row, so is withheld.",
        )


def _releases(dataset: str) -> "Releases":
    from fairrelease.core.catalog.releases import Releases

    return Releases(dataset)


def _exit(code: int, message: str) -> None:
    print(message, file=sys.stderr)
    sys.exit(code)
