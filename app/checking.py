"""`fairrelease check`: all of a run's refusals that need no training. It writes nothing."""

from pathlib import Path

from fairrelease.core.audit.results import MIN_SHOWN_ROWS, RARE, failed_checks
from fairrelease.core.config import load_config
from fairrelease.core.errors import BlockedError
from fairrelease.core.preflight import preflight
from fairrelease.core.run import Run
from fairrelease.core.sources.table import read_source
from fairrelease.decaf.roles import is_favourable, partitions
from fairrelease.display import say, show_table


def check_config(path: Path) -> None:
    config = load_config(path)
    preflight(Run(config))
    source = read_source(config)
    rows = source.rows
    say(f"{len(rows):,} rows, and {source.rows_without_target:,} more without a target.")
    show_table(
        [
            {"column": name, "type": kind, "missing": f"{rows[name].isna().mean():.1%}"}
            for name, kind in source.types.items()
        ]
    )

    favourable = is_favourable(rows[config.target], config.favourable)
    show_table(
        [
            {
                "protected": name,
                "group": group if len(members) >= config.rare_below else RARE,
                "rows": f"{len(members):,}" if len(members) >= MIN_SHOWN_ROWS else "too few",
                "favourable": f"{favourable[members].mean():.1%}"
                * (len(members) >= MIN_SHOWN_ROWS),
            }
            for name, groups in partitions(rows, config.protected, config.cuts).items()
            for group, members in groups.groupby(groups).indices.items()
        ]
    )

    from fairrelease.expectations.validation import validate_source  # takes seconds to import

    if problems := failed_checks(validate_source(config, rows)):
        raise BlockedError("; ".join(problems))
    say(f"{path} is ready to run.")
