"""A verdict says what gap is left, by which ratio, and for whom, wherever it is shown."""

import html
import json
import re
from pathlib import Path

import numpy as np
import pytest
from applicants import applicants, auditor_of

from fairrelease.auditing.findings import GapFinding
from fairrelease.auditing.results import Audit, EffectChange
from fairrelease.catalog.manifest import Manifest
from fairrelease.catalog.migrations import migrate_manifest
from fairrelease.cli.display import show_gates
from fairrelease.decaf.fairness.definitions import POOL
from fairrelease.decaf.metrics.estimate import Estimate
from fairrelease.reports.pages import render_card, render_notebook, render_report
from fairrelease.reports.statements import headline, reservations, statements
from fairrelease.reports.verdicts import verdict_of

FIXTURES = Path(__file__).parents[1] / "fixtures"
SMALL = [f"s{n}" for n in range(20)]


@pytest.fixture
def views(capsys):
    """The terminal, the report, the card, the notebook and the JSON, as plain text."""

    def views(manifest):
        show_gates(manifest)
        pages = render_report(manifest, [], is_release=False), render_notebook(manifest, "", {})
        texts = [capsys.readouterr().out, *map(html.unescape, pages), render_card(manifest, "x")]
        texts.append(json.dumps(verdict_of(manifest, "passed")))
        return [text.replace("parity gap", "DP gap") for text in texts]

    return views


def said(audit):
    return {each.label: each.text for each in statements(audit)}


@pytest.fixture(scope="module")
def tolerant():
    """Most are approved, men a little more. Some have no target, and some have two rows."""
    columns = {
        "title": lambda random, t: np.where(t.sex == "m", "Mr", "Ms"),
        "height": lambda random, t: (random.normal(size=len(t)) + 2 * (t.sex == "m")).round(2),
    }
    real = applicants(3_000, 0, lambda t: 2 * t.skill + 2 + 2 * (t.sex == "m"), **columns)
    real["approved"] = real.approved.mask(real.index % 10 == 0)
    real["who"] = np.where(real.index % 4 == 1, real.index - 1, real.index)
    table = applicants(3_000, 1, lambda t: 2 * t.skill + 2.7 + 0.25 * t.height, **columns)
    settings = {"tolerance": 0.15, "entity_key": "who", "columns": {"who": {"type": "id"}}}
    auditor = auditor_of(real, gates={"ftu": 0.05}, **settings)
    return auditor.audit("dp", table)


def test_a_tolerance_is_shown_as_the_gap_that_is_left(tolerant, views):
    gap = tolerant.audit.gate("dp")
    assert (tolerant.problems, headline(tolerant.audit).tone) == ([], "caution")
    for text in views(tolerant.manifest):
        assert f"DP gap of {gap.figure.value:.3f} left (real rows: {gap.real.value:.3f})" in text
        assert "same rate" not in text
        assert f"without the protected columns, it is {gap.blind_gap:.3f}" in text
    blind = [
        gap.by_learner[f"{name} without the protected columns"] for name in ("trees", "linear")
    ]
    assert gap.blind_gap == max(blind)


def test_where_most_are_favoured_the_adverse_outcome_has_its_ratio(tolerant, views):
    ratio = tolerant.audit.ratio
    assert (ratio.adverse.high, ratio.adverse.low) == ("m", "f")
    assert ratio.adverse_ratio < 0.8 < ratio.figure.value
    for text in views(tolerant.manifest):
        assert f"{ratio.adverse_ratio:.3f}, which is under four-fifths" in text


def test_it_says_who_was_judged_and_what_was_joined(tolerant, views):
    *texts, printed = views(tolerant.manifest)
    for text in texts:
        assert "The 300 real rows that have no target were judged too" in text
        assert "by row and by person" in text
        assert "sex and title" in text
    fields = json.loads(printed)["datasets"]["dp"]
    assert (fields["unlabelled_rows"], fields["is_by_person"]) == (300, True)
    assert fields["protected_columns"] == ["sex", "title"]


@pytest.mark.parametrize("screened", ["f", "fm"])
def test_the_gap_among_people_who_have_a_target_is_told_and_never_gated(screened, views):
    """Where only women are screened by skill, those who get through are favoured more."""
    real, table = applicants(6_000, 0), applicants(6_000, 1)
    for rows in real, table:
        rows["approved"] = rows.approved.mask(rows.sex.isin([*screened]) & (rows.skill < -0.3))
    result = auditor_of(real, gates={"dp": 0.1, "ftu": 0.1}).audit("dp", table.dropna())
    gap, is_hidden = result.audit.gap("dp"), screened == "f"
    assert result.problems == []
    assert gap.labelled.value > 0.25 if is_hidden else gap.labelled.value < 0.1
    assert ("not among people who have a target" in str(headline(result.audit))) == is_hidden
    assert any("who get far enough" in text for text in reservations(result.audit)) == is_hidden
    terminal, *pages = views(result.manifest)
    assert ("The DP gap is" in terminal) == is_hidden
    for text in pages:
        assert f"The DP gap is {gap.labelled.value:.3f}" in text


