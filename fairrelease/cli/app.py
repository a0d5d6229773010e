"""The command line. Each command imports what it needs, so that `--help` and `pull` start fast."""

import atexit
import gc
import io
import json
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fairrelease.decaf.errors import FairreleaseError, InputError
from fairrelease.errors import BlockedError, problems_of

if TYPE_CHECKING:
    from fairrelease.catalog.releases import Releases

app = typer.Typer(
    help="Scheduled, audited releases of fair synthetic tables.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they print local variables, which may be real rows
)

ConfigPath = Annotated[Path, typer.Argument(metavar="CONFIG", help="The dataset's YAML config.")]
Dataset = Annotated[
    str, typer.Argument(metavar="DESTINATION/NAME", help="A folder or a bucket's URL.")
]
Release = Annotated[str | None, typer.Option(metavar="ID", help="By default, the latest.")]
NewId = Annotated[str | None, typer.Option(metavar="ID", help="By default, the time.")]
Definition = Annotated[str, typer.Option(help="ftu, dp, cf, opportunity, odds or none.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Rehearse = Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")]
Name = Annotated[str | None, typer.Option(help="The deployment's; by default, the dataset's.")]
Unsafe = Annotated[
    bool, typer.Option("--accept-unsafe-store", help="Even if it ignores conditional writes.")
]

_CHANGES = "Accept a new schema, far fewer rows, a lost dataset or group, or any churn."
_MAKING, _SCHEDULING, _READING, _HISTORY = "Making", "Scheduling", "Reading", "Tending the history"


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"fairrelease {version('fairrelease')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command(rich_help_panel=_MAKING)
def run(
    config: ConfigPath,
    release_id: NewId = None,
    force: Annotated[bool, typer.Option("--force", help="Even if nothing has changed.")] = False,
    allow_changes: Annotated[bool, typer.Option("--allow-changes", help=_CHANGES)] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Do everything but publish.")] = False,
    as_json: Json = False,
) -> None:
    """Make one release. Exits 0 if it passed or is unchanged, 3 if blocked, 2 on bad input."""
    from fairrelease.cli.run import run_config

    with _errors_as_json(as_json):
        run_config(
            config,
            release_id,
            as_json=as_json,
            force=force,
            allow_changes=allow_changes,
            dry_run=dry_run,
        )


@app.command(rich_help_panel=_MAKING)
def demo(
    folder: Annotated[Path, typer.Option(help="Where to put its files.")] = Path(
        "fairrelease-demo"
    ),
) -> None:
    """Release a simulated lending table that has a planted bias."""
    from fairrelease.cli.run import write_demo

    run(write_demo(folder))


@app.command(rich_help_panel=_MAKING)
def init(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="SOURCE...", help="Paths, globs or URLs; the main table's first."),
    ],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="By default, NAME.yaml.")] = None,
    query: Annotated[str | None, typer.Option(help="The SELECT, if SOURCE is a database.")] = None,
    sheet: Annotated[str | None, typer.Option(help="Of a workbook that has several.")] = None,
    encoding: Annotated[str | None, typer.Option(help="Of text that is not UTF-8.")] = None,
) -> None:
    """Profile a table and any that are linked to it, and write a commented config for them."""
    from fairrelease.cli.check import draft_config

    draft_config(sources, out, query=query, sheet=sheet, encoding=encoding)


@app.command(rich_help_panel=_MAKING)
def check(config: ConfigPath, as_json: Json = False) -> None:
    """Check a config, and show the source's groups, bias and proxies, without training."""
    from fairrelease.cli.check import check_config

    with _errors_as_json(as_json):
        check_config(config, as_json=as_json)


