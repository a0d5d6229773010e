"""Tonight's release keeps most of the last one's rows, and lets through what really changed."""

import json
from datetime import timedelta
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from applicants import applicants
from one_gate import ONE_GATE

import fairrelease
from fairrelease.auditing.gates.churn import Churn
from fairrelease.auditing.gates.fairness import Gaps
from fairrelease.config import load_config
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.sequence import Stages, run_release

pytestmark = pytest.mark.slow
N = 2_000
PEOPLE = applicants(
    2 * N,
    0,
    lambda t: 2 * t.skill + t.hours / 5 - 7,
    hours=lambda r, t: r.normal(35, 5, len(t)).round(),
    pay=lambda r, t: r.lognormal(8, 0.3, len(t)).round(2),
    shop=lambda r, t: r.choice(["north", "south", "east"], len(t)),
    plan=lambda r, t: r.choice([10, 20, 30, 40], len(t), p=[0.4, 0.3, 0.01, 0.29]),
    fee=lambda r, t: np.where(r.random(len(t)) < 0.015, 250, r.normal(250, 50, len(t)).round(2)),
).assign(ref=[f"R{n}" for n in range(2 * N)])
GROWN = PEOPLE[: N + 40]


class Nights:
    def __init__(self, write_config):
        self._write_config, self.config = write_config, None

    def __call__(self, name, rows, day=0, judges=ONE_GATE, options=(), **settings):
        usual = {"definitions": ["none"], "objective": "likelihood", "gates": {"utility": 0.5}}
        self.config = self._write_config(**usual | settings, columns={"ref": {"type": "id"}})
        run = Run(load_config(self.config), name, frame=rows, **dict(options))
        run.today += timedelta(day)
        self.dataset, self.workspace = run.config.dataset, run.config.workspace
        return run_release(run, Stages(), judges)

    def shared(self, old, new, definition="none"):
        """The share of one release's rows that another has, whatever their identifiers."""
        old, new = (fairrelease.read(self.dataset, definition, name) for name in (old, new))
        return len(old.drop(columns="ref").merge(new.drop(columns="ref"))) / len(old)


@pytest.fixture
def night(write_config):
    return Nights(write_config)


def test_a_few_new_rows_change_a_few_and_a_pruned_release_is_not_needed(night, cli):
    gates = (*ONE_GATE, Churn())
    first = night("mon", PEOPLE[:N], judges=gates)
    second = night("tue", GROWN, 1, gates)
    old, new = first.read("none"), second.read("none")
    assert len(new) == len(GROWN)
    assert 0.95 < len(old.merge(new)) / N < 0.99  # the same people, with the same identifiers
    assert new.ref.is_unique
    assert second.manifest.graph == first.manifest.graph
    assert second.manifest.continues.kept["none"] == pytest.approx(0.96, abs=0.02)

    assert first.manifest.datasets["none"].audit.gate("churn") is None
    churn = json.loads(cli("diff", night.dataset, "mon", "--json")[1])["churn"]["none"]
    assert 0 < churn["release"] < 2 * churn["real"] < 0.2
    assert "Decisions that change" in cli("diff", night.dataset, "mon")[1]
    assert "Decisions that change" in Path(second.report).read_text()

    cli("prune", night.dataset, "--keep", 1, "--workspace", night.workspace)
    assert cli("reproduce", night.dataset, "--workspace", night.workspace)[0] == 0


def test_the_churn_gate_blocks_a_fresh_draw_until_that_is_allowed(night):
    limits = {"utility": 0.5, "churn": 0.09}
    run = partial(night, judges=(*ONE_GATE, Churn()), gates=limits)
    run("mon", PEOPLE[:N])
    assert run("tue", GROWN).status == "published"
    assert "churn" in run("wed", GROWN, seed=1).message
    assert run("thu", GROWN, seed=1, options={"allow_changes": True}).status == "published"


def test_newcomers_of_a_new_kind_come_through_and_cost_few_other_rows(night):
    night("mon", PEOPLE[:N])
    grown = pd.concat([PEOPLE[:N], PEOPLE[N : N + 200].assign(shop="west")])
    made = night("tue", grown, 1).read("none")
    assert (made.shop == "west").mean() == pytest.approx(200 / 2_200, abs=0.02)
    assert night.shared("mon", "tue") > 0.9


def test_a_value_that_left_the_source_leaves_the_release_at_once(night):
    night("mon", PEOPLE[:N])
    made = night("tue", PEOPLE[:N].query("shop != 'east' & plan != 30 & fee != 250"), 1).read(
        "none"
    )
    assert set(made.plan) == {10, 20, 40}
    assert (made.fee == 250).sum() < 2
    assert set(made.shop) == {"north", "south"}
    assert night.shared("mon", "tue") > 0.55


