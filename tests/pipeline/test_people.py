"""A whole release of a table whose people repeat holds none of them."""

import re

import numpy as np
import pandas as pd
import pytest
from holders import PRIVATE, STRANGERS, with_only
from people import staff

import fairrelease

pytestmark = pytest.mark.slow


def test_no_real_person_is_published_or_kept_in_the_model(release, write_config, tmp_path):
    real = staff(2_000, 6)
    real["bonus"] = (real.salary / 7).round(2).where(real.who <= 25)
    real.to_csv(tmp_path / "staff.csv", index=False)
    config = write_config(
        source="staff.csv", entity_key="who", definitions=["none"], objective="likelihood"
    )
    result = release(str(config), release_id="one")
    assert result.status == "published", result.message

    made = fairrelease.read(tmp_path / "releases/loans", "none")
    for name in ["who", "name", "account", "salary", "home_lat", "bonus"]:
        assert made[name].dropna().isin(real[name]).mean() < 0.005, name
    assert set(pd.to_datetime(made.birth_date).dt.day_of_year) == {1}
    assert made.salary.median() == pytest.approx(real.salary.median(), rel=0.05)

    models = list((tmp_path / ".fairrelease").rglob("objects/*.*.json"))
    assert len(models) == 4  # two steps, the labels and the outline
    documents = [*models, *(tmp_path / "releases/loans/releases/one").glob("*.*")]
    shown = "".join(path.read_text() for path in documents)
    people = real.drop_duplicates("who")
    assert [name for name in people.name if name in shown] == []
    numbers = set(map(float, re.findall(r"\d+\.\d+", shown)))
    assert numbers & {*people.home_lat, *people.bonus.dropna()} == set()


@pytest.mark.parametrize("case", ["employers' turnover", "surnames"])
def test_with_concealment_turned_off_the_gate_blocks(case, tmp_path):
    real, (secret,) = PRIVATE[case]
    config = {"name": "staff", "destination": tmp_path / "out", "workspace": tmp_path / "private"}
    config |= {"protected": "sex", "target": "approved", "favourable": "yes", "rare_below": 1}
    config |= {"definitions": "none", "objective": "likelihood"}
    (problem,) = fairrelease.release(config, source=real).problems
    assert f"against the most that chance explains: {secret})" in problem


def test_a_release_is_not_blocked_for_lacking_firms_own_figures(tmp_path):
    random = np.random.default_rng(0)
    firms = random.integers(0, 100, len(STRANGERS))
    figures = {name: random.lognormal(12, 1, 100).round(2)[firms] for name in ("sales", "profit")}
    config = {"name": "staff", "destination": tmp_path / "out", "workspace": tmp_path / "private"}
    config |= {"protected": "sex", "target": "approved", "favourable": "yes"}
    config |= {"definitions": "none", "objective": "likelihood"}
    result = fairrelease.release(config, source=with_only(STRANGERS, **figures))
    assert result.figures.set_index("gate").value["detection"] < 0.6
    assert result.read("none").sales.isin(figures["sales"]).sum() <= 5
