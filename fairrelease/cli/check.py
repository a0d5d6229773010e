"""The commands that look at a table without training or keeping anything: `init` and `check`."""

import os
import re
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairrelease.auditing.forecast import forecast
from fairrelease.auditing.results import MIN_SHOWN_PEOPLE, RARE, failed_checks
from fairrelease.cli.display import say, show_json, show_table
from fairrelease.config import Config, Source, load_config, validated
from fairrelease.decaf.errors import InputError
from fairrelease.decaf.histories.linked import MAIN
from fairrelease.errors import BlockedError
from fairrelease.ingest.keys import draft_links
from fairrelease.ingest.profile import bias, people_by_group, profile, proxies
from fairrelease.ingest.relations import relations_in
from fairrelease.ingest.table import SourceTable, read_source
from fairrelease.locations import is_url, without_secrets
from fairrelease.pipeline.run import Run, preflight
from fairrelease.private.outlook import privacy_forecast
from fairrelease.reports.draft import render_draft
from fairrelease.reports.verdicts import FORMAT_VERSION
from fairrelease.tables import joined, to_frame


def draft_config(uris: list[str], out: Path | None, **options: str | None) -> None:
    """`init`: profile the tables, write a commented config for them, and print that too."""
    name = _dataset_name(uris[0])
    out = out or Path(f"{name}.yaml")
    if out.exists():
        raise InputError(f"{out} exists already; remove it, or choose another file with --out.")
    given, shown, found = {}, {}, {}
    for table, uri in _table_names(uris).items():
        keys = {"encoding": options.get("encoding")} if table else options
        given[table] = {"uri": uri} | {key: value for key, value in keys.items() if value}
        source = validated(Source, given[table], Path.cwd(), "The source")
        # Paths in a config are relative to it.
        if not (is_url(uri) or Path(uri).is_absolute()):
            given[table]["uri"] = os.path.relpath(source.uri, out.absolute().parent)
        elif uri.startswith("sqlite:"):
            given[table]["uri"] = source.uri
        hidden = {"uri": without_secrets(given[table]["uri"])} if is_url(uri) else {}
        shown[table], found[table] = given[table] | hidden, profile(source)
    links = draft_links(found, name)
    try:
        out.write_text(render_draft(name, given, found, links), encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}.") from None
    print(render_draft(name, shown, found, links))  # only the file gets a login
    problems = found[MAIN].problems
    for table, link in links.items():
        columns = (c for c in found[table].columns if not c.type and c.name not in link.key)
        problems += [f"In {table!r}: {column.remark}" for column in columns]
        problems += [f"The `key` of {table!r}: {link.remark}."] * bool(link.remark)
    lines = [f"Note: {note}." for each in found.values() for note in each.notes]
    lines += [f"To settle: {problem}" for problem in problems]
    lines.append(f"Wrote {out}. Check its guesses, then: fairrelease check {out}")
    print(*lines, sep="\n", file=sys.stderr)


def _table_names(uris: list[str]) -> dict[str, str]:
    """Take the first source as the main table, and name each other one after its file."""
    named = {MAIN: uris[0]}
    for number, uri in enumerate(uris[1:], start=2):
        name = re.sub("^(?![A-Za-z])", "table-", _dataset_name(uri))[:50]
        named[f"{name}-{number}" if name.lower() in map(str.lower, named) else name] = uri
    return named


def _dataset_name(uri: str) -> str:
    uri = without_secrets(uri) if is_url(uri) else uri
    stems = (part.partition(".")[0] for part in uri.split("/")[::-1])
    names = (re.sub(r"[^A-Za-z0-9_]+", "-", stem).strip("-_")[:100] for stem in stems)
    return next(filter(None, names), "table")


def check_config(path: Path, *, as_json: bool) -> None:
    """`check`: show all that a run would find without training, and raise if it would block."""
    config = load_config(path)
    preflight(Run(config))
    found = _findings(config)
    if as_json:
        show_json(found)
    else:
        _show(found, path)
    if found["problems"]:
        raise BlockedError("; ".join(found["problems"]))


def _findings(config: Config) -> dict[str, Any]:
    source = read_source(config)
    problems = _validate(config, source)
    if config.privacy:
        # A run finds them through the noise. This is for the owner alone, and may be exact.
        source = replace(source, attributes=config.attributes(source.real_rows(config).primitive))
        run = Run(config)
        relations = []
        spent = run.ledger.spent_with(run.releases)
        expected = privacy_forecast(config, source, spent, run.ledger.period)
    else:
        relations, expected = (
            relations_in(config, source.real_rows(config)),
            forecast(config, source),
        )
    return {
        "format_version": FORMAT_VERSION,
        "status": "blocked" if problems else "likely blocked" if expected.obstacles else "ready",
        "problems": problems,
        "obstacles": expected.obstacles,
        "next_steps": expected.remedies,
        "advised_gates": expected.gates,
        "advised_rows": expected.rows,
        "rows_needed": expected.rows_needed,
        "rows": source.counter.rows,
        "rows_without_target": source.rows_without_target,
        "columns": _columns(source),
        "tables": _tables(config, source),
        "withheld": config.withheld(source.attributes),
        "groups": _groups(config, source),
        "findings": [*bias(source), *expected.findings],
        "proxies": _proxies(config, source),
        "relations": [own[0] for own in relations],
        "notes": source.notes,
    }


