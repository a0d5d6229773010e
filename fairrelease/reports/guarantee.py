"""What differential privacy promises of a release, and what it does not cover."""

import math
from collections.abc import Iterator

from fairrelease.catalog.manifest import Manifest
from fairrelease.reports.wording import Statement


def guarantee(manifest: Manifest) -> str:
    """In one line, or nothing."""
    if not (privacy := manifest.privacy):
        return ""
    budget = manifest.config["privacy"]["budget"]
    limit = f"of a budget of {budget:g}" if budget else "and has no budget to stop it"
    return (
        f"Differential privacy with epsilon {privacy.epsilon:g} and delta {privacy.delta:g}. In "
        f"all, this dataset has spent an epsilon of {privacy.spent:.4g} {limit}."
    )


def guarantee_statements(manifest: Manifest) -> Iterator[Statement]:
    if not (privacy := manifest.privacy):
        return
    key = manifest.config["entity_key"]
    who = "Each row of the source is taken to be one person."
    if key:
        who = (
            f"A person is all the rows that share a {' and '.join(key)}, and no more than "
            f"{privacy.rows_per_person} of them were used, so the release stands for such rows."
        )
    odds = f"{math.exp(privacy.epsilon):.3g}" if privacy.epsilon < 20 else "an immense number of"
    yield Statement(
        "Guarantee",
        f"Epsilon {privacy.epsilon:g}, delta {privacy.delta:g}. Had any one person been left out "
        f"of the source or added to it, no result would be more than {odds} times as likely, but "
        f"for a chance of delta. {who}",
    )
    yield Statement(
        "Covered",
        "The rows, the verdict, and every figure in the manifest, the report, the card and the "
        "Croissant file. All come from noisy counts, so even the number of rows is approximate.",
    )
    yield Statement(
        "Public",
        "The columns' names, their types (down to whether numbers are whole), how their cells are "
        "spelt (such as day before month), and the config, with any values and ranges in it. The "
        "seed does not govern the noise.",
    )
    uncovered = (
        "That a run was made and when; whether the source had changed since an earlier run; and "
        "that it could be read and passed the checks that come before any noise, the owner's own "
        "expectations among them."
    )
    if privacy.follows_uncovered:
        uncovered += " Nor are this dataset's earlier releases that were made without epsilon."
    yield Statement("Not covered", uncovered, "caution" if privacy.follows_uncovered else "plain")
    yield Statement(
        "In all",
        f"This dataset's runs so far, blocked ones too, add up to epsilon {privacy.spent:.4g} and "
        f"delta {privacy.spent_delta:.3g}. That is what holds against someone who has several "
        "releases, and for comparisons with earlier ones.",
    )
    if manifest.notes:
        yield Statement("Notes", " ".join(f"{note}." for note in manifest.notes), "caution")
