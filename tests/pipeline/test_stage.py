"""Which settings make a stage run again."""

import pytest

from fairrelease.config import Affects, Config
from fairrelease.config.settings import first_steps
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.stage import cached

# Another value for each public setting, under the first step that has to notice it.
CHANGES = {
    Affects.SPLIT: {
        "protected": ["age"],
        "target": "sector",
        "favourable": ["no"],
        "entity_key": ["who"],
        "order_by": ["age"],
        "tables": {"visits": {"source": "visits.csv", "key": "who"}},
        "keep": ["age"],
        "columns": {"age": {"type": "drop"}},
        "rules": ["age > 20"],
        "rare_below": 9,
        "relations": False,
        "ignore_relations": ["age"],
        "weights": "amount",
        "privacy": {"epsilon": 1},
    },
    Affects.DISCOVER: {"seed": 1, "graph": {"algorithm": "pc"}},
    Affects.TRAIN: {"objective": "likelihood", "adversarial_loss": "minimax", "batch_rows": 9},
    Affects.GENERATE: {
        "explanatory": ["age"],
        "rows": 500,
        "publish_protected": False,
        "selection_rates": [0.1],
        "method": "repair",
        "tolerance": 0.1,
        "monotone": {"age": "increasing"},
        "subsets": [["age"]],
        "cut": {"criterion": "directed"},
    },
    Affects.AUDIT: {"gates": {"dp": 0.1}},
    Affects.PUBLISH: {
        "name": "other",
        "definitions": ["dp"],
        "description": "a",
        "license": "b",
        "creator": "c",
        "continue_days": 0,
        "url": "https://example.org/loans",
    },
}
FIRST_STEPS = {name: step for step, changes in CHANGES.items() for name in changes}


def test_every_public_setting_is_tried_here():
    assert first_steps(Config) == FIRST_STEPS


@pytest.mark.parametrize("name", FIRST_STEPS)
def test_a_changed_setting_misses_the_cache_from_its_step_on(name, make_config):
    first, missed = FIRST_STEPS[name], []
    usual = {"method": "cut" if name in ("method", "cut") else "repair"}
    usual |= {"entity_key": ["who"]} if name == "order_by" else {}
    before = Run(make_config(**usual))
    after = Run(make_config(**usual | {name: CHANGES[first][name]}))
    after.workspace = before.workspace
    for step in Affects:

        @cached(step)
        def work(run, step) -> int:
            missed.append((run, step))
            return step

        assert work(before, step) == work(after, step) == step
    assert [step for run, step in missed if run is after] == [s for s in Affects if s >= first]


def test_how_a_run_is_operated_misses_nothing_and_reproducing_reuses_nothing(make_config):
    calls = []

    @cached(Affects.PUBLISH)
    def work(run, *, progress=None) -> int:
        calls.append(run)
        return len(calls)

    assert work(Run(make_config())) == 1
    assert work(Run(make_config(schedule="0 2 * * *")), progress=print) == 1
    assert work(Run(make_config(), reuse=False)) == 2
    assert work(Run(make_config(device="cpu"))) == 3
