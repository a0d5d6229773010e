"""The search behind the baselines' settings. It scores on a fifth of the training rows."""

import argparse
from dataclasses import replace

from sklearn.model_selection import train_test_split

from benchmarks.paper import adult, credit
from benchmarks.paper.gans import Settings
from benchmarks.paper.measures import measures
from benchmarks.study import Row, Study, means
from benchmarks.tables import config_of, load

_RATES = [3e-4, 1e-3, 3e-3, 1e-2]
_CANDIDATES = {
    "GAN": [replace(adult.GANS["GAN"], rate=rate) for rate in _RATES],
    "WGAN-GP": [replace(adult.GANS["WGAN-GP"], rate=rate) for rate in _RATES],
    "FairGAN": [
        replace(adult.GANS["FairGAN"], rate=rate, blindness=weight)
        for rate, weight in [(1e-3, 0.5), (1e-3, 1), (1e-3, 2), (3e-3, 1), (3e-3, 4), (3e-3, 10)]
    ],
    "GAN per column": [replace(adult.PER_COLUMN, rate=rate) for rate in [1e-3, 2e-3, 8e-3]],
    "FairGAN, Credit": [
        replace(credit.FAIRGAN, rate=rate, steps=steps)
        for rate in [1e-3, 3e-3]
        for steps in [300, 600, 1_200]
    ],
}


def measure(name: str, settings: Settings, seed: int) -> list[Row]:
    on_credit = name.endswith("Credit")
    rows, _ = credit.two_groups(seed) if on_credit else load("adult", seed)
    sides = train_test_split(rows, test_size=0.2, random_state=seed)
    train, validation = (side.reset_index(drop=True) for side in sides)
    if on_credit:
        table = credit.fairgan_table(credit.inject(train, 0.5, seed), settings, seed)
        figures = measures("patient mlp", table, validation, config_of("credit").fairness("dp"))
    elif name in adult.GANS:
        table = adult.gan_table(train, settings, seed)
        figures = measures("mlp", table, validation, adult.roles("cf"))
    else:
        table = adult.per_column(train, settings, seed).sample(len(train))
        figures = measures("mlp", table, validation, adult.roles("cf"))
    tried = f"{settings.steps} steps, rate {settings.rate:g}, λ {settings.blindness:g}"
    return [{"Baseline": name, "Settings": tried, **figures}]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=_CANDIDATES, default=_CANDIDATES)
    study, args = Study.from_command_line(parser, "tuning", n_seeds=1)
    cases = [(name, settings) for name in args.only for settings in _CANDIDATES[name]]
    study.table("tuning", means(study.run(measure, cases), ["Baseline", "Settings"]))
