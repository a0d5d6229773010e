import numpy as np
import pandas as pd

from fairrelease.ingest.profile import clear_directions


def test_only_what_is_clear_and_steady_is_drafted():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(5_000, 4)), columns=["up", "down", "hump", "none"])
    table = table.assign(echo=table.up + random.normal(size=5_000), same=1.0, empty=np.nan)
    merit = table.up - 0.5 * table.down - (table.hump - 0.4) ** 2 + random.logistic(size=5_000)
    table.loc[:99, "down"] = np.nan
    assert clear_directions(table, (merit > 0).to_numpy()) == {
        "up": "increasing",
        "down": "decreasing",
    }
