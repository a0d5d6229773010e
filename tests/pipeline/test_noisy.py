"""Whole releases under differential privacy."""

import json
import re
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd
import pytest
from noises import dictated_noise, largest_move, seeded_noise

import fairrelease
from fairrelease.auditing.findings import Finding
from fairrelease.auditing.gate import Gate
from fairrelease.config import config_from
from fairrelease.decaf.metrics.estimate import Estimate
from fairrelease.decaf.private import stand_ins
from fairrelease.decaf.simulation import lending
from fairrelease.pipeline import exact_report, private_data, record
from fairrelease.pipeline.private_data import PrivateData
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.sequence import Stages, run_release
from fairrelease.private.plan import Needs

pytestmark = pytest.mark.slow
CONFIG = {
    "name": "loans",
    "destination": "releases",
    "protected": ["sex"],
    "target": "approved",
    "favourable": "yes",
    "definitions": ["dp"],
    "entity_key": "customer",
    "objective": "likelihood",
    "gates": {"dp": 0.1},
    "privacy": {"epsilon": 4, "budget": 5},
}


def source(n_rows=4_000, seed=0, **options):
    table = lending(n_rows, seed=seed, **options)[["sex", "education", "credit_score", "approved"]]
    return table.assign(customer=table.index + 10**seed)


def released(table, release_id=None, **changes):
    return fairrelease.release(CONFIG | changes, source=table, release_id=release_id)


def spent():
    return Run(config_from(CONFIG, source())).ledger.spent


def destination():
    files = (path for path in Path("releases").rglob("*") if path.is_file())
    return {path.as_posix(): path.read_bytes() for path in files if not path.name.startswith(".")}


class Midnight(datetime):
    @classmethod
    def now(cls, zone=None):
        return datetime(2026, 1, 1, tzinfo=UTC)


@pytest.fixture(scope="module")
def first_night(tmp_path_factory):
    """Its folder, a copy of that, its result and its tape. Times and ledger ids are fixed."""
    folder, kept = tmp_path_factory.mktemp("night"), tmp_path_factory.mktemp("kept")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(stand_ins, "_FEWEST_ROWS", 4_000)
        patch.setattr(record, "datetime", Midnight)
        patch.setattr("secrets.token_hex", lambda n_bytes: "00" * n_bytes)
        with seeded_noise() as tape:
            result = released(source(), "first")
        shutil.copytree(folder, kept, dirs_exist_ok=True)
    return folder, kept, result, tape


@pytest.fixture(autouse=True)
def after_the_first_night(first_night, monkeypatch):
    folder, kept, *_ = first_night
    shutil.rmtree(folder)
    shutil.copytree(kept, folder)
    monkeypatch.chdir(folder)
    monkeypatch.setattr(stand_ins, "_FEWEST_ROWS", 4_000)
    monkeypatch.setattr(private_data, "keep_exact_report", lambda *_: None)


def test_it_says_what_is_covered_and_keeps_the_exact_report_at_home(first_night):
    result, files = first_night[2], destination()
    assert result.status == "published"
    assert (result.manifest.privacy.epsilon, result.manifest.privacy.spent) == (4, 4)
    for name in ["README.md", "report.html", "croissant.json"]:
        text = files[f"releases/loans/releases/first/{name}"].decode()
        assert all(
            words in text for words in ["Epsilon 4, delta 1e-06", "Not covered", "their types"]
        )
        assert "not a mathematical guarantee" not in text
    assert "do not share this page" in Path(result.exact_report).read_text()
    assert not any(b"do not share" in data for data in files.values())
    assert not result.read("dp")["customer"].isin(source()["customer"]).any()


def test_the_gates_that_need_real_rows_are_shown_as_not_given(first_night):
    result = first_night[2]
    verdicts = result.figures.set_index("gate").verdict
    assert set(verdicts[["FTU gap", "DP gap", "utility", "shapes"]]) == {"passed"}
    assert set(verdicts[["means", "impossible rows"]]) == {"not given"}
    assert set(verdicts[["worst pair", "detection", "copies", "inference"]]) == {"not given"}
    assert any("Cannot be given" in text for text in result.reservations)


class NoRealRows(Gate):
    """Passes under privacy, where it is not given, and fails by exact figures."""

    name = "planted"

    def judge(self, trial, answers):
        figure = Estimate.normal(len(trial.real.rows.train.table), 0)
        return [self.finding(Finding, figure=figure, threshold=0, measure="rows").judged()]


@pytest.mark.parametrize(
    ("is_broken", "warning"), [(False, "past a gate (none: planted "), (True, "could not be made")]
)
def test_the_exact_report_warns_the_owner_and_changes_no_verdict(monkeypatch, is_broken, warning):
    monkeypatch.setattr(private_data, "keep_exact_report", exact_report.keep_exact_report)
    if is_broken:
        monkeypatch.setattr(exact_report, "split_source", lambda *_: float("CANARY"))
    config = config_from(CONFIG | {"definitions": ["none"]}, source())  # which needs no repair
    run = Run(config, allow_changes=True, frame=source())
    result = run_release(run, Stages(), [NoRealRows()])
    assert (result.status, list(result.figures.verdict)) == ("published", ["not given"])
    assert warning in result.exact_warning
    assert not any(warning.encode() in data or b"CANARY" in data for data in destination().values())


