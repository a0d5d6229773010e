"""Draw rows from a Bayesian network with pgmpy, or search a table's graph with causal-learn."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd


def simulate(path: str, n_rows: int, seed: int) -> dict[str, Any]:
    from pgmpy.readwrite import BIFReader

    network = BIFReader(path).get_model()
    rows = network.simulate(n_rows, seed=seed, show_progress=False)
    rows[sorted(rows)].astype(str).to_parquet("made/rows.parquet")
    return {"edges": list(network.edges)}


def search(algorithm: str) -> dict[str, Any]:
    """Measurements get the Gaussian test and score, on logarithms; states the discrete ones."""
    from causallearn.search.ConstraintBased.PC import pc
    from causallearn.search.ScoreBased.GES import ges

    table = pd.read_parquet("table.parquet")
    is_measured = table.select_dtypes(object).empty
    data = (np.log(table) if is_measured else table.rank(method="dense").astype(int) - 1).to_numpy()
    start = time.perf_counter()
    if algorithm == "PC":
        marks = pc(data, 0.01, "fisherz" if is_measured else "chisq", show_progress=False).G.graph
    else:
        marks = ges(data, "local_score_BIC" if is_measured else "local_score_BDeu")["G"].graph
    seconds = time.perf_counter() - start
    leads = (marks == -1) | (marks == 1) & (marks.T == 1)  # -1 is an edge's tail, and 1 its head
    return {"edges": table.columns.to_numpy()[np.argwhere(leads)].tolist(), "seconds": seconds}


if __name__ == "__main__":
    task, request = sys.argv[1], json.loads(sys.argv[2])
    answer = simulate(**request) if task == "simulate" else search(task)
    Path("answer.json").write_text(json.dumps(answer))
