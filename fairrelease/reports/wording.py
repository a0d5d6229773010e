"""What a release promises, what it does not, and what to try when it is blocked."""

import io
import json
import math
import re
from collections.abc import Iterator

from ruamel.yaml import YAML

from fairrelease.auditing.findings import Statement, sentence
from fairrelease.catalog.manifest import Advice, Manifest, SourceRecord
from fairrelease.decaf.histories.features import earlier
from fairrelease.decaf.schema.columns import feature

_MOST_NAMED = 5
_STRENGTHS = {1: "strong", 3: "moderate", 10: "weak", math.inf: "very weak"}  # up to each epsilon

DEFINITION_NAMES = {
    "ftu": "Unawareness",
    "dp": "Demographic parity",
    "cf": "Conditional fairness",
    "opportunity": "Equal opportunity",
    "odds": "Equalized odds",
    "none": "Not debiased",
}
ABBREVIATIONS = {"FTU": "unawareness", "DP": "parity", "CF": "conditional"}
_ABBREVIATED = re.compile(rf"\b({'|'.join(ABBREVIATIONS)})(?= gap\b| holds only)")

_NO_GUARANTEE = (
    "The privacy figures are evidence against copying, not a mathematical guarantee such as "
    "differential privacy."
)
_UNDER_NOISE = (
    "Noise hides rare values, small groups, the ends of ranges and exact relations, so the rows "
    "lack them. Utility is measured against undebiased synthetic rows, not against the real ones."
)
BLURRED = (
    "Figures about real people are blurred by a few people each, and small groups have none, so "
    "that subtracting them points at nobody. The verdicts rest on the exact figures, which only "
    "the owner has."
)
FEATURES = (
    "Unless they are called models without histories, the models also had features of a person's "
    f"other rows, named like {feature('orders.price', 'mean')} for a child table's column, or "
    f"{earlier('pay')} for the row before."
)
_LIMITS = [
    "A pass holds for this target, these columns, these kinds of model and this population.",
    "Debiasing balances columns against each other, so a model trained on only some of them can "
    "have a gap again, unless they are a set that was audited.",
    "Each dataset is held to its own definition only: an ftu dataset still has a gap "
    "between groups.",
    "Nothing is promised for a group that is undecided, or too small to be listed.",
    "Values that many people share are published as they are, and so is what is true of a group.",
    _NO_GUARANTEE,
    "No gate is a legal test.",
]


def title(definition: str) -> str:
    """Name a dataset in words, and then as its folder is named."""
    return f"{DEFINITION_NAMES[definition]} ({definition})"


def spelt_out(text: str) -> str:
    """Turn "DP gap" into "parity gap", and so on. A reader would take DP for differential privacy.

    The terminal and the JSON keep the short names, and so do the sentences that manifests store.
    """
    text = text.replace("mlp learner", "neural network")
    return _ABBREVIATED.sub(lambda found: ABBREVIATIONS[found[1]], text)


def limits(manifest: Manifest) -> list[str]:
    """Return what a release does not promise."""
    first, *others = (
        _UNDER_NOISE if manifest.privacy and limit == _NO_GUARANTEE else limit for limit in _LIMITS
    )
    return [first, *filter(None, [_histories(manifest.source)]), *others]


def _histories(source: SourceRecord) -> str:
    """Say which uses of a person's other rows a pass covers."""
    children = "the counts, means, shares, extremes and latest values of its child tables"
    before = "each person's row before, with or without its outcome"
    uses = [children] * bool(source.tables) + [before] * source.is_panel
    return (
        f"A pass covers models of the main table alone, or with {', and with '.join(uses)}. "
        "Nothing is promised for other features of a history, such as trends or sequences."
    ) * bool(uses)


def withheld(columns: list[str]) -> str:
    """Say which protected columns a release leaves out. If there are none, say nothing."""
    if not columns:
        return ""
    return (
        f"Left out of the rows, as protected: {listed(columns, len(columns))}. Gaps were still "
        "measured between the real people's groups, and other columns may hint at those."
    )


