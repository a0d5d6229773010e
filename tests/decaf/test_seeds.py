from dataclasses import dataclass, fields, replace

import numpy as np
import pandas as pd

from fairrelease.decaf import Fairness, Surrogate
from fairrelease.decaf.seeds import spelled_out


def test_every_field_of_a_request_counts(fair):
    cut, repair = fair("dp", method="cut"), fair("dp")
    changes = {
        "definition": "ftu",
        "protected": ["age"],
        "target": "sector",
        "favourable": "no",
        "explanatory": ["age"],
        "method": "cut",
        "cuts": {"age": [30]},
        "criterion": "directed",
        "surrogates": {("sex", "approved"): Surrogate("fixed", "male")},
        "ratio": 0,
        "selection_rates": [0.3],
        "tolerance": 0,
        "monotone": {"age": "increasing"},
        "subsets": [["age"]],
        "spelt_by": {"sex": ["sector"]},
        "withheld": ["sex"],
    }
    assert set(changes) == {field.name for field in fields(Fairness)}
    requests = [
        replace(cut if name in ("criterion", "surrogates") else repair, **{name: value})
        for name, value in changes.items()
    ]
    assert len({*map(spelled_out, [repair, *requests])}) == len(changes) + 1


def test_a_new_field_counts_once_it_is_used(fair):
    @dataclass(frozen=True)
    class Later(Fairness):
        margin: float | None = None

    usual = fair("dp")
    unused, used = (spelled_out(Later(**vars(usual), margin=margin)) for margin in [None, 0.1])
    assert spelled_out(usual) == unused != used


def test_equal_requests_are_spelled_alike(fair):
    plain = fair(
        "dp", favourable={"a", "b"}, cuts={"x": [25], "y": [1]}, subsets=[["x"]], ratio=0.5
    )
    other = fair(
        "dp",
        protected=("sex",),
        favourable=frozenset("ba"),
        cuts={"y": (1.0,), "x": np.array([25])},
        subsets=[pd.Index(["x"])],
        ratio=np.float64(0.5),
    )
    assert spelled_out(plain) == spelled_out(other)
    assert spelled_out({*"fedcba"}) == spelled_out([*"abcdef"])  # whatever this process's hashes
