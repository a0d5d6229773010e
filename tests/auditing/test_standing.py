"""The rules by which groups are judged, on decisions that are given."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from applicants import ROLES

from fairrelease.auditing.downstream import Decider
from fairrelease.auditing.gates.fairness import measure_gap
from fairrelease.auditing.limits import Limit, outlooks
from fairrelease.auditing.real import ExactReference, ExactRows
from fairrelease.config import config_for_audit
from fairrelease.decaf.metrics.gaps import Cutoff
from fairrelease.decaf.schema.rows import RealRows


def reference_of(labels, truth, gates=None, people=None, n_held_out=0):
    config = config_for_audit(ROLES | {"gates": gates or {}}, source="unread")
    table = pd.DataFrame({"sex": labels, "approved": np.where(truth, "yes", "no")})
    people, split = np.arange(len(table)) if people is None else people, len(table) - n_held_out
    held_out = RealRows(table[split:], people[split:]) if n_held_out else None
    train = RealRows(table[:split], people[:split])
    return ExactReference(config, ExactRows(train, train, held_out), len(table), {})


def judged(labels, chosen, gate="dp", **options):
    real = reference_of(labels, chosen, **options)
    evaluation = real.evaluation
    deciders = [Decider("trees", "at probability 0.5", Cutoff())]
    decided = SimpleNamespace(
        evaluation=evaluation,
        deciders=deciders,
        decisions=lambda _: chosen * 1.0,
        scores={"trees": chosen * 1.0},
    )
    return measure_gap(real, [decided], "dp", gate)


def gate_for(gates=None, gate="dp", **groups):
    """Each group is given as (rows, favourable rate)."""
    labels = np.repeat(list(groups), [rows for rows, _ in groups.values()])
    chosen = np.concatenate([np.arange(rows) < rows * rate for rows, rate in groups.values()])
    return judged(labels, chosen, gate, gates=gates)


def statuses(gate):
    return {group.group: group.status for group in gate.groups}


LARGE = {"a": (2000, 0.5), "b": (2000, 0.5)}


def test_a_figure_over_its_threshold_blocks_and_names_the_groups_and_rates():
    assert gate_for(a=(2000, 0.5), b=(2000, 0.46)).verdict == "passed"
    gate = gate_for(a=(2000, 0.5), b=(2000, 0.44))
    assert gate.problem.startswith("DP gap 0.060 is over the threshold 0.05")
    assert gate.problem.endswith("favours 50.0% of 'a', and 44.0% of 'b'")
    assert statuses(gate) == {"a": "past", "b": "past"}


def test_strict_blocks_on_the_upper_bound_without_calling_the_figure_failed():
    gate = gate_for({"strict": True}, a=(2000, 0.5), b=(2000, 0.46))
    assert ("95% bound" in gate.problem, gate.verdict) == (True, "undecided")
    assert gate_for({"strict": True}, **LARGE).verdict == "passed"


def test_a_small_group_stands_beside_the_verdict_with_its_share_and_figure():
    gate = gate_for(**LARGE, c=(100, 0.4))
    assert (gate.verdict, gate.figure.value, statuses(gate)["c"]) == ("passed", 0, "undecided")
    assert gate.groups[2].figure.value == pytest.approx(0.1)
    assert gate.undecided == {"sex": pytest.approx(100 / 4100, abs=1e-4)}
    assert (
        "'c' of sex has too few rows" in gate_for({"strict": True}, **LARGE, c=(100, 0.4)).problem
    )


def test_a_small_group_beyond_doubt_blocks_and_gives_the_gate_its_figure():
    gate = gate_for(**LARGE, c=(40, 0.1))
    assert (gate.verdict, gate.figure.value) == ("failed", pytest.approx(0.4))


def test_four_hundred_rows_can_be_judged():
    assert statuses(gate_for(**LARGE, c=(400, 0.48)))["c"] == "within"
    assert statuses(gate_for(**LARGE, c=(400, 0.42)))["c"] == "past"


def test_a_group_that_only_the_luck_of_many_would_put_past_is_undecided():
    gate = gate_for(**LARGE, **dict.fromkeys("cde", (500, 0.5)), f=(400, 0.44))
    assert (gate.verdict, statuses(gate)["f"], gate.figure.value) == ("passed", "undecided", 0)


def test_many_fair_groups_are_seldom_blocked_and_an_unfair_one_among_them_is():
    random, labels = np.random.default_rng(0), np.repeat(list("abcdef"), 600)

    def share_blocked(rates):
        draws = random.random((60, len(labels))) < rates
        return np.mean([judged(labels, chosen).verdict == "failed" for chosen in draws])

    assert share_blocked(0.3) < 0.15
    assert share_blocked(np.where(labels == "f", 0.2, 0.3)) > 0.9


def test_a_tiny_group_is_listed_without_count_or_rate():
    tiny = gate_for(**LARGE, c=(9, 0.5)).groups[-1]
    assert tiny.model_dump(exclude_none=True) == {
        "partition": "sex",
        "group": "c",
        "judged": False,
        "status": "undecided",
    }


def test_a_group_of_few_people_shows_no_rate_however_many_rows_they_have():
    labels, people = np.repeat(["a", "b"], [900, 90]), np.arange(990) // 10
    gate = judged(labels, people % 2 == 0, people=people)
    assert [(group.rows, group.rate is None) for group in gate.groups] == [
        (900, False),
        (None, True),
    ]


def test_too_few_rows_block_and_the_remedies_named_do_work():
    gate = gate_for(a=(100, 0.5), b=(100, 0.5))
    assert (gate.verdict, gate.figure) == ("undecided", None)
    assert (
        "a group needs about 385 rows for that, and the second largest, 'b', has 100"
        in gate.problem
    )
    evaluation = reference_of(np.repeat(["a", "b"], 100), np.arange(200) % 2 == 0).evaluation
    (outlook,) = outlooks("dp", Limit("dp", 0.05), evaluation, 200)
    assert gate_for({"dp": outlook.advised.threshold}, a=(100, 0.5), b=(100, 0.5)).problem is None
    half = outlook.rows_needed // 2
    assert gate_for(a=(half, 0.5), b=(half, 0.5)).problem is None


def test_the_ratio_sees_what_a_small_gap_hides():
    groups = {"a": (4000, 0.137), "b": (4000, 0.105)}
    assert gate_for(**groups).verdict == "passed"
    ratio = gate_for({"ratio": 0.8}, "ratio", **groups)
    assert (ratio.verdict, ratio.figure.value) == (
        "failed",
        pytest.approx(0.105 / 0.137, abs=0.002),
    )
    assert gate_for({"ratio": 0.75}, "ratio", **groups).verdict == "passed"


def test_a_table_that_is_fair_only_to_its_training_rows_is_blocked():
    labels, turn = np.tile(["a", "b"], 5_000), np.arange(10_000) // 2 % 10
    chosen = turn < np.where((labels == "b") & (np.arange(10_000) >= 8_000), 3, 5)
    assert judged(labels, chosen).verdict == "passed"
    assert "on the held-out people" in judged(labels, chosen, n_held_out=2_000).problem


@pytest.mark.parametrize("rows_each", [1, 4])
def test_the_interval_covers_the_truth_where_people_have_several_rows(rows_each):
    random, people = np.random.default_rng(0), np.arange(1_000).repeat(rows_each)
    labels = np.where(people < 600, "a", "b")
    draws = random.random((150, 1_000))[:, people] < np.where(labels == "a", 0.5, 0.4)
    figures = [judged(labels, chosen, people=people).figure for chosen in draws]
    assert 0.93 < np.mean([figure.low <= 0.1 <= figure.high for figure in figures]) < 1


@pytest.mark.parametrize("gate", ["dp", "ratio"])
def test_a_wider_gate_never_leaves_a_failing_group_undecided(gate):
    random, turned = np.random.default_rng(0), set()
    for _ in range(8):
        sizes, rates = random.choice([40, 150, 450, 900], 4), random.uniform(0.2, 0.55, 4)
        groups = LARGE | dict(zip("cdef", zip(sizes, rates, strict=True), strict=True))
        widths = [0.05, 0.08, 0.15, 0.26, 0.4]
        thresholds = widths if gate == "dp" else [round(1 - width, 2) for width in widths]
        found = pd.DataFrame(statuses(gate_for({gate: at}, gate, **groups)) for at in thresholds)
        turned |= set((found.shift() + " " + found)[1:].to_numpy().ravel())
    assert "past within" in turned
    assert "past undecided" not in turned