def listed(names: list[str], most: int = _MOST_NAMED) -> str:
    """Join names as in "a, b and c", counting any that are too many to name."""
    if len(names) > most + 1:
        names = [*names[:most], f"{len(names) - most} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def next_steps(manifest: Manifest) -> list[str]:
    """Return what to try when a release is blocked, each step once."""
    return list(dict.fromkeys(_steps(manifest)))


def advised_yaml(manifest: Manifest) -> str:
    """Return the advised config as YAML, or nothing if there is none."""
    if not manifest.advised_config:
        return ""
    yaml, text = YAML(), io.StringIO()
    yaml.dump(manifest.advised_config, text)
    return text.getvalue().rstrip()


def _tried(advice: Advice) -> str:
    if advice.config is None:
        changes = json.dumps(advice.last_tried, ensure_ascii=False)
        last = f"The last trial, with {changes}," if advice.last_tried else "Yours, unchanged,"
        return (
            "No config is advised: none that was tried passes with gates that still mean "
            f"something. {last} gave {advice.outcome}. A definition that asks for less, or more "
            "source rows, may still do."
        )
    text = (
        "Merge the advised config into yours. It passed on the training rows, where the figures, "
        f"with an allowance for chance, were {advice.outcome}."
    )
    if advice.config.keys() & {"gates", "tolerance"}:
        text += " First agree on any new threshold with the dataset's users."
    if "columns" in advice.config:
        text += (
            " Its `map` pools tiny groups, so use it only if it is fair to treat them as one; "
            "after an earlier release, that may take --allow-changes once."
        )
    return text


def _steps(manifest: Manifest) -> Iterator[str]:
    if manifest.advice:
        yield _tried(manifest.advice)
    for check in manifest.all_checks:
        if check.blocks:
            yield (
                sentence(check.remedy)
                if check.remedy
                else "Mend the source, or the expectation if it is out of date. `fairrelease "
                "check` tries the source's expectations in seconds."
            )
    if manifest.refusal:
        yield "Do what the reason above says, then run again. Finished stages are reused."
    for dataset in manifest.datasets.values():
        if dataset.audit.problems and dataset.debiasing.reached and not manifest.advised_config:
            yield from filter(None, [" ".join(dataset.debiasing.reached.failures)])
        for gate in dataset.audit.findings:
            yield from gate.remedies
    if manifest.release_id and any(
        dataset.audit.problems for dataset in manifest.datasets.values()
    ):
        yield "Trying other seeds until one passes proves nothing, and attempts are counted."


def guarantee(manifest: Manifest) -> str:
    """Say in one line what a private release promises. Of any other, say nothing."""
    if not (privacy := manifest.privacy):
        return ""
    budget = manifest.config["privacy"]["budget"]
    limit = f"of a budget of {budget:g}" if budget else "and has no budget to stop it"
    return (
        f"Differential privacy with epsilon {privacy.epsilon:g} and delta {privacy.delta:g}. In "
        f"all, this dataset has spent an epsilon of {privacy.spent:.4g} {limit}. (DP and dp "
        "stand for demographic parity.)"
    )


def strength(manifest: Manifest) -> Statement | None:
    """Say how strong a private release's epsilon is, and how much of the budget it left."""
    if not (privacy := manifest.privacy):
        return None
    alone, together = _strength(privacy.epsilon), _strength(privacy.spent)
    text = (
        f"{alone.capitalize()} (epsilon {privacy.epsilon:g}): one person's being in the source "
        f"makes no result over {_odds(privacy.epsilon)} times as likely."
    )
    if together != alone:
        text += f" All runs together are {together} (epsilon {privacy.spent:.4g})."
    if budget := manifest.config["privacy"].get("budget"):
        text += f" Of a budget of {budget:g}, {max(budget - privacy.spent, 0):.4g} is left."
    else:
        text += " No budget limits what further releases give away."
    return Statement("Differential privacy", text, "caution" if "weak" in together else "plain")


def _strength(epsilon: float) -> str:
    return next(word for most, word in _STRENGTHS.items() if round(epsilon, 6) <= most)


def _odds(epsilon: float) -> str:
    if epsilon >= 20:
        return "an immense number of"
    return f"{math.exp(epsilon):.3g}" if epsilon < 6 else f"{math.exp(epsilon):,.0f}"


def guarantee_statements(manifest: Manifest) -> Iterator[Statement]:
    """Say what differential privacy promises of a release, and what it does not cover."""
    if not (privacy := manifest.privacy):
        return
    key = manifest.config["entity_key"]
    who = "Each row of the source is taken to be one person."
    if key:
        who = (
            f"A person is all the rows that share a {' and '.join(key)}, and no more than "
            f"{privacy.rows_per_person} of them were used, so the release stands for such rows."
        )
    odds = _odds(privacy.epsilon)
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
