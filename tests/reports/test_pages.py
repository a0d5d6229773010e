"""The report, the data card, the Croissant file and the run's page, for one awkward table."""

import os
import re

import mlcroissant
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from prefect import get_client
from prefect.client.schemas.filters import ArtifactFilter

from fairrelease.catalog.releases import Releases
from fairrelease.flows.release import release

pytestmark = pytest.mark.slow

NAME = '<img src=x onerror="alert(1)"> | *a* [b](http://c.example) `d`'
VALUE = "</td><script>alert(2)</script>"


@pytest.fixture(scope="module")
def made(prefect_server, loans, write_config_in, tmp_path_factory):
    folder = tmp_path_factory.mktemp("it's here")
    table = loans.replace({"female": VALUE}).rename(
        columns={"sector": NAME, "income": "a_long_name_" * 8}
    )
    table.assign(loan_id=np.arange(len(table))).to_csv(folder / "odd.csv", index=False)
    settings = {"objective": "likelihood", "definitions": ["dp"]}
    config = write_config_in(folder, source="odd.csv", name="awkward", **settings)
    state = release(str(config), release_id="one", return_state=True)
    assert state.name == "Completed", state.message
    return folder / "releases/awkward"


CUT_OFF = """[...document.querySelectorAll("body *")].filter(
    e => !e.closest("svg *") && e.clientWidth && (
        e.getBoundingClientRect().right > innerWidth || e.scrollWidth > e.clientWidth + 1)
).map(e => e.outerHTML.slice(0, 200))"""


def test_the_report_is_whole_offline_and_shows_users_text_as_text(made, browser_page):
    with browser_page() as browser:
        requests = []
        browser.on("request", lambda request: requests.append(request.url))
        browser.goto((made / "releases/one/report.html").as_uri())
        assert len(requests) == 1
        assert browser.locator("img, script").count() == 0
        links = browser.locator("a").evaluate_all("links => links.map(a => a.getAttribute('href'))")
        assert links == ["../../index.html", "#dp", "README.md"]
        browser.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        text = browser.inner_text("body")
        assert text.startswith("awkward: passed")
        assert NAME in text
        assert VALUE in text
        assert browser.get_by_label("The gap across thresholds").locator("polyline").count() == 2
        edges = browser.get_by_label("The causal graph").locator("path[marker-end]")
        assert edges.count() == len(Releases(made).manifest().graph)
        assert browser.locator("table:not(.bars):not(:has(thead))").count() == 0
        for media, width in [("screen", 390), ("print", 688)]:  # the second is A4 within margins
            browser.emulate_media(media=media)
            browser.set_viewport_size({"width": width, "height": 800})
            assert browser.evaluate(CUT_OFF) == []


def test_the_audit_shows_what_debiasing_did_and_where_it_ends(made):
    audit = Releases(made).manifest().datasets["dp"].audit
    gate = audit.gate("dp")
    assert np.ptp([g.real.value for g in gate.groups]) == pytest.approx(gate.real.value)
    assert np.ptp([g.rate.value for g in gate.groups]) == pytest.approx(gate.figure.value)
    assert max(gate.curve.values()) < 0.1 < 0.2 < max(gate.real_curve.values())
    assert max(audit.left_out.without.values()) > audit.left_out.with_all


def test_the_card_s_lines_load_the_table(made, tmp_path, monkeypatch):
    card, expected = (made / "releases/one/README.md").read_text(), Releases(made).table("dp")
    monkeypatch.chdir(tmp_path)
    for lines in re.findall(r"```python\n(.*?)```", card, re.DOTALL)[:3]:
        exec(lines, scope := {})
        assert (scope["table"].shape, list(scope["table"].columns)) == (
            expected.shape,
            list(expected.columns),
        )


def test_croissant_validates_and_loads_the_rows(made):
    dataset = mlcroissant.Dataset(made / "releases/one/croissant.json")
    assert not dataset.metadata.issues.errors
    first, expected = next(iter(dataset.records("dp"))), Releases(made).table("dp").iloc[0]
    loaded = [value.decode() if isinstance(value, bytes) else value for value in first.values()]
    assert loaded == pd.Series(expected).tolist()


def test_the_run_s_page_shows_the_verdict_first(made, browser_page):
    with get_client(sync_client=True) as client:
        (verdict,) = client.read_artifacts(
            artifact_filter=ArtifactFilter(key={"any_": ["awkward-verdict"]})
        )
    ui = os.environ["PREFECT_API_URL"].removesuffix("/api")
    order = ["Published", str(made), "report.html", "dp: passed", "Gates", "Validation", NAME]
    in_order = re.compile(".*".join(map(re.escape, [*order, "Training"])), re.S)
    with browser_page() as browser:
        browser.goto(f"{ui}/v2/artifacts/artifact/{verdict.id}")
        # The UI may draw the artifact, blank it while more of the page loads, and draw it again.
        browser.get_by_role("heading", name="Training").wait_for()
        expect(browser.locator("body")).to_contain_text(
            in_order, use_inner_text=True, timeout=30_000
        )
        assert browser.locator("img[src=x]").count() == 0