def _proxies(config: Config, source: SourceTable) -> dict[str, dict[str, float]]:
    with suppress(InputError):  # with `privacy`, a column may have too many values to compare
        return {name: found.to_dict() for name, found in proxies(config, source).items()}
    return {}


def _columns(source: SourceTable) -> list[dict[str, Any]]:
    return [
        {
            "column": name,
            "type": reading.type,
            "missing": source.counter.missing[name] / source.counter.rows,
            "personal": f"{reading.holds}: {reading.treatment}" if reading.holds else "",
        }
        for name, reading in source.readings.items()
    ]


def _tables(config: Config, source: SourceTable) -> list[dict[str, Any]]:
    """How many rows each person has, and each parent. The extremes would be one person's."""
    if not (histories := source.histories):
        return []
    return [
        {
            "table": name or "(main)",
            "rows": table.rows,
            "parent": histories.sample.parents.get(name, "a person") or "(main)",
            "mean": round(counts.mean(), 2),
            "share_with_none": round((counts == 0).mean(), 3),
            "median": int(np.median(counts)),
            "ninth_decile": int(np.quantile(counts, 0.9)),
            "columns": table.types | dict.fromkeys(table.copied, "copied from above"),
            "relations": [own[0] for own in relations_in(config, histories.sample.rows(name), name)]
            if name
            else [],
        }
        for name, table in histories.tables.items()
        if name or histories.is_panel
        for counts in [histories.sample.counts(name)]
    ]


def _groups(config: Config, source: SourceTable) -> list[dict[str, Any]]:
    people = people_by_group(config, source)
    return [
        {
            "protected": name,
            "group": group if n_people >= config.rare_below else RARE,
            "rows": int(rows) if n_people >= MIN_SHOWN_PEOPLE else None,
            "favourable": favourable / rows if n_people >= MIN_SHOWN_PEOPLE else None,
        }
        for (name, group), rows, favourable, _ in source.groups.itertuples()
        for n_people in [int(people.get((name, group), 0))]
    ]


def _validate(config: Config, source: SourceTable) -> list[str]:
    """The expectations that the source fails."""
    from fairrelease.expectations import validation  # takes seconds to import

    def load(names: list[str]) -> pd.DataFrame:
        return to_frame(joined(part.select(names) for part in source.kept.as_read))

    checks = [] if config.privacy else validation.validate_counts(config, source.counts)
    checks += validation.validate_suite(config, list(source.types), source.counter.rows_read, load)
    return failed_checks(checks)


def _show(found: dict[str, Any], path: Path) -> None:
    say(f"{found['rows']:,} rows, and {found['rows_without_target']:,} more without a target.")
    show_table([column | {"missing": f"{column['missing']:.1%}"} for column in found["columns"]])
    show_table(
        [
            group | {"rows": f"{group['rows']:,}", "favourable": f"{group['favourable']:.1%}"}
            if group["rows"]
            else group | {"rows": "too few", "favourable": ""}
            for group in found["groups"]
        ]
    )
    if found["tables"]:
        show_table(
            [
                {
                    "table": table["table"],
                    "rows": f"{table['rows']:,}",
                    "each belongs to": table["parent"],
                    "mean per parent": f"{table['mean']:g}",
                    "parents with none": f"{table['share_with_none']:.1%}",
                    "half have up to": str(table["median"]),
                    "9 in 10 up to": str(table["ninth_decile"]),
                }
                for table in found["tables"]
            ]
        )
    for table in (table for table in found["tables"] if table["table"] != "(main)"):
        listed = ", ".join(f"{name} ({kind})" for name, kind in table["columns"].items())
        say(f"Columns of {table['table']}: {listed}.")
        for relation in table["relations"]:
            say(f"  {relation}")
    if found["withheld"]:
        say(f"Protected, and so left out of a release: {', '.join(found['withheld'])}.")
    for line in found["findings"]:
        say(line)
    for name, strengths in found["proxies"].items():
        listed = ", ".join(f"{column} {strength:.2f}" for column, strength in strengths.items())
        say(f"Strongest proxies of {name}, from 0 to 1: {listed}.")
    if found["relations"]:
        say("Relations that a release will keep, unless they are under `ignore_relations`:")
    for relation in found["relations"]:
        say(f"  {relation}")
    for note in found["notes"]:
        say(f"Note: {note}.")
    for line in found["obstacles"] + found["next_steps"]:
        say(line)
    endings = {
        "ready": "is ready to run",
        "likely blocked": "is valid, but may well be blocked as it is",
    }
    if found["status"] in endings:
        say(f"{path} {endings[found['status']]}.")
