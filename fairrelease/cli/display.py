"""Releases in a terminal. Markup is off, so users' text stays text."""

import json
import textwrap
from collections.abc import Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from fairrelease.catalog.manifest import Manifest
from fairrelease.catalog.releases import Releases
from fairrelease.catalog.state import Revoked, read_pointer
from fairrelease.reports.figures import gate_rows
from fairrelease.reports.groups import population
from fairrelease.reports.layout import layout
from fairrelease.reports.statements import by_importance, headline, statements
from fairrelease.reports.wording import BLURRED, advised_yaml, guarantee, next_steps

_console = Console(markup=False, emoji=False, highlight=False)
_STYLES = {"failed": "bold red", "undecided": "bold red", "under 4/5": "yellow", "not gated": "dim"}


def say(text: str) -> None:
    """Print a line as it is, without wrapping it."""
    _console.print(text, soft_wrap=True)


def show_json(value: Any) -> None:
    """Print a value as indented JSON."""
    print(json.dumps(value, indent=1))


def show_table(rows: Sequence[dict[str, str]]) -> None:
    """Print rows under their keys. A value that repeats in the first column is shown once."""
    if not rows:
        return
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for title in rows[0]:
        width = max(len(row[title]) for row in rows)
        table.add_column(textwrap.fill(title, max(width, 10)), overflow="fold")
    previous = None
    for row in rows:
        first, *others = row.values()
        style = _STYLES.get(row.get("verdict", ""))
        table.add_row("" if first == previous else first, *others, style=style)
        previous = first
    _console.print(table)


def show_gates(manifest: Manifest) -> None:
    """Print every gate's figure, the notes, and each dataset's verdict with its cautions."""
    show_table(gate_rows(manifest))
    if manifest.privacy:
        say(guarantee(manifest))
    elif manifest.is_blurred:
        say(BLURRED)
    for note in manifest.notes:
        say(f"Note: {note}.")
    for statement in [*population(manifest), *layout(manifest)]:
        say(f"{statement.label}: {statement.text}")
    for definition, dataset in by_importance(manifest):
        say(f"{definition}: {headline(dataset.audit)}")
        for statement in statements(dataset.audit):
            if statement.tone in ("caution", "bad"):
                say(f"  {statement.label}: {statement.text}")
        for flag in dataset.audit.flags:
            say(f"  Note: {flag}.")


def show_next_steps(manifest: Manifest) -> None:
    """Print what to try after a block."""
    for step in next_steps(manifest):
        say(f"To try: {step}")
    if advised := advised_yaml(manifest):
        say(f"Advised config:\n\n{advised}\n")


def show_history(releases: Releases, *, as_json: bool) -> None:
    """`list`: print the releases, newest first, and what was done to them."""
    releases.require_any()
    latest_id, revoked = read_pointer(releases.store).release_id, releases.revoked()
    readable = {m.release_id: m for m in releases.history(skip_newer=True)}
    events = releases.events.all()
    entries: list[dict[str, Any]] = [
        {
            "release_id": name,
            "created_at": manifest and manifest.created_at.isoformat(timespec="seconds"),
            "verdict": _verdict(name, manifest, revoked),
            "definitions": list(manifest.datasets) if manifest else [],
            "tables": list(manifest.source.tables) if manifest else [],
            "latest": name == latest_id,
            "flagged": any(e.kind == "flag" and e.release_id == name for e in events),
            "events": [e.model_dump(mode="json") for e in events if e.release_id == name],
        }
        for name, manifest in (readable | {i: readable.get(i) for i in releases.ids()}).items()
    ]
    if as_json:
        show_json(entries)
        return
    is_linked = any(entry["tables"] for entry in entries)
    show_table(
        [
            {
                "release": entry["release_id"],
                "made (UTC)": (entry["created_at"] or "")[:16].replace("T", " "),
                "verdict": entry["verdict"] + ", but flagged" * entry["flagged"],
                "definitions": ", ".join(entry["definitions"]),
                **({"child tables": ", ".join(entry["tables"])} if is_linked else {}),
                "": "latest" * entry["latest"],
            }
            for entry in entries
        ]
    )
    for event in events:
        if event.kind != "prune":
            say("Warning: " * (event.kind == "flag") + f"{event.release_id} was {event}")


