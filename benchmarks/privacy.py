"""How often the privacy gates block a clean release, and whether they agree with Anonymeter."""

import argparse

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.study import Row, Study, means
from benchmarks.tables import EXAMPLES, config_of
from fairrelease.auditing.auditor import audit_table
from fairrelease.auditing.findings import Finding
from fairrelease.auditing.gate import Trial
from fairrelease.auditing.gates import GATES
from fairrelease.auditing.real import ExactReference, ExactRows, Reference
from fairrelease.decaf import Decaf
from fairrelease.decaf.schema.rows import RealRows
from fairrelease.decaf.schema.scales import primitive_table, scales_of
from fairrelease.ingest.table import read_source

_ATTACKED_ROWS = 10_000  # Anonymeter takes minutes on more


def _release(name: str, seed: int, n_rows: int | None = None) -> tuple[Reference, pd.DataFrame]:
    """A dp dataset, and the real rows. The seed also draws the people who are held out."""
    config = config_of(name)
    source = read_source(config)
    real = source.key.rows(source.modelled_rows, source.rows)
    real = RealRows(real.table[:n_rows], real.people[:n_rows])
    is_held_out = (np.random.default_rng(seed).random(real.people.max() + 1) < 0.2)[real.people]
    train, held_out = (
        RealRows(real.table[side].reset_index(drop=True), real.people[side])
        for side in (~is_held_out, is_held_out)
    )
    roles = {"target": config.target, "protected": config.protected}
    people, public = pd.Series(train.people), config.published_labels
    model = Decaf(seed=seed).fit(train.table, entity_key=people, public=public, **roles)
    table = model.sample(len(real.table), fairness=config.fairness("dp"))
    rows = ExactRows(train.primitive, train.primitive, held_out.primitive)
    reference = ExactReference(config, rows, len(real.table), scales_of(real.table))
    return reference, primitive_table(table)


def _gates(real: Reference, table: pd.DataFrame) -> list[Finding]:
    attacks = [gate for gate in GATES if gate.name == "privacy"]
    return audit_table(Trial(real, "dp", table, [real.config.target]), attacks).findings


def clean(name: str, seed: int) -> list[Row]:
    real, table = _release(name, seed)
    found = _gates(real, table)
    figures = {gate.title: gate.figure.value / gate.threshold for gate in found}
    return [{"table": name, **figures, "blocked": any(gate.problem for gate in found)}]


def planted(seed: int) -> list[Row]:
    real, table = _release("adult", seed, _ATTACKED_ROWS)
    train, rows = real.train.table, []
    disguised = train.assign(fnlwgt=train.fnlwgt + 1, age=train.age + 1)
    for name, leaked in {
        "clean": train[:0],
        "5% of the training rows": train[: len(train) // 20],
        "half of them": train[: len(train) // 2],
        "all, with age and weight raised by 1": disguised,
        "all of them": train,
    }.items():
        candidate = pd.concat([leaked, table[len(leaked) :]], ignore_index=True)
        ours = {gate.title: gate for gate in _gates(real, candidate)}
        sides = {"train": train, "control": real.rows.held_out.table, "release": candidate}
        stacked = pd.concat(sides, names=["side", None]).reset_index(level="side")
        theirs, _ = peers.ask("attacks", "anonymeter", stacked, secrets=["occupation", "age"])
        rows.append(
            {
                "release": name,
                "singling out": ours["singling out"].figure.value,
                "Anonymeter's singling out": theirs["singling_out"],
                "inference": ours["inference"].figure.value,
                "Anonymeter's inference": theirs["inference"],
                "blocked": any(gate.problem for gate in ours.values()),
            }
        )
    return rows


if __name__ == "__main__":
    tables = sorted(path.stem for path in EXAMPLES.glob("*.yaml"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*tables, "planted"])
    study, args = Study.from_command_line(parser, "privacy", n_seeds=5)
    asked = args.only or [*tables, "planted"]
    if names := [(name,) for name in asked if name != "planted"]:
        rows = study.run(clean, names).groupby("table")
        worst = rows.max().round(2).assign(blocked=rows["blocked"].sum())
        study.table("clean-figures-over-thresholds-at-worst", worst.astype("str"))
    if "planted" in asked:
        study.table("planted", means(study.run(planted), ["release"], spread=False))
