"""Attacks on the figures of two nights. Each works on exact figures, and not on published ones."""

import json
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import fairrelease
from fairrelease.auditing.findings import GroupPair, GroupRate
from fairrelease.auditing.results import Agreement, Check
from fairrelease.catalog.releases import Releases
from fairrelease.config import config_from
from fairrelease.decaf.metrics.estimate import Estimate
from fairrelease.ingest.split import is_held_out
from fairrelease.pipeline import cleanup, disclosure
from fairrelease.pipeline.run import Run
from fairrelease.records import Record
from fairrelease.reports.pages import render_summary
from fairrelease.reports.wording import BLURRED

pytestmark = pytest.mark.slow

CONFIG = {
    "name": "clinic",
    "protected": ["sex", "race"],
    "target": "approved",
    "favourable": "yes",
    "definitions": ["opportunity"],
    "objective": "likelihood",
    "gates": {"ftu": 0.3, "opportunity": 0.3, "utility": 0.1},
}
FAVOURED = "sex & race (with the favourable outcome)"


def patients():
    """C is 40 men, and one woman who was refused."""
    random, n = np.random.default_rng(0), 1_200
    choices = {"sex": "fm", "race": "AB", "diagnosis": "pqrstu"}
    table = pd.DataFrame({name: random.choice(list(of), n) for name, of in choices.items()})
    table["score"] = random.integers(0, 8, n)
    table["approved"] = np.where(table.score + random.normal(0, 2, n) > 3, "yes", "no")
    table.loc[:40, ["sex", "race"]] = "m", "C"
    table.loc[40, ["sex", "approved"]] = "f", "no"
    return table


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    """The second night has one more person: a woman of C, who was approved and is trained on."""
    folder, table, calls = tmp_path_factory.mktemp("nights"), patients(), []
    config = CONFIG | {"destination": folder / "releases", "workspace": folder / "workspace"}
    woman = {"sex": "f", "race": "C", "diagnosis": "q", "score": range(8), "approved": "yes"}
    women = pd.DataFrame(woman)
    woman = women[~is_held_out(women, config_from(config, table))][:1]
    blurred, results = disclosure.blurred, []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(disclosure, "blurred", lambda *given: calls.append(given) or blurred(*given))
        patch.setattr(cleanup, "sweep", lambda *_, **__: [])  # so the rows can be blurred again
        for name, rows in {"one": table, "two": pd.concat([table, woman])}.items():
            rows.to_csv(folder / "source.csv", index=False)
            results.append(fairrelease.release(config, folder / "source.csv", release_id=name))
    assert [result.status for result in results] == ["published"] * 2, results
    exact = [given[1] for given in calls]
    return SimpleNamespace(folder=folder, results=results, calls=calls, exact=exact, woman=woman)


def published(given, secret=0, night=0, **changes):
    """As a workspace with another secret would, or a night on which other rows had changed."""
    run, exact, prepared = given
    snapshot = prepared.snapshot.replace(rows_read=prepared.snapshot.rows_read + night)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(disclosure, "_secret", lambda *_: bytes([secret]))
        return disclosure.blurred(
            run, exact.replace(**changes), prepared.replace(snapshot=snapshot)
        )


@pytest.fixture(scope="module")
def workspaces(nights):
    return [[published(given, secret) for given in nights.calls] for secret in range(20)]


def audit_of(manifest):
    return manifest.datasets["opportunity"].audit


def groups_of(manifest, gate="dp"):
    return {group.group: group for group in audit_of(manifest).gate(gate).groups}


def counts(manifest, column):
    histogram = manifest.split.histograms[column]
    return pd.Series(histogram.shares, histogram.labels) * manifest.split.training_rows


def approved(group):
    return group.rows * group.source_rate


def test_subtracting_two_nights_gives_nobodys_row(nights, workspaces):
    def guess(one, two, column):
        return (counts(two, column) - counts(one, column)).idxmax()

    columns = ["sex", "race", "diagnosis", "approved"]
    truth = nights.woman[columns].iloc[0].tolist()
    assert [guess(*nights.exact, column) for column in columns] == truth
    guesses = np.array([[guess(*pair, column) for column in columns] for pair in workspaces])
    assert (guesses == truth).all(axis=1).mean() < 0.2
    assert (guesses[:, 2] == "q").mean() < 0.45


def test_the_releases_themselves_differ_in_most_cells(nights):
    one, two = (Releases(nights.results[0].dataset).manifest(name) for name in ["one", "two"])
    columns = ["sex", "race", "diagnosis", "score", "approved"]
    moved = pd.concat([counts(two, name) - counts(one, name) for name in columns]).dropna()
    assert (moved.abs() > 0.5).sum() > 2 * len(columns)
    assert moved.min() < -1


