"""Google's dp-accounting on the reads of a fit."""

import json
import sys
from pathlib import Path

import dp_accounting


def epsilon_of(reads: list[dict], delta: float) -> float:
    """It works each count's cost out from its noise. A choice's cost it has to take as given."""
    accountant = dp_accounting.rdp.RdpAccountant(orders=[1 + n / 20 for n in range(1, 4_000)])
    for read in reads:
        if read["mechanism"] == "exponential":
            accountant.compose(dp_accounting.ZCDpEvent(read["rho"]))
        else:
            accountant.compose(dp_accounting.GaussianDpEvent(read["scale"] / read["sensitivity"]))
    return accountant.get_epsilon(delta - sum(read["delta"] for read in reads))


if __name__ == "__main__":
    Path("answer.json").write_text(json.dumps({"epsilon": epsilon_of(**json.loads(sys.argv[2]))}))
