"""A release of a weighted sample stands for its population, and so does its audit."""

import json

import numpy as np
import pytest
from applicants import applicants, auditor_of, failed

import fairrelease
from fairrelease.config import load_config
from fairrelease.ingest.table import read_source


def survey(n_rows, seed):
    """Men who own a home weigh four times as much, so only the population has a gap."""
    table = applicants(
        n_rows,
        seed,
        lambda t: 2 * t.skill + 2 * t.owns - 1,
        owns=lambda r, t: r.random(len(t)) < 0.5,
    )
    return table.assign(weight=np.where((table.sex == "m") & table.owns, 40, 10))


def test_the_audit_judges_by_the_population():
    real, other = survey(3_000, 0), survey(6_000, 1)
    population = other.sample(3_000, weights="weight", replace=True, random_state=0)
    auditor = auditor_of(real, weights="weight")
    as_sampled = auditor.audit("dp", other.drop(columns="weight")).audit
    assert {"DP", "shapes"} <= failed(as_sampled)
    assert as_sampled.gate("dp").figure.value == pytest.approx(0.12, abs=0.05)
    assert not failed(auditor.audit("none", population.drop(columns="weight")).audit)


@pytest.mark.parametrize(
    ("weight", "settings", "n_rows"),
    [
        (1, {}, 3_000),
        (1.5, {}, 3_000),
        (25, {}, 24_000),
        (500, {}, 30_000),
        (25, {"rows": 990}, 990),
    ],
)
def test_a_group_that_weights_shrink_still_gets_rows_to_teach_by(
    write_config, tmp_path, weight, settings, n_rows
):
    real = survey(3_000, 0).assign(sex=["f", "m"] * 1_500, weight=[1, weight] * 1_500)
    real.to_csv(tmp_path / "survey.csv", index=False)
    config = load_config(write_config(source="survey.csv", weights="weight", **settings))
    assert read_source(config).counts.rows_to_make(config) == n_rows


@pytest.mark.slow
def test_a_release_is_of_the_population_and_keeps_what_it_finds(write_config, cli, tmp_path):
    real = survey(4_000, 0).assign(weight=lambda t: t.weight.mask(t.index < 5, 0))
    real["grade"] = np.where(real.skill < 0.5, "low", "high")
    real.to_csv(tmp_path / "survey.csv", index=False)
    config = write_config(source="survey.csv", weights="weight", definitions=["dp"])
    relation = 'grade = "low" if skill < 0.5 else "high"'
    assert json.loads(cli("check", config, "--json")[1])["relations"] == [relation]

    result = fairrelease.release(config)
    assert result.status == "published", result.problems
    made = result.read("dp")
    assert list(made) == ["sex", "skill", "owns", "approved", "grade"]
    assert (made.sex == "m").mean() == pytest.approx(5 / 7, abs=0.03)
    assert made.owns[made.sex == "m"].mean() == pytest.approx(0.8, abs=0.04)
    assert ((made.skill < 0.5) == (made.grade == "low")).all()
    notes = " ".join(result.to_dict()["notes"])
    assert "5 source rows weigh 0" in notes


@pytest.mark.parametrize(
    ("spoilt", "settings", "message"),
    [
        (-1, {}, "missing or negative"),
        (None, {}, "missing or negative"),
        (1, {"weights": "wieght"}, "did you mean 'weight'"),
        (1, {"explanatory": ["weight"]}, "which another key needs"),
        (1, {"ignore_relations": ["skil"]}, "did you mean 'skill'"),
    ],
)
def test_what_cannot_be_used_is_named(write_config, cli, tmp_path, spoilt, settings, message):
    real = survey(300, 0).assign(weight=lambda t: t.weight.mask(t.index == 7, spoilt))
    real.to_csv(tmp_path / "survey.csv", index=False)
    code, _, errors = cli(
        "check", write_config(source="survey.csv", **{"weights": "weight"} | settings)
    )
    assert (code, message in " ".join(errors.split())) == (2, True)
