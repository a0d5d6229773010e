"""Releases in a terminal. Markup is off, so users' text stays text."""

import json
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from fairrelease.core.audit.report import gate_rows
from fairrelease.core.catalog.manifest import Manifest

_console = Console(markup=False, emoji=False, highlight=False)


def say(text: str) -> None:
    _console.print(text, soft_wrap=True)


def show_table(rows: Sequence[dict[str, str]]) -> None:
    """Rows under their keys. A value that repeats in the first column is shown once."""
    if not rows:
        return
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for title in rows[0]:
        table.add_column(title, overflow="fold")
    previous = None
    for row in rows:
        first, *others = row.values()
        style = {"failed": "bold red", "not gated": "dim"}.get(row.get("verdict", ""))
        table.add_row("" if first == previous else first, *others, style=style)
        previous = first
    _console.print(table)


def show_gates(manifest: Manifest) -> None:
    show_table(gate_rows(manifest))
    for definition, dataset in manifest.datasets.items():
        for flag in dataset.audit.flags:
            say(f"Note on {definition}: {flag}.")


def show_history(history: list[Manifest], latest_id: str, *, as_json: bool) -> None:
    entries = [
        {
            "release_id": manifest.release_id,
            "created_at": manifest.created_at.isoformat(timespec="seconds"),
            "verdict": manifest.verdict,
            "definitions": list(manifest.datasets),
            "latest": manifest.release_id == latest_id,
        }
        for manifest in history
    ]
    if as_json:
        print(json.dumps(entries, indent=1))
        return
    show_table(
        [
            {
                "release": manifest.release_id,
                "made (UTC)": f"{manifest.created_at:%Y-%m-%d %H:%M}",
                "verdict": manifest.verdict,
                "definitions": ", ".join(manifest.datasets),
                "": "latest" * (manifest.release_id == latest_id),
            }
            for manifest in history
        ]
    )


def show_release(manifest: Manifest, *, as_json: bool) -> None:
    if as_json:
        print(manifest.to_json().decode())
        return
    config, split = manifest.config, manifest.split
    say(f"{manifest.name} {manifest.release_id}: {manifest.verdict}")
    say(
        f"Made {manifest.created_at:%Y-%m-%d %H:%M} UTC on {manifest.device}, seed {config['seed']}"
    )
    say(f"Source: {manifest.source.rows:,} rows, SHA-256 {manifest.source.fingerprint}")
    say(f"Held out: {split.held_out_rows:,} rows, audited {split.earlier_attempts} times before")
    say(f"Protected: {', '.join(config['protected'])}")
    say(f"Favourable: {config['target']} is {' or '.join(config['favourable'])}")
    for definition, dataset in manifest.datasets.items():
        say(f"{definition}: {dataset.debiasing}")
    show_gates(manifest)
    show_table(
        [
            {"file": file.path, "bytes": f"{file.size:,}", "rows": f"{file.rows or ''}"}
            for file in manifest.files
        ]
    )
