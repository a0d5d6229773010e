"""Statements on what the owner asked of a dataset beside its definition, and on its target."""

from collections.abc import Iterator
from itertools import groupby

from fairrelease.auditing.results import Audit, GateResult
from fairrelease.reports.wording import Statement, Tone, listed


def option_statements(audit: Audit) -> Iterator[Statement]:
    if audit.tolerance:
        text = (
            f"Its owner chose to leave a gap of up to {audit.tolerance:g}, for more accuracy. At "
            "other cutoffs than the gated ones, the gap may be several times that."
        )
        yield Statement("Tolerance", text, "caution")
    of_subsets = (result for result in audit.gates if result.is_of_subset)
    for aspect, results in groupby(of_subsets, key=lambda result: result.aspect):
        yield _subset(f"Models {aspect}", list(results))
    if directions := [result for result in audit.gates if result.gate == "monotone"]:
        yield _directions(directions)


def target_statement(audit: Audit) -> Statement | None:
    if audit.target_kind == "several classes":
        text = (
            "The target has several, so turn it into favourable or not before training. Nothing is "
            "promised of a model that predicts each class, not even in who gets a favourable one."
        )
        return Statement("Classes", text, "caution")
    if audit.target_kind != "amount":
        return None
    text = (
        "The target is one, so regressors were audited too, by whom they predict a favourable "
        "amount for and by whom they rank highest. Equal mean amounts are not promised."
    )
    tone: Tone = "plain"
    if found := next((own for own in audit.gates if "r_squared" in own.details), None):
        ours, real = found.details["r_squared"], found.details["r_squared_real_data"]
        text += f" The best has an R² of {ours:z.2f}, against {real:z.2f} for the real rows."
        if not found.gated:
            text += " Too few people were held out to gate that."
        tone = "bad" if found.blocks else "plain" if found.gated else "caution"
    return Statement("Amounts", text, tone)


def _subset(label: str, results: list[GateResult]) -> Statement:
    figures = [
        f"{own.name.removesuffix(f' {own.aspect}')} "
        + (f"{own.figure.value:z.3f} (threshold {own.threshold:g})" if own.figure else "unknown")
        for own in results[::-1]
    ]
    text = f"These were audited too: {listed(figures)}."
    if "auroc" in results[0].details:
        text += f" The best has an AUROC of {results[0].details['auroc']:.3f}."
    if any(own.blocks for own in results):
        return Statement(label, text, "bad")
    if all(own.is_sure for own in results):
        return Statement(label, text, "good")
    return Statement(label, f"{text} A true figure could be past its threshold.", "caution")


def _directions(results: list[GateResult]) -> Statement:
    if wrong := [*dict.fromkeys(own.columns[0] for own in results if own.problem)]:
        return Statement("Directions", f"A model moves the wrong way with {listed(wrong)}.", "bad")
    names = listed([*dict.fromkeys(own.columns[0] for own in results)])
    text = (
        f"On average over people, no model moves the wrong way with {names}, beyond its own luck. "
        "To hold that for every person, train with a monotone constraint."
    )
    return Statement("Directions", text, "good")
