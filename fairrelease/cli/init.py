"""`fairrelease init`: profile a table, and write a config to start from."""

import os
import re
import sys
from pathlib import Path

from fairrelease.config import Source, validated
from fairrelease.decaf.errors import InputError
from fairrelease.ingest.profile import profile
from fairrelease.locations import is_url, without_secrets
from fairrelease.reports.draft import render_draft


def draft_config(uri: str, out: Path | None, **options: str | None) -> None:
    given = {"uri": uri} | {key: value for key, value in options.items() if value}
    source = validated(Source, given, Path.cwd(), "The source")
    name = _dataset_name(without_secrets(uri) if is_url(uri) else uri)
    out = out or Path(f"{name}.yaml")
    if out.exists():
        raise InputError(f"{out} exists already; remove it, or choose another file with --out.")
    # Paths in a config are relative to it.
    if not (is_url(uri) or Path(uri).is_absolute()):
        given["uri"] = os.path.relpath(source.uri, out.absolute().parent)
    elif uri.startswith("sqlite:"):
        given["uri"] = source.uri
    found = profile(source)
    text = render_draft(name, given, found)
    try:
        out.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}.") from None
    shown = {"uri": without_secrets(given["uri"])} if is_url(uri) else {}
    print(render_draft(name, given | shown, found))  # only the file gets the login
    lines = [f"Note: {note}." for note in found.notes]
    lines += [f"To settle: {problem}" for problem in found.problems]
    lines.append(f"Wrote {out}. Check its guesses, then: fairrelease check {out}")
    print(*lines, sep="\n", file=sys.stderr)


def _dataset_name(uri: str) -> str:
    stems = (part.partition(".")[0] for part in uri.split("/")[::-1])
    names = (re.sub(r"[^A-Za-z0-9_]+", "-", stem).strip("-_")[:100] for stem in stems)
    return next(filter(None, names), "table")
