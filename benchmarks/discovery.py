"""Discovery on tables whose graph is known, beside causal-learn's PC and GES."""

import argparse
import re
import time

import networkx as nx
import pandas as pd

from benchmarks.downloads import data_folder
from benchmarks.graphs import compare
from benchmarks.peers import ask
from benchmarks.study import Row, Study, means
from fairrelease.decaf import discover

_TABLES = ["asia", "sachs", "child", "alarm", "sachs, measured"]
_ROWS = 5_000


def table_and_truth(name: str, seed: int) -> tuple[pd.DataFrame, nx.DiGraph]:
    if name.endswith("measured"):
        folder = data_folder("sachs") / "sachs"
        rows = pd.read_csv(folder / "measurements.tsv", sep="\t").sample(_ROWS, random_state=seed)
        edges = re.findall(r"(\w+) --> (\w+)", (folder / "graph.txt").read_text())
    else:
        path = (data_folder("networks") / f"networks/{name}.bif").resolve()
        request = {"path": str(path), "n_rows": _ROWS, "seed": seed}
        answer, made = ask("causal", "simulate", pd.DataFrame(), **request)
        rows, edges = made["rows"], answer["edges"]
    return rows.sample(frac=1, axis=1, random_state=seed), nx.DiGraph(edges)  # order is no hint


def ours(name: str, algorithm: str, seed: int) -> list[Row]:
    table, truth = table_and_truth(name, seed)
    start = time.perf_counter()
    graph = discover(table, algorithm=algorithm.lower(), resamples=0)
    figures = {"Seconds": time.perf_counter() - start}
    return [
        {"Table": name, "Search": f"fairrelease {algorithm}", **compare(graph, truth), **figures}
    ]


def theirs(name: str, algorithm: str, seed: int) -> list[Row]:
    table, truth = table_and_truth(name, seed)
    answer, _ = ask("causal", algorithm, table)
    figures = compare(nx.DiGraph(answer["edges"]), truth) | {"Seconds": answer["seconds"]}
    return [{"Table": name, "Search": f"causal-learn {algorithm}", **figures}]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=_TABLES, default=_TABLES)
    study, args = Study.from_command_line(parser, "discovery", n_seeds=3)
    cases = [(name, algorithm) for name in args.only for algorithm in ["GES", "PC"]]
    rows = pd.concat(study.run(search, cases) for search in [ours, theirs])
    rows = pd.concat([rows, rows.assign(Table="mean")])
    table = means(rows, ["Table", "Search"], spread=False)
    study.table("discovery", table.loc[[*args.only, "mean"]])
