"""A user's program, written against the first release. Never change it; add others beside it."""

import inspect
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import fairrelease
from fairrelease.cli import main
from fairrelease.decaf import Decaf, Fairness, InputError, Knowledge, Surrogate, discover
from fairrelease.flows.release import release
from fairrelease.flows.train import training


def command(*arguments):
    sys.argv = ["fairrelease", *arguments]
    try:
        main()
    except SystemExit as ended:
        return ended.code


random = np.random.default_rng(0)
sex, score = random.choice(["f", "m"], 1_500), random.integers(0, 20, 1_500)
hired = score + 4 * (sex == "m") + random.normal(0, 3, 1_500) > 12
table = pd.DataFrame({"sex": sex, "score": score, "hired": np.where(hired, "yes", "no")})

graph = discover(table, target="hired", knowledge=Knowledge(roots=["sex"]), resamples=0, seed=0)
Decaf(seed=1, objective="likelihood", device="cpu").fit(table, graph=graph).save("model")
model = Decaf.load("model", device="cpu")
roles = {"protected": ["sex"], "target": "hired", "favourable": "yes"}
as_men = {("sex", "hired"): Surrogate("fixed", value="m")}
for fairness in [
    Fairness("dp", **roles),
    Fairness("ftu", method="cut", surrogates=as_men, **roles),
]:
    made = model.sample(5_000, fairness=fairness, seed=2)
    assert np.ptp((made.hired == "yes").groupby(made.sex).mean()) < 0.06
assert set(model.sample(9, do={"sex": "f"}).sex) == {"f"}
assert issubclass(InputError, ValueError)

table.to_csv("people.csv", index=False)
settings = {"name": "people", "source": "people.csv", "destination": "out", **roles}
settings |= {"definitions": ["ftu"], "objective": "likelihood", "gates": {"ftu": 0.2}}
Path("people.yaml").write_text(json.dumps(settings))
assert command("check", "people.yaml") == 0
assert command("run", "people.yaml", "--release-id", "one") == 0
assert release("people.yaml", return_state=True).name == "Unchanged"
assert release("people.yaml", seed=1, rows=900, release_id="two", return_state=True).is_completed()
assert len(fairrelease.read("out/people", definition="ftu")) == 900
assert command("rollback", "out/people", "--to", "one", "--reason", "a test") == 0
assert command("pull", "out/people", "--definition", "ftu", "--out", "fair.csv") == 0
assert pd.read_csv("fair.csv").equals(fairrelease.read("out/people", "ftu", release="one"))
assert command("pull", "out/people", "--definition", "cf", "--out", "fair.csv") == 2
assert (release.name, training.name) == ("release", "train")
assert list(inspect.signature(training.fn).parameters)[:3] == ["workspace", "folder", "job"]