def test_the_exact_report_says_what_a_poor_likeness_means(monkeypatch):
    monkeypatch.setattr(private_data, "keep_exact_report", exact_report.keep_exact_report)
    monkeypatch.setattr(NoRealRows, "name", "fidelity")
    config = config_from(CONFIG | {"definitions": ["none"]}, source())
    result = run_release(Run(config, allow_changes=True, frame=source()), Stages(), [NoRealRows()])
    assert "some rows may be impossible" in Path(result.exact_report).read_text()
    assert not any(b"may be impossible" in data for data in destination().values())


def test_with_the_noisy_answers_fixed_another_source_gives_the_same_bytes(first_night, monkeypatch):
    before, other = destination(), source(5_000, seed=3, bias=-3)
    other.loc[:40, ["sex", "education", "credit_score"]] = "unknown", None, 10**7
    other.loc[50:90, "customer"] = 999_999_999
    other.loc[100:120, "approved"] = None
    other.loc[130:140, "credit_score"] = None
    shutil.rmtree("releases")
    shutil.rmtree(".fairrelease")
    monkeypatch.setattr(record, "datetime", Midnight)
    monkeypatch.setattr("secrets.token_hex", lambda n_bytes: "00" * n_bytes)
    with dictated_noise(first_night[3]) as tape:
        released(other.astype({"credit_score": "Int64"}), "first")
    assert [exact for *_, exact, _ in tape] != [exact for *_, exact, _ in first_night[3]]
    assert destination() == before


def test_one_odd_person_moves_no_count_of_a_release_past_its_sensitivity(first_night):
    odd = {"sex": "female", "education": "doctor", "credit_score": 10**9, "approved": "yes"}
    more = pd.concat([source(), pd.DataFrame([odd | {"customer": 0}] * 30)], ignore_index=True)
    shutil.rmtree("releases")
    shutil.rmtree(".fairrelease")
    with dictated_noise(first_night[3]) as tape:
        assert released(more).status == "published"
    assert {"audit: repair", "audit: rates", "audit: swaps"} <= {step for step, *_ in tape}
    assert largest_move(first_night[3], tape) == pytest.approx(1)


def test_the_same_rows_in_any_order_and_a_new_threshold_cost_nothing():
    with seeded_noise() as tape:
        assert released(source().sample(frac=1, random_state=0)).status == "unchanged"
        assert released(source(), gates={"dp": 0.001}).status == "blocked"
    assert (tape, spent()) == ([], 4)


def test_another_definition_costs_only_audits_and_a_block_is_paid_for():
    with seeded_noise() as tape:
        result = released(source(), definitions=["dp", "none"], gates={"utility": 5})
    assert (result.status, result.manifest.advice) == ("blocked", None)
    assert {step.partition(":")[0] for step, *_ in tape} == {"audit"}
    assert 4.2 < spent() == result.manifest.privacy.spent < 4.6


@pytest.mark.parametrize("is_workspace_lost", [False, True])
def test_a_changed_source_is_blocked_at_the_budget_before_any_read(is_workspace_lost):
    before = destination()
    if is_workspace_lost:
        shutil.rmtree(".fairrelease")
    with seeded_noise() as tape:
        result = released(source()[1:])
    assert result.status == "blocked"
    assert "4 of the privacy budget of 5 is spent" in result.message
    assert (tape, spent(), destination()) == ([], 4, before)


def test_nothing_is_paid_for_a_run_that_is_sure_to_be_blocked():
    privacy = CONFIG["privacy"]
    with seeded_noise() as tape:
        widened = released(source().assign(year=2026), privacy=privacy | {"budget": 99})
        repaired = released(source(), tolerance=0.02, privacy=privacy | {"budget": 4.2})
    assert "'year' is new" in widened.message
    assert "privacy budget" in repaired.message
    assert (tape, spent()) == ([], 4)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"sex": ["female"] * 100 + ["male"] * 3_900}, "one group of 'sex' is large enough"),
        ({"approved": ["no", "Yes"] * 2_000}, "check `favourable`"),
        ({"sex": [f"group {n}" for n in range(200)] * 20}, "'sex' has over 100 values"),
    ],
)
def test_nothing_is_spent_on_a_release_that_check_says_is_blocked(cli, changes, cause):
    source().assign(**changes).to_parquet("short.parquet")
    settings = CONFIG | {"source": "short.parquet", "privacy": {"epsilon": 4}}
    Path("short.yaml").write_text(json.dumps(settings))
    with seeded_noise() as tape:
        found = json.loads(cli("check", "short.yaml", "--json")[1])
        result = fairrelease.release("short.yaml")
    assert (found["status"], result.status) == ("likely blocked", "blocked")
    assert cause in found["obstacles"][0]
    assert cause in result.message
    assert (tape, spent()) == ([], 4)