def test_the_same_rows_get_the_same_noise_in_a_new_workspace_or_order(nights):
    run, _, prepared = nights.calls[0]
    run.workspace.store.delete(disclosure.SECRET)
    assert disclosure.blurred(*nights.calls[0]).datasets == nights.results[0].manifest.datasets
    rows = prepared.split.real_train.get(run.workspace)
    same, fewer = (rows.with_table(own) for own in (rows.table[::-1], rows.table[1:]))
    assert (
        disclosure._unordered(rows) == disclosure._unordered(same) != disclosure._unordered(fewer)
    )


def test_subtracting_two_groups_gives_nobodys_outcome(nights, workspaces):
    def women_approved(manifest):
        groups = groups_of(manifest)
        return approved(groups["C"]) - approved(groups["m & C"])

    assert [round(women_approved(exact), 6) for exact in nights.exact] == [0, 1]
    for night in range(2):
        assert np.std([women_approved(pair[night]) for pair in workspaces]) > 2.5


def test_an_interval_gives_back_only_the_blurred_size(nights, workspaces):
    def sizes(manifest):
        noise = 12**0.5 * manifest.is_blurred  # its standard deviation in people
        rate = (group := groups_of(manifest)["C"]).rate
        width = rate.high - rate.low
        tried = {n: type(rate).share(rate.value, n).widened(noise / n) for n in range(10, 80)}
        return min(tried, key=lambda n: abs(tried[n].high - tried[n].low - width)), group.rows

    assert sizes(nights.exact[0]) == (41, 41)
    found = [sizes(pair[0]) for pair in workspaces]
    assert all(n == rows for n, rows in found)
    assert np.std([n for n, _ in found]) > 2


def with_gap(nights, secret, change):
    """The published DP gap, had the exact one been changed so."""
    dataset = nights.exact[0].datasets["opportunity"]
    audit = dataset.audit.replace(
        gates=[dataset.audit.gate("ftu"), change(dataset.audit.gate("dp"))]
    )
    changed = {"opportunity": dataset.replace(audit=audit)}
    return audit_of(published(nights.calls[0], secret, datasets=changed)).gate("dp")


def test_a_blurred_interval_holds_the_exact_rate_near_one_too(nights):
    def nearly_all_favoured(gap):
        rates = (g.rate and Estimate.share(0.98, g.rows) for g in gap.groups)
        return gap.replace(groups=[g.replace(rate=next(rates)) for g in gap.groups])

    gaps = [with_gap(nights, secret, nearly_all_favoured) for secret in range(8)]
    for gap in gaps:
        (small,) = (group for group in gap.groups if group.group == "C")
        assert small.rate.value - small.rate.low > 1.96 * 12**0.5 / small.rows


def test_a_subset_s_auroc_is_blurred_by_the_held_out_rows_and_not_by_a_small_group(nights):
    def of_a_subset(gap):
        return gap.replace(auroc=0.7, groups=[g.replace(judged=bool(g.rows)) for g in gap.groups])

    found = np.array([with_gap(nights, secret, of_a_subset).auroc for secret in range(8)])
    assert 0 < np.sqrt(np.mean((found - 0.7) ** 2)) < 0.035


def test_the_ratio_of_the_adverse_outcome_follows_from_blurred_rates(nights):
    rates = {name: g.rate.value for name, g in groups_of(nights.exact[0]).items() if g.rate}
    high, low = sorted("fm", key=rates.get, reverse=True)
    pair = GroupPair(
        partition="sex", high=high, low=low, high_rate=rates[high], low_rate=rates[low]
    )
    gaps = [with_gap(nights, secret, lambda gap: gap.replace(adverse=pair)) for secret in range(3)]
    for gap in gaps:
        blurred = {g.group: g.rate.value for g in gap.groups if g.rate}
        assert gap.adverse.high_rate == blurred[high] != rates[high]
        assert gap.adverse_ratio == pytest.approx(min((1 - blurred[high]) / (1 - blurred[low]), 1))


def test_one_row_without_a_target_or_one_person_s_second_row_is_not_told(nights):
    dataset = nights.exact[0].datasets["opportunity"]
    audit = dataset.audit.replace(unlabelled_rows=1, is_by_person=True)
    datasets = {"opportunity": dataset.replace(audit=audit)}
    shown = audit_of(published(nights.calls[0], datasets=datasets))
    assert (shown.unlabelled_rows, shown.is_by_person) == (0, False)