def test_a_rolling_window_has_its_newest_day_in_full(night):
    dated = PEOPLE.assign(day=pd.Timestamp("2026") + pd.to_timedelta(PEOPLE.index // 100, "D"))
    night("mon", dated[:N])
    made = night("tue", dated[100 : N + 100], 1).read("none")
    assert (made.day == "2026-01-21").sum() == pytest.approx(100, abs=22)
    assert night.shared("mon", "tue") > 0.9


def test_an_identifier_may_lose_its_gaps(night):
    judges = (*ONE_GATE, Churn())
    night("mon", PEOPLE[:N].assign(ref=lambda t: t.ref.mask(t.index % 3 == 0)), 0, judges)
    assert night("tue", PEOPLE[:N], 1, judges).read("none").ref.notna().all()


def test_a_changed_link_with_the_target_comes_through(night):
    night("mon", PEOPLE[:N])
    stricter = PEOPLE[:N].assign(approved=lambda t: t.approved.mask(t.shop == "east", "no"))
    made = night("tue", stricter, 1).read("none")
    assert (made.approved[made.shop == "east"] == "yes").mean() < 0.1  # it was a half


def test_every_row_is_replaced_in_time_even_if_the_source_then_holds_still(night):
    night("first", PEOPLE[:N], continue_days=10)
    night("fifth", GROWN, 5, continue_days=10)
    assert night.shared("first", "fifth") == pytest.approx(0.5, abs=0.03)
    assert night("tenth", GROWN, 10, continue_days=10).status == "unchanged"
    assert night("eleventh", GROWN, 11, continue_days=10).manifest.continues is None
    assert night.shared("first", "eleventh") < 0.01
    assert night("later", GROWN, 99, continue_days=10).status == "unchanged"


@pytest.mark.filterwarnings("ignore:Release tue was flagged")
@pytest.mark.parametrize("command", ["erase", "revoke"])
def test_no_row_stays_after_erasing_or_revoking(night, cli, command):
    night("mon", PEOPLE[:N])
    night("tue", GROWN, 1)
    if command == "erase":
        cli("erase", night.config)
    else:
        said = cli("revoke", night.dataset, "--release", "mon", "--reason", "names")[1]
        assert "are now flagged: tue" in said
    assert night("wed", GROWN, 2).status == "published"
    assert night.shared("tue", "wed") < 0.01


def test_what_was_revoked_does_not_come_back_in_other_files(night, cli):
    night("mon", PEOPLE[:N])
    night("tue", GROWN, 1)
    cli("revoke", night.dataset, "--release", "tue", "--reason", "names")
    result = night("wed", GROWN, 2, description="other inputs", continue_days=0)
    assert "release tue, which was revoked" in result.message


def test_another_option_starts_afresh_but_another_licence_does_not(night):
    night("mon", PEOPLE[:N], definitions=["dp"])
    night("tue", GROWN, 1, definitions=["dp"])
    night("wed", GROWN, 2, definitions=["dp"], license="MIT")
    assert night.shared("tue", "wed", "dp") == 1
    night("thu", GROWN, 3, definitions=["dp"], tolerance=0.1)
    assert night.shared("wed", "thu", "dp") < 0.01


def drifted(rows):
    """Women's hours are now recorded lower, so a score that was fair no longer is."""
    return rows.assign(hours=rows.hours - 8 * (rows.sex == "f"))


FAIR = {"judges": (Gaps(), *ONE_GATE), "definitions": ["dp"], "gates": {"ftu": 0.1, "dp": 0.1}}


def test_a_release_that_stands_is_flagged_while_it_fails_on_tonights_people(night, cli, tmp_path):
    run = partial(night, **FAIR)

    def pull():
        return cli("pull", night.dataset, "--definition", "dp", "--out", tmp_path / "a.csv")[2]

    too_few = {"changes": {"min_rows": 1}}
    run("mon", PEOPLE)
    assert run("tue", PEOPLE[100:], **too_few).standing_warning == pull() == ""
    blocked = run("wed", drifted(PEOPLE[100:]), **too_few)
    assert repr(blocked).startswith("Release mon was flagged")
    assert "dp DP gap" in pull()
    assert "Warning: mon was flagged" in cli("list", night.dataset)[1]
    with pytest.warns(UserWarning, match="no longer passes"):
        fairrelease.read(night.dataset, "dp")
    assert run("thu", PEOPLE).status == "unchanged"
    assert pull() == ""


def test_refresh_needed_trains_only_once_the_release_fails(night, monkeypatch):
    run = partial(night, refresh="needed", **FAIR)
    run("mon", PEOPLE[100:])
    with monkeypatch.context() as patch:
        patch.delattr(Stages, "train")
        result = run("tue", PEOPLE)
    assert (result.status, result.release_id, result.passed) == ("still valid", "mon", True)
    result = run("wed", drifted(PEOPLE))
    assert (result.status, result.standing_warning) == ("published", "")
    assert night.shared("mon", "wed", "dp") < 0.5
