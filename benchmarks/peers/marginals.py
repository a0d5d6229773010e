"""OpenDP's AIM or MST on a table of codes, all of which they are told are public."""

import json
import sys
import time
from pathlib import Path

import opendp.prelude as library
import polars as pl


def synthesize(peer: str, epsilon: float, delta: float) -> dict[str, float]:
    library.enable_features("contrib")
    codes = pl.read_parquet("table.parquet")
    gaussian = library.m.make_gaussian(
        library.atom_domain(T=int), library.absolute_distance(T=int), 1
    )

    def epsilon_of(rho: float) -> float:
        scaled = library.m.make_gaussian(*gaussian.input_space, (2 * rho) ** -0.5)
        return library.c.make_zCDP_to_approxDP(scaled).map(1).epsilon(delta)

    rho = library.binary_search(lambda own: epsilon_of(own) <= epsilon, (1e-6, 10.0))
    start = time.process_time()
    context = library.Context.compositor(
        codes.lazy(),
        library.unit_of(contributions=1),
        library.loss_of(rho=rho),
        split_evenly_over=1,
    )
    keys = {name: list(range(codes[name].max() + 1)) for name in codes.columns}
    algorithm = {"AIM": library.mbi.AIM, "MST": library.mbi.MST}[peer]()
    fitted = context.query().contingency_table(keys=keys, algorithm=algorithm).release()
    seconds = time.process_time() - start
    fitted.synthesize(len(codes)).write_parquet("made/codes.parquet")
    return {"fit": seconds}


if __name__ == "__main__":
    Path("answer.json").write_text(json.dumps(synthesize(sys.argv[1], **json.loads(sys.argv[2]))))
