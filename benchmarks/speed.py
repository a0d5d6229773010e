"""Our speed as ratios to the peers' and to our own, all in one run with equal threads."""

import argparse
import time
from collections.abc import Callable
from statistics import median

import pandas as pd
import torch

from benchmarks.comparison import PEERS, fit_peer
from benchmarks.simulated import ROLES, wide_table
from benchmarks.tables import config_of, load
from fairrelease.decaf import Decaf

_SAMPLE_ROWS = 200_000


def seconds(work: Callable[[int], object], repeats: int = 3) -> float:
    """The median over seeds."""
    times = []
    for seed in range(repeats):
        start = time.perf_counter()
        work(seed)
        times.append(time.perf_counter() - start)
    return median(times)


def fit(table: pd.DataFrame, target: str, protected: list[str], **settings: str | int) -> Decaf:
    return Decaf(device="cpu", **settings).fit(table, target=target, protected=protected)


def matrix_limit(model: Decaf) -> float:
    """Seconds that a sample's arithmetic would take at the speed of one large matrix product."""
    square = torch.rand(2048, 2048)
    speed = 2 * len(square) ** 3 / seconds(lambda _: square @ square, 7)
    mechanisms = [m for m in model.trained.mechanisms if m.parents]
    operations = sum(
        2 * m.outputs.numel() + len(m.parents) * len(m.hidden_bias) for m in mechanisms
    )
    return operations * _SAMPLE_ROWS / speed


def show(work: str, ratio: float, against: str) -> None:
    print(f"{work:<42}{ratio:6.2f} {against}", flush=True)


def against_peers(peers: list[str]) -> None:
    train, _ = load("adult", 0)
    adult = train, "income", ["sex"]
    model = fit(*adult)
    default = seconds(lambda seed: fit(*adult, seed=seed))
    likelihood = seconds(lambda seed: fit(*adult, seed=seed, objective="likelihood"))
    sampling = seconds(lambda seed: model.sample(_SAMPLE_ROWS, seed=seed))
    print(f"Adult: fit {default:.1f} s, likelihood {likelihood:.1f} s, sampling {sampling:.2f} s")
    show("Sampling", matrix_limit(model) / sampling, "of the matrix-multiply limit")

    files, config = model.to_files(), config_of("adult")
    for definition in ["ftu", "dp", "cf"]:

        def one_more(_: int, definition: str = definition) -> None:
            fresh = Decaf.from_files(files, device="cpu")
            fresh.sample(len(train), fairness=config.fairness(definition))

        show(f"One more definition, {definition}", seconds(one_more) / default, "of a fit")

    for peer in peers:
        theirs, _ = fit_peer(peer, train, config.fairness("dp"), _SAMPLE_ROWS, seed=0)
        show("Fit, default", theirs["fit"] / default, f"times as fast as {peer}")
        show("Fit, likelihood", theirs["fit"] / likelihood, f"times as fast as {peer}")
        show("Sampling", theirs["sample"] / sampling, f"times as fast as {peer}")


def scaling() -> None:
    def fitting(n_rows: int, n_columns: int) -> float:
        table = wide_table(n_rows, n_columns)
        return seconds(lambda seed: fit(table, ROLES["target"], ROLES["protected"], seed=seed))

    base = fitting(30_000, 15)
    show("Fit, 10 times the rows (30,000 x 15)", fitting(300_000, 15) / base, "times as long")
    show("Fit, 4 times the columns (30,000 x 15)", fitting(30_000, 60) / base, "times as long")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=["TabularARGN", "authors"])
    peers = parser.parse_args().peers
    print(f"{torch.get_num_threads()} threads")
    against_peers(peers)
    scaling()
