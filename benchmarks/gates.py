"""How often the gates are wrong, on a simulated population whose true gaps are known.

Skill is alike in both groups. A proxy is normal around -1 in one group and +1 in the other, and
approval rises with skill + weight * proxy + favour * (-1 or +1). So the best model's DP gap and FTU
figure follow from the normal distribution, and can be set exactly.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from benchmarks.auditing import Auditor
from benchmarks.study import Row, Study
from fairrelease.core.config import Config
from fairrelease.core.sources.split import is_held_out
from fairrelease.decaf import Decaf

CONFIG = Config(
    name="simulated",
    source="unused",
    destination="unused",
    protected="group",
    target="approved",
    favourable="true",
)


def population(n_rows: int, seed: list[int], *, dp: float = 0, ftu: float = 0) -> pd.DataFrame:
    """Rows whose best model has this DP gap through the proxy, or this FTU figure directly."""
    random = np.random.default_rng(seed)
    side = random.choice([-1, 1], n_rows)
    skill, proxy = random.normal(size=n_rows), random.normal(side)
    shift, favour = ndtri((1 + dp) / 2), ndtri((1 + ftu) / 2)
    merit = skill + shift / np.sqrt(1 - shift**2) * proxy + favour * side
    return pd.DataFrame(
        {
            "group": np.where(side > 0, "a", "b"),
            "skill": skill,
            "proxy": proxy,
            "approved": random.random(n_rows) < expit(3 * merit),
        }
    )


def verdicts(n_rows: int, seed: int) -> list[Row]:
    source = population(n_rows, [seed, 0], dp=0.25)
    held_out = is_held_out(source, CONFIG)
    auditor = Auditor(CONFIG, source[~held_out], source[held_out])
    model = Decaf(seed=seed).fit(auditor.train, target=CONFIG.target, protected=CONFIG.protected)
    releases = {
        "dp, true gap 0": population(n_rows, [seed, 1]),
        "dp, by repair": model.sample(n_rows, fairness=CONFIG.fairness("dp")),
        "dp, true gap twice the threshold": population(n_rows, [seed, 2], dp=2 * CONFIG.gates.dp),
        "ftu, true gap twice the threshold": population(
            n_rows, [seed, 3], ftu=2 * CONFIG.gates.ftu
        ),
    }
    rows = []
    for name, table in releases.items():
        audit = auditor.audit(name.partition(",")[0], table)
        rows.append(
            {"release": name, "passed": not audit.problems, "blocked": bool(audit.problems)}
        )
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="How often the gates are wrong.")
    study, _ = Study.from_command_line(parser, "gates", n_seeds=20)
    for n_rows in [30_000, 2_000]:
        counts = study.run(verdicts, [(n_rows,)]).groupby("release", sort=False).sum()
        study.table(f"{n_rows}-source-rows", counts)
