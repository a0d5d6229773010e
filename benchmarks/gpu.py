"""Fit, repair and sample on a GPU, and with the same code on 2 CPU threads.

It needs only decaf/ and its libraries: run `python -m benchmarks.gpu` in a bare clone.
"""

import argparse
import time

import pandas as pd
import torch

from benchmarks.simulated import ROLES, wide_table
from decaf import Decaf, Fairness  # by its folder, since fairrelease need not be installed


def timings(table: pd.DataFrame, device: str) -> pd.Series:
    """Seconds for each step. Each ends by reading from the device, so none is left queued."""
    model, marks = Decaf(device=device), [time.perf_counter()]
    model.fit(table, target=ROLES["target"], protected=ROLES["protected"]).sample(1)
    marks.append(time.perf_counter())
    model.sample(1, fairness=Fairness("dp", **ROLES))
    marks.append(time.perf_counter())
    model.sample(len(table), fairness=Fairness("dp", **ROLES))
    marks.append(time.perf_counter())
    steps = pd.Series(marks).diff()[1:].set_axis(["fit", "repair", "sample"])
    return pd.concat([steps, pd.Series({"all": steps.sum()})])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=50)
    parser.add_argument("--device", default="cuda")
    args = parser.parse_args()
    torch.set_num_threads(2)
    timings(wide_table(2_000, 8), args.device)  # loads the kernels
    table = wide_table(args.rows, args.columns)
    result = pd.DataFrame({"device": timings(table, args.device), "2 cores": timings(table, "cpu")})
    print(result.assign(ratio=result["2 cores"] / result["device"]).round(2))
