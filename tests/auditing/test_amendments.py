"""Which change to a config is tried after a block, and which never is."""

import numpy as np
import pandas as pd
import pytest

from fairrelease.auditing.amendments import Adviser, Amendment
from fairrelease.auditing.evaluation import EvaluationSet
from fairrelease.auditing.findings import GapFinding, GroupRate, UtilityFinding
from fairrelease.config import config_from
from fairrelease.decaf.metrics.estimate import Estimate
from fairrelease.decaf.schema.rows import RealRows

# Each group's people, and the share of them that is favoured.
GROUPS = {"a": (12_000, 0.6), "b": (8_000, 0.3), "best": (40, 0.9), "good": (200, 0.7)}
GROUPS |= {"middling": (200, 0.55), "worst": (40, 0.1)}
ROLES = {"name": "x", "source": "x.csv", "destination": "out", "definitions": ["dp"]}
ROLES |= {"protected": ["race"], "target": "hired", "favourable": "true"}


def gap(value, *past):
    groups = [
        GroupRate(
            partition="race",
            group=name,
            judged=True,
            status="past" if name in past else "within",
            people=people,
            share=people / 20_480,
            real=Estimate.share(rate, people),
        )
        for name, (people, rate) in GROUPS.items()
    ]
    figure = Estimate.normal(value, 0.01)
    return GapFinding(gate="dp", measure="x", figure=figure, threshold=0.05, groups=groups).judged()


def utility(value):
    figure = Estimate.normal(value, 0.01)
    about = {"gate": "utility", "measure": "x", "threshold": 0.5, "is_floor": True}
    return UtilityFinding(figure=figure, **about).judged()


@pytest.fixture(scope="module")
def adviser():
    table = pd.concat(
        pd.DataFrame({"race": name, "hired": np.arange(people) < rate * people})
        for name, (people, rate) in GROUPS.items()
    )
    config = config_from(ROLES)
    training = EvaluationSet(config, RealRows.of(table.reset_index(drop=True)))
    return Adviser(config, training, 25_600, [gap(0.06)])


def test_more_rows_come_first_and_then_a_pool_of_like_groups(adviser):
    found = [gap(0.5, "best", "worst")]
    first = adviser.next_step(Amendment(), "dp", found)
    assert first == Amendment({"rows": 100_000})
    second = adviser.next_step(first, "dp", found)
    assert second.pools == {"race": {"best": "best or good", "good": "best or good"}}
    assert adviser.next_step(second, "dp", found) is None


def test_repair_is_tried_in_place_of_cutting_edges(adviser):
    step = adviser.next_step(Amendment({"method": "cut"}), "dp", [gap(0.2, "a", "b")])
    assert step == Amendment({"method": "repair"})


def test_no_group_is_pooled_for_a_gap_between_large_ones(adviser):
    assert adviser.next_step(Amendment(), "dp", [gap(0.2, "a", "b")]) is None


def test_a_tolerance_is_as_wide_as_the_lack_of_utility_and_never_near_the_real_gap(adviser):
    steps = [adviser.next_step(Amendment(), "dp", [utility(kept)]) for kept in (0.49, 0.3, -0.5)]
    assert [step.settings["tolerance"] for step in steps] == [0.06, 0.13, 0.17]


@pytest.mark.parametrize(
    ("finding", "gates"),
    [
        (gap(0.083), {"dp": 0.09}),
        (gap(0.25), None),  # the large groups' real gap is 0.3
        (utility(0.417), {"utility": 0.41}),
        (utility(0.1), None),
        (utility(-0.1), None),
    ],
)
def test_a_gate_gives_way_only_while_it_means_something(adviser, finding, gates):
    assert adviser.widened(Amendment(), [finding]) == (gates and Amendment(gates=gates))


def test_a_section_of_the_advice_can_replace_the_owners():
    columns = {"race": {"map": {"Best": "best"}}, "age": {"cuts": [40]}}
    own = ROLES | {"columns": columns, "tolerance": 0.04, "gates": {"cf": 0.07, "strict": True}}
    pools = {"race": {"best": "both", "good": "both"}}
    amendment = Amendment({"tolerance": 0.1}, {"utility": 0.4}, pools)
    merged = config_from(own | amendment.as_config(config_from(own)))
    assert merged.gates == amendment.applied(config_from(own)).gates
    assert (merged.gates.dp, merged.gates.cf, merged.gates.strict) == (0.13, 0.13, True)
    assert merged.columns["race"].map == dict.fromkeys(["Best", "best", "good"], "both")
    assert merged.cuts == {"age": [40]}
