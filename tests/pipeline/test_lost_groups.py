from types import SimpleNamespace

import pandas as pd
import pytest

from fairrelease.auditing.findings import Finding, GroupRate
from fairrelease.auditing.results import RARE, Audit
from fairrelease.decaf.fairness.attributes import Attribute
from fairrelease.decaf.fairness.definitions import POOL
from fairrelease.pipeline.history import lost_groups

TRAIN = pd.DataFrame(
    {
        "sex": ["f"] * 20 + ["m"] * 20 + ["x"] * 4,
        "age": [30] * 20 + [20, 30] * 12,
        "code": [1.0, 2.0] * 22,
        "black": [1] * 20 + [0] * 24,
        "asian": [0] * 42 + [1] * 2,
    }
)

FLAGS = ["black", "asian"]
ONE_FLAG = {"protected": ["black"], "attributes": [Attribute(["black"], is_one_hot=True)]}
TWO_FLAGS = {"protected": FLAGS, "attributes": [Attribute(FLAGS, is_one_hot=True)]}


def release_with(
    partition, group, *, judged=True, cuts=(25,), protected=("sex", "age"), attributes=()
):
    rate = GroupRate(partition=partition, group=group, judged=judged, rows=400)
    gate = Finding(gate="dp", figure=None, threshold=0.05, measure="", groups=[rate])
    return SimpleNamespace(
        config={"protected": protected, "columns": {"age": {"cuts": cuts}}},
        source=SimpleNamespace(attributes=attributes),
        datasets={"dp": SimpleNamespace(audit=Audit(definition="dp", gates=[gate]))},
    )


@pytest.mark.parametrize(
    ("partition", "group", "options"),
    [
        ("sex", "other", {}),
        ("sex", "x", {}),
        ("age", "65 and over", {"cuts": [65]}),
        ("sex & age", "f & under 25", {}),
        ("black / asian", "asian", TWO_FLAGS),
    ],
)
def test_a_judged_group_is_lost_once_none_or_a_rare_few_are_left(partition, group, options):
    last = release_with(partition, group, **options)
    assert lost_groups(last, TRAIN, rare_below=5) == [f"{group!r} of {partition}"]


@pytest.mark.parametrize(
    ("partition", "group", "options"),
    [
        ("sex", "f", {}),
        ("sex", "other", {"judged": False}),
        ("sex", RARE, {}),
        ("sex", POOL, {}),
        ("black", "not black", ONE_FLAG),
        ("black / asian", "black", TWO_FLAGS),
        ("sex & age", "m & under 25", {}),
        ("code", "1", {"protected": ["code"]}),
        ("race", "other", {"protected": ["race"]}),
    ],
)
def test_what_is_no_loss(partition, group, options):
    assert lost_groups(release_with(partition, group, **options), TRAIN, rare_below=5) == []


def test_a_column_that_can_no_longer_be_cut_is_left_to_the_schema():
    assert lost_groups(release_with("age", "under 25"), TRAIN.assign(age="old"), 5) == []
