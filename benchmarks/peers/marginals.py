"""OpenDP's AIM or MST on a table of codes, all of which they are told are public."""

import json
import sys
import time
from pathlib import Path

import opendp.prelude as library
import polars as pl


def rho_of(epsilon: float, delta: float) -> float:
    def epsilon_of(rho: float) -> float:
        space = library.atom_domain(T=int), library.absolute_distance(T=int)
        gaussian = library.m.make_gaussian(*space, (2 * rho) ** -0.5)
        return library.c.make_zCDP_to_approxDP(gaussian).map(1).epsilon(delta)

    return library.binary_search(lambda own: epsilon_of(own) <= epsilon, (1e-6, 10.0))


def fit(codes: pl.DataFrame, peer: str, rho: float) -> tuple[object, float]:
    start, unit = time.process_time(), library.unit_of(contributions=1)
    context = library.Context.compositor(codes.lazy(), unit, library.loss_of(rho=rho), 1)
    keys = {name: list(range(codes[name].max() + 1)) for name in codes.columns}
    algorithm = {
        "AIM": library.mbi.AIM(),
        "short AIM": library.mbi.AIM(queries=2, rounds=codes.width),
        "MST": library.mbi.MST(),
    }[peer]
    fitted = context.query().contingency_table(keys=keys, algorithm=algorithm).release()
    return fitted, time.process_time() - start


def synthesize(peer: str, epsilon: float, delta: float) -> dict[str, float]:
    library.enable_features("contrib")
    codes, rho = pl.read_parquet("table.parquet"), rho_of(epsilon, delta)
    for tries in range(10):
        try:
            fitted, seconds = fit(codes, peer, rho * (1 - tries / 10_000))
        except library.OpenDPException as error:
            # For some budgets, its own shares add up to one last bit too many.
            if "insufficient budget" not in str(error):
                raise
        else:
            fitted.synthesize(len(codes)).write_parquet("made/codes.parquet")
            return {"fit": seconds}
    raise RuntimeError(f"{peer} could not share its budget out.")


if __name__ == "__main__":
    Path("answer.json").write_text(json.dumps(synthesize(sys.argv[1], **json.loads(sys.argv[2]))))