@app.command(rich_help_panel=_MAKING)
def frontier(
    config: ConfigPath,
    definition: Annotated[
        str | None, typer.Option(help="By default, the config's last that has a gap, or dp.")
    ] = None,
    tolerance: Annotated[
        list[float] | None, typer.Option(help="One to try, in place of the usual; repeat it.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="By default, NAME-frontier.html. A CSV goes beside it."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Draw usefulness against the gap that is left, to choose a `tolerance`."""
    from fairrelease.cli.run import draw_frontier

    with _errors_as_json(as_json):
        draw_frontier(config, definition, tolerance, out, as_json=as_json)


@app.command(rich_help_panel=_MAKING)
def audit(
    config: ConfigPath,
    table: Annotated[str, typer.Argument(metavar="TABLE", help="Synthetic rows, from any tool.")],
    definition: Definition,
    held_out: Annotated[
        str | None, typer.Option(metavar="FILE", help="Real rows that the tool never saw.")
    ] = None,
    as_json: Json = False,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Write it as HTML.")] = None,
) -> None:
    """Audit a table that was made from the config's source. Exits 0, 3 or 2, as `run` does."""
    from fairrelease.cli.run import audit_file

    with _errors_as_json(as_json):
        audit_file(config, table, definition, held_out, report, as_json=as_json)


@app.command(rich_help_panel=_SCHEDULING)
def serve(config: ConfigPath, name: Name = None) -> None:
    """Run the config's schedule from this process, and take runs from the Prefect UI."""
    from fairrelease.cli.deploy import serve_config

    serve_config(config, name)


@app.command(rich_help_panel=_SCHEDULING)
def deploy(
    config: ConfigPath,
    pool: Annotated[str, typer.Option(help="The work pool that runs releases.")] = "fairrelease",
    train_pool: Annotated[str | None, typer.Option(help="Another, to train on.")] = None,
    worker_config: Annotated[
        str | None, typer.Option(metavar="PATH", help="The config's path on workers, if another.")
    ] = None,
    name: Name = None,
) -> None:
    """Hand the config's schedule to Prefect work pools."""
    from fairrelease.cli.deploy import deploy_config

    deploy_config(config, name, pool, train_pool, worker_config)


@app.command(rich_help_panel=_SCHEDULING)
def automate(config: ConfigPath, name: Name = None) -> None:
    """Add notifications and crash detection to a deployment made from prefect.yaml."""
    from fairrelease.cli.deploy import automate_config

    automate_config(config, name)


@app.command(rich_help_panel=_READING)
def pull(
    dataset: Dataset,
    definition: Definition,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .parquet or .csv file.")],
    release: Release = None,
    table: Annotated[
        str | None, typer.Option(metavar="NAME", help="A child table; by default, the main one.")
    ] = None,
) -> None:
    """Check one table's checksums and write it to a file."""
    from fairrelease.catalog.releases import export
    from fairrelease.decaf.histories.linked import MAIN

    releases = _releases(dataset)
    n_rows = export(releases.parts(definition, release, table or MAIN), out)
    print(f"Wrote {n_rows:,} rows to {out}")
    if warning := releases.warning(release):
        print(f"Warning: {warning}.", file=sys.stderr)


@app.command(rich_help_panel=_READING)
def verify(dataset: Dataset, release: Release = None) -> None:
    """Exit 0 only if every file of a release matches its manifest."""
    manifest = _releases(dataset).verify(release)
    print(f"Release {manifest.release_id}: all {len(manifest.files)} files match the manifest.")


@app.command("list", rich_help_panel=_READING)
def list_releases(dataset: Dataset, as_json: Json = False) -> None:
    """List the releases, newest first."""
    from fairrelease.cli.display import show_history

    show_history(_releases(dataset), as_json=as_json)


@app.command(rich_help_panel=_READING)
def show(dataset: Dataset, release: Release = None, as_json: Json = False) -> None:
    """Show one release in full."""
    from fairrelease.cli.display import show_release

    show_release(_releases(dataset), release, as_json=as_json)


@app.command(rich_help_panel=_READING)
def diff(
    dataset: Dataset,
    old: Annotated[str, typer.Argument(help="A release's id.")],
    new: Annotated[str | None, typer.Argument(help="Another; by default, the latest.")] = None,
    as_json: Json = False,
) -> None:
    """Show what differs between two releases."""
    from fairrelease.catalog.diff import diff
    from fairrelease.cli.display import show_diff

    show_diff(diff(_releases(dataset), old, new), as_json=as_json)


@app.command(rich_help_panel=_HISTORY)
def rollback(
    dataset: Dataset,
    to: Annotated[str, typer.Option(metavar="ID", help="The release to make latest.")],
    reason: Annotated[str, typer.Option(help="Kept on record.")] = "",
    accept_unsafe: Unsafe = False,
) -> None:
    """Point latest at another release. Nightly runs leave it there until their inputs change."""
    from fairrelease.catalog.maintenance import roll_back

    roll_back(releases := _releases(dataset, accept_unsafe), to, reason)
    print(f"Latest is now {to}.")
    _catch_up(releases)


@app.command(rich_help_panel=_HISTORY)
def revoke(
    dataset: Dataset,
    release: Annotated[str, typer.Option(metavar="ID", help="The release to withdraw.")],
    reason: Annotated[str, typer.Option(help="Kept on record, and shown to readers.")],
    accept_unsafe: Unsafe = False,
) -> None:
    """Remove a release's Parquet for good, from every release that has it. The records stay."""
    from fairrelease.catalog.maintenance import heirs, other_holders, revoke

    releases = _releases(dataset, accept_unsafe)
    holders = other_holders(releases, release)
    latest = revoke(releases, release, reason)
    print(f"Revoked {release}. " + (f"Latest is {latest}." if latest else "No release is left."))
    for holder, definitions in holders.items():
        lost = " and ".join(map(repr, definitions))
        print(f"Release {holder} has some of its files, and so loses its dataset {lost}.")
    if later := [heir for heir in heirs(releases, release) if heir not in holders]:
        print(
            f"Later releases keep some of its rows, and are now flagged: {', '.join(later)}. If "
            "those rows must not be seen, revoke them too. The next run starts afresh."
        )
    _catch_up(releases)


@app.command(rich_help_panel=_HISTORY)
def prune(
    dataset: Dataset,
    keep: Annotated[int | None, typer.Option(min=1, help="Keep this many releases.")] = None,
    keep_days: Annotated[
        int | None, typer.Option(min=0, max=36_500, help="Keep all that are younger.")
    ] = None,
    workspace: Annotated[str | None, typer.Option(help="Clear this workspace too.")] = None,
    dry_run: Rehearse = False,
    accept_unsafe: Unsafe = False,
) -> None:
    """Remove old releases and the leftovers of failed runs; never latest."""
    from fairrelease.cli.upkeep import prune_dataset

    prune_dataset(dataset, keep, keep_days, workspace, dry_run=dry_run, accept_unsafe=accept_unsafe)
    if not dry_run:
        _catch_up(_releases(dataset, accept_unsafe))


@app.command(rich_help_panel=_HISTORY)
def reproduce(
    dataset: Dataset,
    release: Release = None,
    workspace: Annotated[str, typer.Option(help="As the config has it.")] = ".fairrelease",
) -> None:
    """Make a release again from its private snapshot. Exit 0 only if every byte matches."""
    from fairrelease.cli.upkeep import reproduce_release

    reproduce_release(dataset, release, workspace)


@app.command(rich_help_panel=_HISTORY)
def erase(config: ConfigPath, dry_run: Rehearse = False, as_json: Json = False) -> None:
    """Remove every real row and model from the workspace. Releases and the ledger stay."""
    from fairrelease.cli.upkeep import erase_workspace

    with _errors_as_json(as_json):
        erase_workspace(config, dry_run=dry_run, as_json=as_json)


def main() -> None:
    """Run the command line, and turn an error into a message and an exit code."""
    gc.set_threshold(1_000_000)  # the default spends a fifth of the imports on looking for cycles
    atexit.register(gc.freeze)  # and a second more on the way out
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # the locale's may not hold a column's name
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
        kind = type(error).__name__
        _exit(1, f"Error: unexpected {kind}; its text may quote a row, so is withheld.")


@contextmanager
def _errors_as_json(as_json: bool) -> Iterator[None]:
    """So that a program always has something to parse. A block has printed its own."""
    try:
        yield
    except (FairreleaseError, OSError) as error:
        if as_json and not isinstance(error, BlockedError):
            status = "bad input" if isinstance(error, InputError) else "failed"
            print(
                json.dumps({"format_version": 1, "status": status, "problems": problems_of(error)})
            )
        raise


def _releases(dataset: str, accept_unsafe: bool = False) -> "Releases":
    from fairrelease.catalog.releases import Releases

    return Releases(dataset, accept_unsafe=accept_unsafe)


def _catch_up(releases: "Releases") -> None:
    from fairrelease.pipeline.catch_up import catch_up

    for warning in catch_up(releases):
        print(f"Warning: {warning}", file=sys.stderr)


def _exit(code: int, message: str) -> None:
    print(message, file=sys.stderr)
    sys.exit(code)
