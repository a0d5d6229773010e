"""Random sequences of runs, rollbacks, revocations and pruning, against a model of latest."""

import random

import pytest
from nights import night

from fairrelease import InputError
from fairrelease.catalog.maintenance import prune, revoke, roll_back
from fairrelease.catalog.releases import Releases
from fairrelease.catalog.state import read_pointer


class Model:
    """Releases are numbered as they are made. Those of one source have the same file."""

    def __init__(self):
        self.sources, self.behind, self.revoked = {}, set(), set()
        self.latest = self.replaced = None

    def sound(self):
        return [n for n, source in self.sources.items() if source not in self.revoked]

    def run(self, n, source, force):
        same = {m for m in self.sources if self.sources[m] == source}
        if source in self.revoked:
            return "Blocked"
        if same and not force and (same <= self.behind or same & {self.latest, self.replaced}):
            return "Unchanged"
        self.sources[n], self.latest, self.replaced = source, n, None
        return "Published"

    def roll_back(self, n):
        newer = {m for m in self.sound() if m > n}
        unwanted = {self.sources[m] for m in newer} - {self.sources[n]}
        self.behind |= newer | {m for m in self.sources if self.sources[m] in unwanted}
        self.behind -= {n}
        if n != self.latest:
            self.latest, self.replaced = n, self.latest

    def revoke(self, n):
        self.revoked.add(self.sources[n])
        if self.latest not in self.sound():
            self.latest, self.replaced = max(set(self.sound()) - self.behind, default=None), None


@pytest.mark.parametrize("seed", range(12))
def test_latest_is_what_the_model_says(tmp_path, seed):
    chance, model = random.Random(seed), Model()
    releases, source = Releases(tmp_path / "releases/loans"), "A"
    for n in range(1, 26):
        steps = {"new source": 6, "same source": 2, "force": 1, "back": 3, "revoke": 1, "prune": 1}
        (step,) = chance.choices(list(steps), list(steps.values())) if model.sources else ["force"]
        chosen = chance.choice(list(model.sources) or [None])
        if step == "back" and chosen not in model.sound():
            with pytest.raises(InputError, match="revoked"):
                roll_back(releases, str(chosen))
        elif step == "back":
            roll_back(releases, str(chosen))
            model.roll_back(chosen)
        elif step == "revoke":
            revoke(releases, str(chosen), "wrong")
            model.revoke(chosen)
        elif step == "prune":
            for gone in map(
                int, prune(releases, chance.randint(1, 3), None, dry_run=False).releases
            ):
                assert gone != model.latest
                assert gone not in model.behind.intersection(model.sound())
                del model.sources[gone]
        else:
            source = chance.choice("ABCDE") if step == "new source" else source
            ending = night(tmp_path, str(n), source, force=step == "force")
            assert ending.startswith(model.run(n, source, step == "force")), (n, step)

        assert read_pointer(releases.store).release_id == (model.latest and str(model.latest))
        if model.latest:
            assert releases.table("dp").dp[0] == model.sources[model.latest]
        stored = {key.split("/")[1] for key in releases.store.listing("releases/") if "data" in key}
        assert stored == set(map(str, model.sound()))
