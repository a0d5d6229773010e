"""OpenDP's AIM or MST on a table of codes, all of which they are told are public."""

import json
import sys
import time
from pathlib import Path

import opendp.prelude as library
import polars as pl
from opendp.extras.mbi import _mst


def rho_of(epsilon: float, delta: float) -> float:
    def epsilon_of(rho: float) -> float:
        space = library.atom_domain(T=int), library.absolute_distance(T=int)
        gaussian = library.m.make_gaussian(*space, (2 * rho) ** -0.5)
        return library.c.make_zCDP_to_approxDP(gaussian).map(1).epsilon(delta)

    return library.binary_search(lambda own: epsilon_of(own) <= epsilon, (1e-6, 10.0))


def synthesize(peer: str, epsilon: float, delta: float) -> dict[str, float]:
    library.enable_features("contrib")
    # MST leaves one last bit for rounding, and then often finds its own budget too small.
    _mst.prior = lambda share: share * (1 - 1e-9)
    codes, loss = pl.read_parquet("table.parquet"), library.loss_of(rho=rho_of(epsilon, delta))
    keys = {name: list(range(codes[name].max() + 1)) for name in codes.columns}
    algorithm = {
        "AIM": library.mbi.AIM(),
        "short AIM": library.mbi.AIM(queries=2, rounds=codes.width),
        "MST": library.mbi.MST(),
    }[peer]
    start = time.process_time()
    context = library.Context.compositor(codes.lazy(), library.unit_of(contributions=1), loss, 1)
    fitted = context.query().contingency_table(keys=keys, algorithm=algorithm).release()
    seconds = time.process_time() - start
    # Its other method, "round", invents strong links between columns.
    fitted.synthesize(len(codes), "sample").write_parquet("made/codes.parquet")
    return {"fit": seconds}


if __name__ == "__main__":
    Path("answer.json").write_text(json.dumps(synthesize(sys.argv[1], **json.loads(sys.argv[2]))))
