"""Models of every format open whole. A fixture is never made again, since it stands for users'."""

import json
from pathlib import Path

import pytest

from fairrelease.decaf import Decaf, Fairness, InputError
from fairrelease.decaf.saved import FORMAT_VERSION

FIXTURES = Path(__file__).parents[1] / "fixtures"


def name_of(path):
    return f"{path.parent.name}/{path.name}"


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("v*/model*")), ids=name_of)
def test_an_earlier_model_is_saved_in_today_s_format_and_samples_the_same(path):
    model = Decaf.load(path, device="cpu")
    files = model.to_files()
    assert json.loads(files["model.json"])["format_version"] == FORMAT_VERSION
    assert Decaf.from_files(files, device="cpu").sample(200).equals(model.sample(200))


def test_a_model_of_format_3_keeps_its_rules_and_the_gap_that_it_learnt():
    model = Decaf.load(FIXTURES / "v3/model-with-rules", device="cpu")
    made = model.sample(2_000)
    assert set((made.end - made.start).dt.days.dropna()) == set(range(1, 8))
    assert made.end.isna().mean() == pytest.approx(0.2, abs=0.04)
    assert (made.title == made.sex.map({"female": "Ms", "male": "Mr"})).all()
    assert (made.desk.str.split().str[0] == made.education).all()
    assert (made.years == made.months // 12 + (made.sex == "male")).all()
    cuts = {"end": [0]}
    fairness = Fairness("ftu", protected=["end"], target="approved", favourable="yes", cuts=cuts)
    with pytest.raises(InputError, match="'end' is computed"):
        model.sample(5, fairness=fairness)


def test_a_model_of_format_4_keeps_its_constraints_and_transforms():
    made = Decaf.load(FIXTURES / "v4/model", device="cpu").sample(500)
    assert (made.net == made.gross - made.tax).all()
    assert (made.closed - made.opened).dt.days.between(0, 30).all()
    assert made.opened.dt.day_of_week.max() == 4
    assert (made.branch.str[0] == made.region).all()
    assert (made.title == made.sex.map({"female": "Ms", "male": "Mr"})).all()
    assert (abs(made.lat - made.lat.round()) < 0.3).mean() > 0.95
    assert made.credit_score.min() >= 400