def show_diff(found: dict[str, Any], *, as_json: bool) -> None:
    """`diff`: print what `catalog.diff.diff` found."""
    if as_json:
        show_json(found)
        return
    same = "identical" if found["identical_data"] else "different"
    say(f"From {found['old']} to {found['new']}: the Parquet files are {same}.")
    show_table(
        [
            {"": topic, "what": what, "old": str(old), "new": str(new)}
            for topic in ["source", "rows", "config", "versions", "gates"]
            for what, (old, new) in found[topic].items()
        ]
    )
    for topic in ["schema", "added_edges", "removed_edges"]:
        say(f"{topic.replace('_', ' ').capitalize()}: {', '.join(found[topic]) or 'no change'}")
    for definition, churn in found["churn"].items():
        real = "" if churn["real"] is None else f", against {churn['real']:.1%} with the real rows"
        say(f"Decisions that change in {definition} (churn): {churn['release']:.1%}{real}")
    for definition, drift in found["drift"].items():
        largest = [f"{name} {share:.1%}" for name, share in list(drift.items())[:5]]
        listed = ", ".join(largest) or "unknown, as its data is gone"
        say(f"Largest drift in {definition}: {listed}")


def show_release(releases: Releases, release_id: str | None, *, as_json: bool) -> None:
    """`show`: print one release. As JSON, it is the stored manifest with what happened since."""
    manifest = releases.manifest(release_id)
    events = [event for event in releases.events.all() if event.release_id == manifest.release_id]
    revoked = releases.revoked()
    verdict = _verdict(manifest.release_id, manifest, revoked)
    if as_json:
        since = {"verdict": verdict, "events": [event.model_dump(mode="json") for event in events]}
        show_json(releases.stored_fields(manifest.release_id) | since)
        return
    config, split = manifest.config, manifest.split
    say(f"{manifest.name} {manifest.release_id}: {verdict}")
    for event in events:
        say(f"It was {event}")
    if manifest.release_id not in revoked.releases:
        for definition, origin in revoked.datasets(manifest).items():
            say(f"Its {definition} dataset was revoked with release {origin}")
    made = f"{manifest.created_at:%Y-%m-%d %H:%M} UTC"
    say(f"Made {made} on {manifest.device}, seed {config['seed']}")
    source = "Noisy counts of about" if manifest.privacy else "Source:"
    say(f"{source} {manifest.source.rows:,} rows, SHA-256 {manifest.source.fingerprint}")
    if split and not manifest.privacy:
        before = split.earlier_attempts
        say(f"Held out: {split.held_out_rows:,} rows, audited {before} times before")
    say(f"Protected: {', '.join(config['protected'])}")
    say(f"Favourable: {config['target']} is {' or '.join(config['favourable'])}")
    for definition, dataset in manifest.datasets.items():
        say(f"{definition}: {dataset.debiasing}")
    if manifest.changes:
        say(f"Since {manifest.changes.release_id}: {manifest.changes}")
    if manifest.continues:
        say(str(manifest.continues))
    show_gates(manifest)
    show_table(
        [
            {"file": f.path, "bytes": f"{f.size:,}", "rows": "" if f.rows is None else str(f.rows)}
            for f in manifest.files
        ]
    )


def _verdict(release_id: str, manifest: Manifest | None, revoked: Revoked) -> str:
    if release_id in revoked.releases:
        return "revoked"
    if manifest is None:
        return "unreadable"
    if lost := revoked.datasets(manifest):
        return "revoked" if len(lost) == len(manifest.datasets) else "partly revoked"
    return manifest.verdict
