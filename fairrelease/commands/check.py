"""`fairrelease check`: all that a run would find without training. It keeps nothing."""

from pathlib import Path

from fairrelease.commands.display import say, show_table
from fairrelease.core.audit.results import MIN_SHOWN_PEOPLE, RARE, failed_checks
from fairrelease.core.config import Config, load_config
from fairrelease.core.errors import BlockedError
from fairrelease.core.sources import preview
from fairrelease.core.sources.table import SourceTable, read_source
from fairrelease.pipeline.run import Run, preflight


def check_config(path: Path) -> None:
    config = load_config(path)
    preflight(Run(config))
    source = read_source(config)
    _show_columns(source)
    _show_groups(config, source)
    for line in [*preview.bias(config, source), *preview.judgeability(config, source)]:
        say(line)
    for name, strengths in preview.proxies(config, source).items():
        listed = ", ".join(f"{column} {strength:.2f}" for column, strength in strengths.items())
        say(f"Strongest proxies of {name}, from 0 to 1: {listed}.")
    for note in source.notes:
        say(f"Note: {note}.")
    _validate(config, source)
    say(f"{path} is ready to run.")


def _show_columns(source: SourceTable) -> None:
    counter = source.counter
    say(f"{counter.rows:,} rows, and {counter.rows_without_target:,} more without a target.")
    show_table(
        [
            {
                "column": name,
                "type": reading.type,
                "missing": f"{counter.missing[name] / counter.rows:.1%}",
                "personal": f"{reading.holds}: {reading.treatment}" if reading.holds else "",
            }
            for name, reading in source.readings.items()
        ]
    )


def _show_groups(config: Config, source: SourceTable) -> None:
    margins, people = preview.margins(config, source), preview.people_by_group(config, source)
    show_table(
        [
            {
                "protected": name,
                "group": group if n_people >= config.rare_below else RARE,
                "rows": f"{rows:,}" if n_people >= MIN_SHOWN_PEOPLE else "too few",
                "favourable": f"{favourable / rows:.1%}" * (n_people >= MIN_SHOWN_PEOPLE),
                "audit's margin": f"±{margins[name, group]:.3f}" * (n_people >= MIN_SHOWN_PEOPLE),
            }
            for (name, group), rows, favourable in source.counter.groups.itertuples()
            for n_people in [int(people.get((name, group), 0))]
        ]
    )


def _validate(config: Config, source: SourceTable) -> None:
    from fairrelease.expectations import validation  # takes seconds to import

    checks, rows = validation.validate_counts(config, source.counter.counts), source.rows
    if len(rows) == source.counter.rows:
        checks += validation.validate_suite(config, list(rows), len(rows), rows.__getitem__)
    elif config.expectations:
        say("The source is large, so your own expectations are left to the run.")
    if problems := failed_checks(checks):
        raise BlockedError("; ".join(problems))
