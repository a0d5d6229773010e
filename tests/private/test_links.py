"""A private dataset says so if it has lost a strong link, by counts that were paid for already."""

import numpy as np
import pandas as pd
import pytest
from noises import seeded_noise

from fairrelease.auditing.auditor import audit_table
from fairrelease.auditing.gate import Trial
from fairrelease.auditing.gates.links import StrongLinks
from fairrelease.auditing.real import NoisyReference
from fairrelease.config import config_from
from fairrelease.decaf.private.budget import Allowance, Guarantee
from fairrelease.decaf.private.curator import Account, Census
from fairrelease.decaf.private.domain import Domain, Plan
from fairrelease.decaf.private.stand_ins import stand_in_rows
from fairrelease.decaf.private.survey import survey
from fairrelease.decaf.schema.rows import RealRows
from fairrelease.reports.statements import headline, reservations

SETTINGS = {"name": "clinic", "source": "clinic.csv", "destination": "releases"}
SETTINGS |= {"protected": "sex", "target": "well", "favourable": "yes"}


def people(n_rows, seed):
    """Of whom a few are children, spread thinly over a wide range of heights."""
    random = np.random.default_rng(seed)
    age = random.integers(0, 80, n_rows)
    height = np.minimum(95 + 4.5 * age, 168) + random.normal(0, 6, n_rows)
    columns = {"age": age, "height": height.round(1)}
    columns["weight"] = (height**2 / 400 + random.normal(0, 3, n_rows)).round(1)
    columns["sex"] = random.choice(["female", "male"], n_rows)
    columns["well"] = np.where(random.random(n_rows) < age / 150, "no", "yes")
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def found():
    real = people(8_000, 0)
    plan = Plan([Domain.of_type(real[name]) for name in real], "well", "yes", ["sex"])
    with seeded_noise():
        account = Account(Allowance.of(Guarantee(1)))
        return survey(Census(np.arange(len(real)), real.__getitem__, account), plan)


@pytest.fixture(scope="module")
def stand_ins(found):
    return stand_in_rows(found, 8_000, seed=0)


def audit(found, table, definition="none"):
    config, rows = config_from(SETTINGS), RealRows.of(people(1_000, 1))
    real = NoisyReference(config, rows, found, buy=None, scales={})
    return audit_table(Trial(real, definition, table), [StrongLinks()])


def test_real_strangers_and_the_stand_ins_have_the_links(found, stand_ins):
    for table in people(8_000, 2), stand_ins:
        result = audit(found, table)
        assert result.gates[0].figure.value < 0.1
        assert "unlike" not in f"{headline(result)} {reservations(result)}".lower()


@pytest.mark.parametrize(("definition", "verdict"), [("none", "not debiased"), ("dp", "passed")])
def test_a_lost_link_is_in_the_headline_and_blocks_nothing(found, definition, verdict):
    table = people(8_000, 2).assign(weight=people(8_000, 3)["weight"])
    result = audit(found, table, definition)
    assert headline(result).word == verdict
    assert "unlike the real rows" in str(headline(result))
    assert any("link between height and weight" in text for text in reservations(result))


def test_a_thin_stretch_amid_the_numbers_keeps_its_rows(stand_ins):
    made, real = (
        table["height"].between(105, 140).mean() for table in (stand_ins, people(8_000, 0))
    )
    assert made == pytest.approx(real, abs=0.03)
