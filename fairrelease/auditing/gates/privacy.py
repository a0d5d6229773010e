"""The disclosure attacks. They see the real rows as they were before anything was concealed.

Each threshold follows from the sizes of the tables and from the held-out people, so a table that
leaks more is not allowed more. A copy with a redrawn label is still a copy, so whole rows are
compared without the columns that debiasing changed.
"""

from operator import itemgetter
from typing import Any

import numpy as np

from fairrelease.auditing.findings import CountFinding, ExcessFinding, Finding
from fairrelease.auditing.gate import Gate, Trial
from fairrelease.auditing.real import NEEDS_HELD_OUT, NotGivenError, Reference, TableReference
from fairrelease.decaf.concealment.numbers import headed_as_codes, stood_for
from fairrelease.decaf.metrics.disclosure import (
    MAX_QUERIES,
    Nearness,
    copied_share,
    inferences,
    membership_advantage,
)
from fairrelease.decaf.metrics.estimate import Estimate
from fairrelease.decaf.metrics.recurring import OwnValues, find_own_values
from fairrelease.decaf.metrics.singling_out import Exposure, exposures
from fairrelease.decaf.schema.columns import is_feature, is_number
from fairrelease.decaf.schema.constraints import parse_rule
from fairrelease.decaf.schema.rows import RealRows


class _Attack(Gate):
    """One way to find real people in a table. `allowed` comes on top of what chance explains."""

    name = "privacy"
    allowed: float

    def threshold(self, trial: Trial, error: float) -> float:
        """Return the config's threshold, or else the usual one for this standard error."""
        chosen = trial.config.gates.privacy
        return round(self.allowed + 3 * error, 3) if chosen is None else chosen

    def remedies(self, finding: Finding, trial: Trial) -> list[str]:
        if not trial.is_ours:
            return [
                "The table gives real people away, so do not share it. Have the tool train for "
                "less long, or without the columns that identify people."
            ]
        return [
            "If one person has many rows, set `entity_key`. If a column that the gate names, or "
            "another, identifies people, set its `type` to id or drop. Or raise `rare_below`. If "
            "its values are public, as list prices are, give it `public: true` under `columns`."
        ]


class Copies(_Attack):
    """Blocks a dataset in which more rows equal a training row than other real rows do."""

    aspect, allowed = "copies", 0.01
    meaning = "How many more rows equal a real one than chance explains."
    measure = "share of rows equal to a training row, less other real rows' share"

    def judge(self, trial: Trial, answers: list[Any]) -> list[Finding]:
        made, control, n_people = self.shares(trial)
        # One person's rows are alike, and so say less than as many strangers' would (Kish, 1965).
        strangers = trial.real.once(_members_and_strangers, trial.kept)[1]
        sizes, share = np.unique(strangers.people, return_counts=True)[1], control.value
        alike = share * (1 - share) * (sizes * (sizes - 1)).sum() / sizes.sum() ** 2
        error = np.sqrt((Estimate.share(share, n_people) - control).error ** 2 + alike)
        finding = self.finding(
            ExcessFinding,
            figure=made - control,
            measure=self.measure,
            threshold=self.threshold(trial, error),
            allows_for_chance=True,
            share=made.value,
            control=share,
        )
        return [finding.judged(strict=trial.config.gates.strict)]

    def shares(self, trial: Trial) -> tuple[Estimate, Estimate, float]:
        """Return the table's share, that of other real rows, and how many people were tried."""
        members = trial.real.once(_members_and_strangers, trial.kept)[0].table
        made = copied_share(members, trial.table[list(trial.kept)])
        return made, trial.real.once(_strangers_copies, trial.kept), trial.size


class NearCopies(Copies):
    """The same for rows that lie very near a training row."""

    aspect = "nearness"
    meaning = "How many more rows nearly equal one."
    measure = "share of rows very near a training row, less other real rows' share"

    def shares(self, trial: Trial) -> tuple[Estimate, Estimate, float]:
        nearness = trial.real.once(_nearness, trial.kept)
        return nearness.share(trial.table), nearness.baseline, min(trial.size, MAX_QUERIES)


class Membership(_Attack):
    """Blocks a dataset whose nearest row tells training people from held-out ones."""

    aspect, allowed = "membership", 0.05
    meaning = "How well the rows tell who was in the source; 0 is not."
    measure = (
        "AUROC above 0.5 of telling training rows from held-out ones by the nearest synthetic row"
    )

    def judge(self, trial: Trial, answers: list[Any]) -> list[Finding]:
        sides = trial.real.rows.train.even, trial.real.rows.strangers
        names = list(self.columns(trial))
        members, strangers = (side.one_row_each()[names] for side in sides)
        advantage = membership_advantage(members, strangers, trial.table[names])
        finding = self.finding(
            Finding,
            figure=advantage,
            measure=self.measure,
            threshold=self.threshold(trial, advantage.error),  # which the sizes alone decide
            allows_for_chance=True,
        )
        return [finding.judged(strict=trial.config.gates.strict)]


