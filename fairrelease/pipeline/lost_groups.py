"""Which of the protected groups that a release judged are missing from later training rows."""

import re

import pandas as pd

from fairrelease.auditing.results import MIN_SHOWN_PEOPLE, RARE
from fairrelease.catalog.manifest import Manifest
from fairrelease.decaf.schema.columns import is_number
from fairrelease.decaf.schema.roles import partitions
from fairrelease.decaf.schema.scales import primitive


def lost_groups(last: Manifest, train: pd.DataFrame, rare_below: int) -> list[str]:
    """In words that name only what the manifest does. A group of a rare few is as good as gone."""
    sizes, least = _sizes(last, train), min(rare_below, MIN_SHOWN_PEOPLE)
    judged = {
        (rate.partition, rate.group)
        for dataset in last.datasets.values()
        for gate in dataset.audit.gates
        for rate in gate.groups
        if rate.judged and rate.rows and RARE not in rate.group
    }
    return [
        f"{group!r} of {partition}"
        for partition, group in sorted(judged)
        if partition in sizes and sizes[partition].get(_label(group), 0) < least
    ]


def _sizes(last: Manifest, train: pd.DataFrame) -> dict[str, pd.Series]:
    """Rows by group as the release divided them, so that new `cuts` lose nobody.

    A column that is gone or can no longer be cut is left to the check of the schema.
    """
    cuts = {name: column["cuts"] for name, column in last.config.get("columns", {}).items()}
    columns = {name: primitive(train[name]) for name in last.config["protected"] if name in train}
    usable = [name for name, column in columns.items() if is_number(column) or not cuts.get(name)]
    return {
        partition: groups.value_counts().groupby(_label).sum()
        for partition, groups in partitions(pd.DataFrame(columns), usable, cuts).items()
    }


def _label(group: str) -> str:
    """The same for 7 and 7.0, since a code may be read as either."""
    return re.sub(r"\.0(?=$| & )", "", group)