def test_unawareness_without_the_protected_columns_is_not_told_as_a_test():
    columns = {"age": lambda random, table: random.integers(20, 60, len(table))}
    auditor = auditor_of(applicants(1_500, 0, **columns), publish_protected=False)
    audit = auditor.audit("ftu", applicants(1_500, 1, **columns).drop(columns="sex")).audit
    assert (audit.left_out, audit.gap("dp").labelled) == (None, None)
    text = said(audit)["Unawareness rests on"]
    assert text.startswith("Leaving the protected columns out")
    assert "proxies" in text


@pytest.mark.parametrize(("threshold", "tone"), [(0.05, "good"), (0.03, "good"), (0.06, "caution")])
def test_only_a_gate_that_is_no_wider_than_usual_promises_the_same_rate(threshold, tone):
    figure = Estimate(0.01, 0, 0.02)
    gap = GapFinding(gate="dp", measure="", figure=figure, threshold=threshold)
    audit = Audit(definition="dp", gates=[gap])
    assert headline(audit).tone == tone
    assert ("same rate" in said(audit)["Promise"]) == (tone == "good")


def test_cf_labels_both_of_its_ratios():
    columns = {"degree": lambda random, t: random.random(len(t)) < 0.2 + 0.6 * (t.sex == "m")}
    real, table = (
        applicants(2_000, seed, lambda t: 3 * t.degree + t.skill - 2.5, **columns)
        for seed in (0, 1)
    )
    audit = auditor_of(real, explanatory=["degree"]).audit("cf", table).audit
    assert audit.overall_ratio.figure.value < 0.4 < 0.6 < audit.ratio.figure.value
    sentences = said(audit)
    assert sentences["Impact ratio among like people"].startswith(audit.ratio.shown_figure)
    assert sentences["Overall impact ratio"].startswith(audit.overall_ratio.shown_figure)
    assert not {"Impact ratio", "Ratio of the adverse outcome"} & sentences.keys()


def test_every_undecided_group_is_named_and_marked_beside_its_pool(views):
    def nation(random, table):
        is_small = random.random(len(table)) < 0.3
        return np.where(is_small, random.choice(SMALL, len(table)), table.sex)

    real, table = (
        applicants(n_rows, seed, lambda t: 12 * t.skill, nation=nation).drop(columns="sex")
        for n_rows, seed in [(2_500, 0), (5_000, 1)]
    )
    real.loc[real.nation.isin(SMALL), "skill"] -= 0.1
    auditor = auditor_of(real, protected=["nation"], gates={"ftu": 0.1, "dp": 0.1})
    result = auditor.audit("dp", table)
    undecided = {name for _, name in result.audit.undecided}
    assert undecided == set(SMALL)
    for text in views(result.manifest):
        assert all(repr(name) in text for name in undecided)
        assert re.search(r"as one pool \(\d\d\.\d%, DP gap 0\.\d\d\), they pass", text)
    marked = re.findall(r'<tr class="undecided">.*?<b>(.*?)</b>', result.to_html())
    assert set(marked) == undecided

    gap = result.audit.gate("dp")
    rates = {group.group: group.rate.value for group in gap.groups}
    assert POOL in (gap.pair.high, gap.pair.low)
    assert rates[gap.pair.high] - rates[gap.pair.low] == pytest.approx(gap.figure.value)


@pytest.mark.parametrize(("value", "is_advised"), [(None, True), ("north", False)])
def test_a_direction_is_advised_only_for_a_number(value, is_advised):
    effect = EffectChange(column="region", value=value, before=1, after=-1, is_reversed=True)
    text = said(Audit(definition="dp", effects=[effect]))["Reversed effects"]
    assert ("monotone" in text) == is_advised


def test_earlier_versions_manifests_are_still_shown(capsys):
    manifests = [Manifest.from_json(p.read_bytes(), "it") for p in FIXTURES.rglob("manifest.json")]
    for manifest in manifests:
        show_gates(manifest)
        printed = json.dumps(verdict_of(manifest, "passed"))
        for text in capsys.readouterr().out, render_notebook(manifest, "", {}), printed:
            assert all(headline(each.audit).word in text for each in manifest.datasets.values())
            assert "Who was judged" not in text


def test_an_earlier_cf_ratio_is_known_to_be_among_like_people():
    fields = json.loads((FIXTURES / "blurred/manifest.json").read_text())
    audit = next(iter(fields["datasets"].values()))["audit"]
    audit["definition"] = "cf"
    migrate_manifest(fields)
    assert "Impact ratio among like people" in said(Audit.model_validate(audit))


def test_a_debiased_dataset_is_not_for_estimating_and_a_private_one_is_not_compared():
    assert "Not for estimating" in said(Audit(definition="dp"))
    assert "Not for estimating" not in said(Audit(definition="none"))
    assert "not given" in said(Audit(definition="none", is_noisy=True))["Analysis"]