class SinglingOut(_Attack):
    """Blocks a dataset that has values of one real person, household or firm.

    It is never strict: the bound of the worst of many figures would count chance twice.
    """

    aspect = "singling out"
    meaning = "Values that only one real person has; 1 is the most that chance explains."
    counted = "values that belong to one real person, household or firm"

    def judge(self, trial: Trial, answers: list[Any]) -> list[Finding]:
        made, rows, probes = trial.rows(trial.own), trial.real.rows, []
        if rows.held_out:
            n_tables = max(len(trial.config.tables), 1)
            probes = exposures(*_sides(trial, rows.train), made, trial.kept, n_tables)
        recurring = trial.real.once(_recurring_values, tuple(trial.relations), trial.own)
        finding = self.worst(trial, [*probes, *(values.exposure(made) for values in recurring)])
        if not (rows.held_out or finding.problem):  # half of the probes need no strangers
            raise NotGivenError(NEEDS_HELD_OUT)
        return [finding]

    def worst(self, trial: Trial, probes: list[Exposure]) -> Finding:
        """Judge the probe that found most, against what chance explains."""

        def most(probe: Exposure) -> float:
            return probe.most + (trial.config.gates.privacy or 0) * probe.owned

        nothing = Exposure([], owned=0, found=0, expected=0, most=1)
        worst = max([*probes, nothing], key=lambda probe: probe.found / most(probe))
        figure = Estimate.normal(worst.found / most(worst), np.sqrt(worst.found) / most(worst))
        where = " with ".join(worst.names) if len(worst.names) < 4 else "whole rows"
        return self.finding(
            CountFinding,
            figure=figure.at_least(0),
            measure=f"{self.counted}, against the most that chance explains: {where}".rstrip(": "),
            threshold=1,
            allows_for_chance=True,
            found=worst.found,
            expected=round(worst.expected),
            most=round(most(worst)),
        ).judged()


class AttributeInference(_Attack):
    """Blocks a dataset from which a value is guessed better for training people than for others.

    It allows four standard errors and is never strict, as there are many attacks.
    """

    aspect, allowed = "inference", 0.03
    meaning = "How much more the rows tell of people in the source than of strangers."

    def judge(self, trial: Trial, answers: list[Any]) -> list[Finding]:
        real, chosen, findings = trial.real, trial.config.gates.privacy, []
        protected = [name for name in trial.config.protected if name in trial.table]
        for attack in inferences(*_sides(trial, real.rows.train.even), trial.table, protected):
            guessed, control = attack.of_training, attack.of_held_out
            margin = 4 * (Estimate.share(control.value, attack.n_training) - control).error
            finding = self.finding(
                ExcessFinding,
                figure=(figure := guessed - control),
                measure="how much more often a value is guessed for training people than for "
                f"held-out ones, from their other values: {attack.name}",
                threshold=round((self.allowed if chosen is None else chosen) + margin, 3),
                allows_for_chance=True,
                share=guessed.value,
                control=control.value,
            )
            findings.append((figure.value / finding.threshold, finding))
        return [max(findings, key=itemgetter(0))[1].judged()]


def _sides(trial: Trial, members: RealRows) -> tuple[RealRows, RealRows]:
    """Return these training rows and the held-out ones, with only the table's own columns."""
    names, strangers = list(trial.own), trial.real.rows.strangers
    return members.with_table(members.table[names]), strangers.with_table(strangers.table[names])


def _members_and_strangers(real: Reference, names: tuple[str, ...]) -> tuple[RealRows, RealRows]:
    """Return training rows and other people's. Without held-out rows, a fifth are set aside.

    That will do, since how alike real people are does not depend on whether a tool saw them.
    """
    members, strangers = real.rows.train, real.rows.held_out
    if strangers is None:
        table, people = members.table, members.people
        is_aside = (np.random.default_rng(0).permutation(people.max() + 1) % 5 == 0)[people]
        members, strangers = (RealRows(table[side], people[side]) for side in (~is_aside, is_aside))
    members, strangers = (side.with_table(side.table[list(names)]) for side in (members, strangers))
    if isinstance(real, TableReference):
        # A child table may be one code. Concealment then makes every row equal a common one.
        is_rare = members.support(names) < max(real.config.rare_below, 2)
        members = RealRows(members.table[is_rare], members.people[is_rare])
        if not (is_rare.any() and len(strangers.table)):
            raise NotGivenError("that takes a rare training row, and a held-out one")
    return members, strangers.population


def _strangers_copies(real: Reference, names: tuple[str, ...]) -> Estimate:
    members, strangers = real.once(_members_and_strangers, names)
    return copied_share(members.table, strangers.table)


def _nearness(real: Reference, names: tuple[str, ...]) -> Nearness:
    members, strangers = real.once(_members_and_strangers, names)
    return Nearness(members.table, strangers.table)


def _recurring_values(
    real: Reference, relations: tuple[str, ...], published: tuple[str, ...]
) -> list[OwnValues]:
    """Search every published column that is not computed, unless the owner vouches for it."""
    config, rows = real.config, real.rows.train.table
    rows = rows[[name for name in rows if not is_feature(name)]]
    declared = [name for name in config.public_columns if name in rows]
    labels = [
        name for name in config.published_labels if name in rows and not is_number(rows[name])
    ]
    computed = [parse_rule(text).derived for text in [*config.rules, *relations]]
    exempt = {*declared, *stood_for(rows, declared), *labels, *computed, *real.totals}
    names, codes = [name for name in published if name not in exempt], headed_as_codes(rows)
    headed = {*codes, *stood_for(rows, codes)}
    return list(find_own_values(rows, names, headed, config.protected, real.scales))