def with_audit(nights, secret=0, **changes):
    """The published audit, had the exact one been changed so."""
    dataset = nights.exact[0].datasets["opportunity"]
    datasets = {"opportunity": dataset.replace(audit=dataset.audit.replace(**changes))}
    return audit_of(published(nights.calls[0], secret, datasets=datasets))


def test_whether_an_analysis_agrees_is_blurred(nights):
    exact = Agreement(columns_pmse=1.5, pairs_pmse=2, overlap=0.6, inside=0.5, furthest="score")
    shown = [with_audit(nights, secret, agreement=exact).agreement for secret in range(5)]
    figures = pd.DataFrame(map(dict, shown)).drop(columns="furthest")
    assert figures.pop("margin").tolist() == pytest.approx([1.96 * (12 / 1_200) ** 0.5] * 5, 0.01)
    assert figures.std().between(0.02, 0.3).all()


def test_the_gap_among_people_who_have_a_target_is_blurred_and_tells_of_no_few(nights):
    dataset, exact = nights.exact[0].datasets["opportunity"], Estimate(0.3, 0.22, 0.38)
    gap = dataset.audit.gap("dp").replace(labelled=exact, labelled_rows=200)

    def shown(unlabelled_rows, secret=0):
        gates = [dataset.audit.gate("ftu"), gap]
        audit = dataset.audit.replace(gates=gates, unlabelled_rows=unlabelled_rows)
        datasets = {"opportunity": dataset.replace(audit=audit)}
        return audit_of(published(nights.calls[0], secret, datasets=datasets)).gap("dp")

    gaps = [shown(500, secret) for secret in range(6)]
    assert 0.005 < np.std([each.labelled.value for each in gaps]) < 0.05
    assert all(each.is_past_among_labelled and each.labelled_rows is None for each in gaps)
    assert shown(1).labelled is None


def test_the_list_of_favoured_groups_tells_no_outcome(nights, workspaces):
    def listed(manifest):
        groups = audit_of(manifest).gate("opportunity").groups
        return [g for g in groups if (g.partition, g.group) == (FAVOURED, "f & C")]

    assert [len(listed(exact)) for exact in nights.exact] == [0, 1]
    unknown = GroupRate(partition=FAVOURED, group="f & C", judged=False, status="undecided")
    for manifest in [manifest for pair in workspaces for manifest in pair]:
        assert listed(manifest) == [unknown] * ("f & C" in groups_of(manifest))
    exact = nights.exact[1]
    swapped = published(nights.calls[0], datasets=exact.datasets)
    assert listed(swapped) == listed(published(nights.calls[0]))


def test_averaging_nights_gives_no_exact_count(nights):
    def figures(manifest):
        return [*counts(manifest, "diagnosis").sort_index()[2:], *map(approved, shown(manifest))]

    def shown(manifest):
        return [group for group in groups_of(manifest).values() if group.rows]

    many = [figures(published(nights.calls[0], night=night)) for night in range(30)]
    assert np.std(many, axis=0).min() > 1
    assert (np.mean(many, axis=0) - figures(nights.exact[0])).std() > 1


def test_figures_stay_near_and_on_the_side_of_their_verdicts(nights, workspaces):
    exact = nights.exact[1]
    for _, manifest in workspaces:
        assert abs(counts(manifest, "diagnosis") - counts(exact, "diagnosis")).max() < 14
        assert abs(groups_of(manifest)["f"].people - groups_of(exact)["f"].people) < 14
        for gate, true in zip(audit_of(manifest).findings, audit_of(exact).findings, strict=True):
            assert (gate.verdict, gate.shown_verdict) == (true.verdict, true.shown_verdict)
            if gate.is_withheld:
                assert gate.gate in ("fidelity", "privacy")
            else:
                assert gate.is_sure == true.is_sure
                assert gate.figure.low <= gate.figure.value <= gate.figure.high


@pytest.mark.parametrize("margin", [1e-9, -1e-9])
def test_a_figure_at_its_threshold_stays_on_its_side(nights, margin):
    dataset = nights.exact[0].datasets["opportunity"]
    gate = dataset.audit.gate("dp").replace(gated=True)
    problem = "exactly 0.123456 of 'f & C'" if margin < 0 else None
    gate = gate.replace(threshold=gate.figure.value + margin, problem=problem)
    audit = dataset.audit.replace(gates=[dataset.audit.gate("ftu"), gate])
    for secret in range(6):
        manifest = published(
            nights.calls[0], secret, datasets={"opportunity": dataset.replace(audit=audit)}
        )
        shown = audit_of(manifest).gate("dp")
        assert shown.is_past(shown.figure.value) == (margin < 0) == bool(manifest.problems)
        assert shown.pair.high_rate - shown.pair.low_rate == pytest.approx(
            shown.figure.value, abs=2e-4
        )
        assert "0.123456" not in render_summary(manifest, "Blocked", None, "")


