"""A simulated table of any size. It needs only numpy and pandas."""

import numpy as np
import pandas as pd

ROLES = {"protected": ["group"], "target": "outcome", "favourable": "yes"}


def wide_table(n_rows: int, n_columns: int) -> pd.DataFrame:
    """A group, then numbers and categories in turn with up to three parents, then an outcome."""
    random = np.random.default_rng(0)
    causes = [random.choice([-1.0, 1.0], n_rows)]
    columns = {"group": np.where(causes[0] > 0, "a", "b")}
    for index in range(1, n_columns - 1):
        parents = random.choice(index, min(index, 3), replace=False)
        cause = sum(random.uniform(-0.8, 0.8) * causes[parent] for parent in parents)
        cause += random.normal(size=n_rows)
        causes.append(cause / cause.std())
        category = np.array(list("abcdef"))[np.digitize(cause, [-1.5, -0.7, 0, 0.5, 1.2])]
        columns[f"x{index}"] = cause.round(2) if index % 2 else category
    merit = 0.5 * causes[0] + sum(causes[1:6]) + random.logistic(size=n_rows)
    return pd.DataFrame(columns | {"outcome": np.where(merit > 0, "yes", "no")})
