"""Bound epsilon from below, by telling fits of a table from fits of it with one more person.

The attacker knows both tables, and sees every noisy count, of which a model is only a function.
Half the fits choose the attack's cutoff. The others bound its error rates (Clopper and Pearson, at
95% together), and so epsilon (Jagielski, Ullman and Oprea, 2020).
"""

import argparse
from dataclasses import asdict
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.special import log_softmax
from scipy.stats import beta

from benchmarks import peers
from benchmarks.study import Row, Study
from fairrelease.decaf.private import noise
from fairrelease.decaf.private.budget import Allowance, Guarantee
from fairrelease.decaf.private.curator import Account, Census
from fairrelease.decaf.private.domain import Domain, Plan
from fairrelease.decaf.private.survey import survey
from fairrelease.decaf.simulation import lending

_CLAIM, _PEOPLE, _CAP = Guarantee(1), 1_500, 3
_PERSON = {"sex": "female", "income": 30_000, "approved": "yes"}
_ADDED = {
    "an outlier": [_PERSON | {"income": 10**12}],
    "a category of one person": [_PERSON | {"sex": "other"}],
    "a person with 200 rows": [_PERSON] * 200,
}
_CUTS = {"as shipped": 1, "cut to a thirtieth": 30}


def _fit(added: list[dict], cap: int, cut: float, dictated: list | None = None) -> list[tuple]:
    """Every read's mechanism, exact counts and answer. `dictated` gives the answers instead."""
    table = lending(_PEOPLE, seed=0)[list(_PERSON)]
    table = pd.concat([table, pd.DataFrame(added)], ignore_index=True) if added else table
    tape: list[tuple] = []

    class Tapped(Account):
        def ask(self, step, about, how, rows, exact):
            answer = super().ask(step, about, how, rows, exact)
            tape.append(
                (how, exact, dictated[len(tape)][2] if dictated else answer, self.reads[-1])
            )
            return tape[-1][2]

    allowance = Allowance(_CLAIM.rho * cut**2, _CLAIM.delta / 2)
    census = Census(np.arange(len(table)).clip(max=_PEOPLE), table.__getitem__, Tapped(allowance))
    blanks = [Domain.of_type(column) for _, column in table.items()]
    # For speed. These bear on which questions are asked, and not on any one's noise or reach.
    with (
        patch("fairrelease.decaf.private.survey._STEPS", 1),
        patch("fairrelease.decaf.private.stand_ins._TRIAL_ROWS", 500),
    ):
        survey(census, Plan(blanks, "approved", "yes", ["sex"], is_keyed=True, rows_per_person=cap))
    return tape


def _log_likelihood(how: noise.NoiseMechanism, exact: list | dict, answer: list | dict) -> float:
    if how.name == "exponential":
        return float(log_softmax(np.array(exact) / how.scale)[answer].sum())
    if isinstance(answer, dict):
        if answer.keys() - exact.keys():
            return -1e9  # a value that this table lacks
        exact, answer = [exact[key] for key in answer], list(answer.values())
    return float(-((np.subtract(answer, exact) / how.scale) ** 2).sum() / 2)


def attack(case: str, noise_size: str, is_in: bool, seed: int) -> list[Row]:
    """The log-odds that the person was in, given the answers."""
    added, cut = _ADDED[case], _CUTS[noise_size]
    cap = min(len(added), _CAP)
    seen = _fit(added * is_in, cap, cut)
    other = _fit(added * (not is_in), cap, cut, dictated=seen)
    own, others = (sum(_log_likelihood(*read[:3]) for read in tape) for tape in (seen, other))
    score = own - others if is_in else others - own
    return [{"added": case, "noise": noise_size, "is_in": is_in, "seed": seed, "score": score}]


def lower_bound(fits: pd.DataFrame) -> float:
    def bound(some: pd.DataFrame, cutoff: float) -> float:
        is_wrong = ((some["score"] > cutoff) != some["is_in"]).groupby(some["is_in"])
        errors = beta.ppf(0.975, is_wrong.sum() + 1, is_wrong.size() - is_wrong.sum() + 1e-9)
        return float(np.log(((1 - _CLAIM.delta - errors) / errors[::-1]).max().clip(1)))

    choosing, bounding = (fits[fits["seed"] % 2 == half] for half in (0, 1))
    return bound(bounding, max(choosing["score"], key=lambda cutoff: bound(choosing, cutoff)))


def main() -> None:
    study, _ = Study.from_command_line(argparse.ArgumentParser(description=__doc__), "leakage", 150)
    cases = [(case, size, is_in) for case in _ADDED for size in _CUTS for is_in in (False, True)]
    bounds = study.run(attack, cases).groupby(["added", "noise"], sort=False).apply(lower_bound)
    study.table("lower bounds", bounds.round(2).unstack())
    reads = [asdict(read) for *_, read in _fit([], 1, 1)]
    answer, _ = peers.ask("accountant", "", pd.DataFrame(), reads=reads, delta=_CLAIM.delta)
    print(
        f"\nClaimed: {_CLAIM.epsilon}. By dp-accounting, {len(reads)} reads: "
        f"{answer['epsilon']:.4f}"
    )


if __name__ == "__main__":
    main()