def test_near_the_least_size_the_noise_decides_and_a_refusal_is_paid_for_once():
    least = Needs.of(config_from(CONFIG, source()), 4).group
    for n_women, cost in [(least - 1, 1), (least - 1, 0), (least + 1, 1)]:
        table, before = (
            source().assign(sex=["female"] * n_women + ["male"] * (4_000 - n_women)),
            spent(),
        )
        with dictated_noise([("size", "least margin", [-1])]) as tape:
            result = released(table, privacy={"epsilon": 4})
        assert "by a noisy count" in result.message
        assert len(tape) == cost
        assert spent() - before == pytest.approx(0.3 * cost, rel=0.2)


def test_runs_from_two_workspaces_at_once_stay_within_the_budget_together(monkeypatch):
    shutil.move("releases/loans", "rival")
    shutil.rmtree(".fairrelease")
    disclose = PrivateData.disclose

    def after_the_rival(*arguments):
        shutil.copytree("rival", "releases/loans", dirs_exist_ok=True)
        return disclose(*arguments)

    monkeypatch.setattr(PrivateData, "disclose", after_the_rival)
    with seeded_noise():
        result = released(source())
    assert "an epsilon of 8, which is over the privacy budget of 5" in result.message
    assert (result.status, spent()) == ("blocked", 8)


def test_it_is_reproduced_from_the_noisy_counts(cli):
    with seeded_noise() as tape:
        assert cli("reproduce", "releases/loans")[0] == 0
    assert not tape


def test_privacy_is_not_lost_by_an_edit_of_the_config():
    result = released(source(), privacy=None)
    assert "the config lacks `privacy`" in result.message


def test_a_small_table_is_refused_and_what_is_advised_would_do(cli):
    source(400).to_csv("small.csv", index=False)

    def check(epsilon):
        settings = CONFIG | {"source": "small.csv", "privacy": {"epsilon": epsilon}}
        settings["types"] = dict.fromkeys(source(9), "text") | {"credit_score": "integer"}
        Path("small.yaml").write_text(json.dumps(settings))
        return cli("check", "small.yaml")

    with pytest.raises(fairrelease.InputError, match="too few people"):
        released(source(400), privacy={"epsilon": 1})
    code, _, errors = check(1)
    assert (code, spent()) == (2, 4)
    code, said, _ = check(re.search(r", or an `epsilon` of (\d+)", errors)[1])
    assert code == 0
    assert "The privacy budget is" in said


def test_no_real_row_stays_and_erasing_costs_neither_budget_nor_reproduction(cli):
    (folder,) = Path(".fairrelease/v1").iterdir()
    for path in folder.rglob("*.parquet"):
        table = pd.read_parquet(path)
        assert table.empty or list(table) == ["weight"]
    Path("loans.yaml").write_text(json.dumps(CONFIG | {"source": "gone.csv"}))
    assert json.loads(cli("erase", "loans.yaml", "--json")[1])["not_reproducible"] == []
    assert not [*folder.rglob("*.safetensors"), *folder.rglob("*.html")]
    with seeded_noise() as tape:
        assert cli("reproduce", "releases/loans")[0] == 0
        assert fairrelease.release(CONFIG, source=source(), force=True).status == "published"
    assert (tape, spent()) == ([], 4)


def on_day(day, table, **changes):
    privacy = {"epsilon": 4, "budget": 20, "every_days": 30}
    run = Run(config_from(CONFIG | {"privacy": privacy} | changes, table), frame=table)
    run.today += timedelta(day)
    with seeded_noise():
        return run_release(run, Stages())


def test_with_every_days_the_date_alone_says_when_a_release_appears():
    first = on_day(30, source())  # the very rows of the first night
    assert (first.status, spent()) == ("published", 8)
    between = on_day(59, source(seed=1))
    assert (between.status, between.release_id, spent()) == ("unchanged", first.release_id, 8)
    assert "no more be spent before" in on_day(59, source(), seed=1).message
    assert spent() == 8


def test_refresh_needed_pays_only_for_its_test():
    first, before = on_day(30, source(), refresh="needed"), spent()
    for day in 60, 61:
        result = on_day(day, source()[day:], refresh="needed")
        assert (result.status, result.release_id) == ("still valid", first.release_id)
        assert spent() - before == pytest.approx(0.4, abs=0.1)


@pytest.mark.parametrize(("every_days", "days"), [(None, 5), (30, 150)])
def test_check_says_how_long_the_budget_lasts(cli, every_days, days):
    source().to_parquet("loans.parquet")
    privacy = {"epsilon": 4, "budget": 20, "every_days": every_days}
    settings = {"source": "loans.parquet", "privacy": privacy, "schedule": "59 23 * * *"}
    Path("a.yaml").write_text(json.dumps(CONFIG | settings).replace(', "every_days": null', ""))
    lasts = re.search(r"it lasts (\d+) days", cli("check", "a.yaml")[1])
    assert int(lasts[1]) == pytest.approx(days, abs=1)