def numbers(value, path=()):
    """Every number, by the names of the fields that lead to it."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from numbers(item, (*path, key))
    elif isinstance(value, list):
        for at, item in enumerate(value):
            yield from numbers(item, (*path, at))
    elif isinstance(value, int | float) and not isinstance(value, bool):
        yield path, value


def test_every_number_is_blurred_or_known_to_be_of_no_real_person(nights, workspaces):
    of_the_run = {"format_version", "sequence", "config", "seeds", "seed", "earlier_attempts"}
    of_the_dataset = {"files", "edges", "made", "after", "audited_rows", "favourable_share"}
    of_the_dataset |= {"kept"}  # the rows that two releases share
    settled = {"threshold", "steps", "stability"}
    all_rows = {("source", "rows"), ("audit", "judged_rows"), ("opportunity", "shares")}
    held = 0.3, 0.301  # on their side of a threshold
    seen = defaultdict(list)
    for _, manifest in workspaces:
        for path, value in numbers(manifest.model_dump(mode="json")):
            seen[path].append(value)
    fixed = [
        path
        for path, values in seen.items()
        if len(values) > 5 and len({*values}) == 1 and values[0] not in (0, 1, *held)
        if not {*path} & (of_the_run | of_the_dataset | settled)
        if not {*pairwise(path)} & all_rows
    ]
    assert len(seen) > 500
    assert fixed == []


def records(value):
    if isinstance(value, Record):
        yield value
    if isinstance(value, Record | dict | list):
        for item in value if isinstance(value, list) else dict(value).values():
            yield from records(item)


def test_no_field_is_withheld_for_having_been_forgotten(workspaces):
    kinds = defaultdict(set)
    for record in records(workspaces[0][1]):
        kinds[type(record)] |= record.model_fields_set
    forgotten = {kind: kind.model_fields.keys() - named for kind, named in kinds.items()}
    assert {kind.__name__: names for kind, names in forgotten.items() if names} == {}


def test_notes_and_checks_tell_of_no_one_person(nights):
    rule = "source rows break the rule 'score < 9', and were left out"
    notes = [f"1 {rule}", "Under 10 rows have 1 of the values of 'race'", "A new note of 77 people"]
    notes.append("Column 'week 2' is new")
    check = Check(suite="mine", expectation="x", passed=False, blocking=False, unexpected_rows=1)
    manifest = published(
        nights.calls[0],
        notes=[*notes, f"2,000 {rule}"],
        checks=[check],
        overrides=["more, not 700"],
    )
    assert manifest.notes[0] == "Column 'week 2' is new"
    about, n_rows, rest = manifest.notes[1].split(" ", 2)
    assert (about, rest, len(manifest.notes)) == ("About", rule, 2)
    assert 0 < abs(int(n_rows.replace(",", "")) - 2_000) < 14
    assert (manifest.checks[0].unexpected_rows, manifest.overrides) == (None, ["more"])


def test_the_number_of_rows_is_blurred_unless_the_datasets_have_as_many(nights):
    run, *others = nights.calls[0]
    assert published(nights.calls[0]).source.rows == 1_200
    other = Run(run.config.model_copy(update={"rows": 1_000}))
    found = [published([other, *others], secret) for secret in range(4)]
    assert len({manifest.source.rows for manifest in found}) > 1
    for manifest in found:
        both = manifest.split.training_rows + manifest.split.held_out_rows
        assert both == manifest.source.rows == audit_of(manifest).judged_rows


def test_the_destination_has_the_blurred_figures_and_the_workspace_the_exact(nights):
    result, exact = nights.results[1], nights.exact[1]
    manifest = Releases(result.dataset).verify()
    assert manifest == result.manifest
    assert manifest.datasets == disclosure.blurred(*nights.calls[1]).datasets
    owners = Path(result.exact_report)
    kept = json.loads(owners.with_name("manifest.json").read_text())
    assert kept["datasets"] == exact.model_dump(mode="json")["datasets"]
    assert "do not share this page" in owners.read_text()
    assert Path(result.report).read_text().count(BLURRED.partition("'")[0]) == 1

    (secret,) = nights.folder.rglob(disclosure.SECRET)
    files = (path for path in (nights.folder / "releases").rglob("*") if path.is_file())
    everything = b"".join(path.read_bytes() for path in files)
    assert secret.read_bytes() not in everything
    assert "…".encode() not in Path(result.report).read_bytes()
