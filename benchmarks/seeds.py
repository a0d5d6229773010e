"""Repeat a measurement over seeds, one process to a core, and print the means."""

from collections.abc import Callable, Iterable
from typing import Any

import pandas as pd
from joblib import Parallel, delayed

Row = dict[str, Any]


def over_seeds(measure: Callable[..., list[Row]], n_seeds: int, *arguments: Any) -> pd.DataFrame:
    """The rows of measure(*arguments, seed) for every seed."""
    jobs = (delayed(measure)(*arguments, seed) for seed in range(n_seeds))
    return pd.DataFrame([row for rows in Parallel(n_jobs=-1)(jobs) for row in rows])


def show_means(title: str, rows: pd.DataFrame, by: Iterable[str]) -> None:
    means = rows.groupby(list(by), sort=False).mean()
    print(f"\n{title}\n{means.to_string(float_format='{:.4f}'.format, na_rep='')}", flush=True)
