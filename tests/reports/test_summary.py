"""What someone sees who reads only the top of a report, and of the frontier's page."""

import html
import re
from pathlib import Path

import numpy as np
import pytest
from applicants import applicants, auditor_of

from fairrelease.auditing.findings import ChurnFinding
from fairrelease.catalog.manifest import Continuity, Manifest
from fairrelease.config import load_config
from fairrelease.decaf.metrics.estimate import Estimate
from fairrelease.reports.frontier import Frontier, Point, RealRows, render_frontier
from fairrelease.reports.pages import render_card, render_report
from fairrelease.reports.statements import statements
from fairrelease.reports.wording import spelt_out, strength

FIXTURES = Path(__file__).parents[1] / "fixtures"
BLURRED, PRIVATE = (
    Manifest.from_json((FIXTURES / name / "manifest.json").read_bytes(), "it")
    for name in ["blurred", "v3/private"]
)


def text_of(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", page.partition("</head>")[2])).split())


@pytest.fixture(scope="module")
def audited():
    """Of four regions, the last by name has the least skill, which `ftu` allows and `dp` not."""

    def region(random, table):
        return random.choice([*"abcf"], len(table))

    def made(seed):
        table = applicants(2_000, seed, lambda t: 3 * t.skill, region=region)
        table["skill"] -= np.where(table.region == "f", 1.2, 0)
        table["approved"] = table.approved.mask(table.skill < 0, table.approved.min())
        return table.drop(columns="sex")

    gates = {"ftu": 0.15, "dp": 0.2, "ratio": 0.6}
    auditor, table = auditor_of(made(0), protected=["region"], gates=gates), made(1)
    return {name: auditor.audit(name, table).manifest for name in ["ftu", "dp"]}


def test_the_worst_figure_comes_before_any_dataset_s_verdict(audited):
    manifest = audited["ftu"]
    ratio = manifest.datasets["ftu"].audit.ratio.figure.value
    assert (manifest.problems, ratio < 0.5) == ([], True)
    top = text_of(render_report(manifest, [], is_release=False)).partition("Models trained on")[0]
    assert f"ratio of {ratio:.3f}, under four-fifths" in top


def test_a_block_draws_its_chart_once_with_the_failing_groups_first(audited):
    audit, page = (
        audited["dp"].datasets["dp"].audit,
        render_report(audited["dp"], [], is_release=False),
    )
    assert [gate.gate for gate in audit.findings if gate.blocks] == ["dp", "ratio"]
    drawn = re.findall(r"<span>region:</span> <b>(.)</b>", page)
    assert sorted(drawn) == [*"abcf"]
    assert "f" in drawn[:2]


def test_where_only_the_ratio_blocks_the_chart_is_of_the_ratio(audited):
    dataset = audited["dp"].datasets["dp"]
    audit = dataset.audit.replace(
        gates=[gate.replace(problem=None) for gate in dataset.audit.gates]
    )
    manifest = audited["dp"].replace(datasets={"dp": dataset.replace(audit=audit)})
    page = render_report(manifest, [], is_release=False)
    assert re.findall("Where the (.*?) is", page) == ["impact ratio"]
    assert page.count("<span>region:</span> <b>f</b>") == 1


@pytest.mark.parametrize("manifest", [BLURRED, PRIVATE])
def test_every_statement_is_kept_and_no_abbreviation_comes_before_its_meaning(manifest):
    for text in text_of(render_report(manifest, [])), render_card(manifest, "x").replace("\\", ""):
        for dataset in manifest.datasets.values():
            assert all(spelt_out(said.text) in text for said in statements(dataset.audit))
        assert not re.search("(DP|FTU|CF) gap", text)
        if manifest is PRIVATE:
            assert text.index("Demographic parity") < re.search(r"\bdp\b", text).start()


def test_only_what_is_published_links_to_whether_it_still_stands():
    dated, link = f"verdict is of {BLURRED.created_at.date()}", "../../index.html"
    for page in (
        render_report(BLURRED, []).partition("</header>")[0],
        render_card(BLURRED, "x")[:200],
    ):
        assert dated in page
        assert link in page
    assert link not in render_report(BLURRED.replace(is_blurred=False), [])
    assert link not in render_report(PRIVATE, [], is_dry_run=True)


@pytest.mark.parametrize(
    ("epsilon", "spent", "budget", "words"),
    [
        (1, 1, 10, r"^Strong .* 2\.72 times as likely\. Of a budget of 10, 9 is left"),
        (1, 9, 10, r"^Strong .* together are weak \(epsilon 9\)\. Of a budget of 10, 1 is left"),
        (12, 12, None, r"^Very weak .* 162,755 times as likely\. No budget"),
    ],
)
def test_a_private_release_says_how_strong_it_is_and_what_is_left(epsilon, spent, budget, words):
    manifest = PRIVATE.replace(
        privacy=PRIVATE.privacy.replace(epsilon=epsilon, spent=spent),
        config=PRIVATE.config | {"privacy": {"budget": budget}},
    )
    said, page = strength(manifest).text, text_of(render_report(manifest, []))
    assert re.search(words, said)
    assert said in page.partition("Models trained on")[0]
    assert said in render_card(manifest, "x")
    assert "real data" not in page.lower()


def test_the_summary_says_what_was_kept_of_the_last_release():
    dataset = PRIVATE.datasets["dp"]
    churn = ChurnFinding(
        gate="churn", measure="m", figure=Estimate(0.031, 0, 1), threshold=1, gated=False
    )
    audit = dataset.audit.replace(gates=[*dataset.audit.gates, churn])
    manifest = PRIVATE.replace(
        continues=Continuity(release_id="mon", kept={"dp": 0.97}, until="2026-06-01"),
        datasets={"dp": dataset.replace(audit=audit)},
    )
    summary = text_of(render_report(manifest, [])).partition("Contents")[0]
    for text in summary, render_card(manifest, "x"):
        assert "Rows kept from release mon: 97% of dp" in text
        assert "decides otherwise for 3.1% of people with dp" in text


def test_the_first_screen_of_a_phone_has_the_verdict_and_two_pages_the_summary(
    audited, browser_page
):
    with browser_page() as browser:
        browser.set_viewport_size({"width": 390, "height": 844})
        pages = [render_report(manifest, []) for manifest in (BLURRED, PRIVATE)]
        for page in [*pages, render_report(audited["dp"], [], is_release=False)]:
            browser.goto("about:blank")
            browser.set_content(page)
            last = browser.get_by_text("Not promised.").locator("..").bounding_box()
            assert last["y"] + last["height"] < 844
            assert len(re.findall(rb"/Type /Page\b", browser.pdf(format="A4"))) <= 2
            assert not browser.get_by_text("Every gate", exact=True).first.is_visible()
            browser.locator(".datasets a").first.click()
            browser.get_by_text("Every gate", exact=True).first.wait_for()


def test_the_frontier_says_what_else_a_tolerance_moves(write_config):
    settings = {"definitions": ["dp", "odds", "opportunity"], "gates": {"odds": 0.3}}
    config = load_config(write_config(tolerance=0.2, **settings))
    figures = {"auroc": 0.8, "gap": Estimate(0.05, 0, 0.1), "gap_at_any_cutoff": 0, "failures": []}
    frontier = Frontier(
        name="loans",
        definition="dp",
        points=[
            Point(definition="dp", tolerance=tolerance, impact_ratio=ratio, **figures)
            for tolerance, ratio in [(None, 0.9), (0.08, 0.7)]
        ],
        real=RealRows(gap=Estimate(0.3, 0.2, 0.4), impact_ratio=0.5),
        created_at="2026-03-04T00:00:00Z",
        source_rows=8_000,
        source_fingerprint="abc",
    )
    page = render_frontier(frontier, config)
    for words in [
        "2026-03-04",
        f"from {config.source.uri}: 8,000 rows",
        "also loosens Equalized odds (odds) and Equal opportunity (opportunity)",
        "dp 0.05, odds 0.3, opportunity 0.05",
        "0.700 under 4/5dp 0.11, odds 0.3, opportunity 0.11",
        "the real rows0.300",
    ]:
        assert words in text_of(page)
    assert (page.count('class="low"'), page.count('class="real-rows"')) == (1, 1)
