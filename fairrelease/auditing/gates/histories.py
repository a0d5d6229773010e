"""Whether made-up histories look like real ones, and whether they give a real person's away.

Each gate takes the worst over all tables and columns, and so is never strict. Without histories,
none finds anything.
"""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from statistics import NormalDist
from typing import Any

import numpy as np
from scipy.stats import ks_2samp

from fairrelease.auditing.findings import Finding
from fairrelease.auditing.gate import Gate, Trial
from fairrelease.auditing.gates import fidelity, privacy
from fairrelease.auditing.real import NotGivenError, RealHistories, TableReference
from fairrelease.decaf.histories.features import earlier
from fairrelease.decaf.histories.linked import MAIN, Linked
from fairrelease.decaf.metrics.estimate import Estimate, effective_people
from fairrelease.decaf.metrics.sequences import Sequences, counts_of, label, persistence
from fairrelease.decaf.schema.columns import is_feature

_ALLOWED_OF_COUNTS, _ALLOWED_OF_PERSISTENCE = 0.03, 0.1  # on top of chance
_WRONGLY_BLOCKED = 0.001  # of clean tables, by all of a gate's figures together
_LEAST_PEOPLE = 30  # on whom a correlation rests, if it is to be judged


class _OfHistories(Gate):
    """Gives the worst of its `findings`, where there are histories."""

    def judge(self, trial: Trial, answers: list[Any]) -> list[Finding]:
        if trial.histories is None or (real := trial.real.rows.histories) is None:
            return []
        found = self.findings(trial, trial.histories, real)
        ranked = sorted(
            found, key=lambda f: f.figure.value / (f.threshold or 1e-9) if f.figure else 0
        )
        return [finding.judged() for finding in ranked[-1:]]

    @abstractmethod
    def findings(self, trial: Trial, made: Linked, real: RealHistories) -> Iterator[Finding]:
        """Yield one for each table or column."""

    def remedies(self, finding: Finding, trial: Trial) -> list[str]:
        if self.name == "privacy":
            return [
                "If a column that the gate names identifies people, set its `type` to id or drop "
                "under its table's `columns` or, if its values are public, give it `public: true` "
                "there. Or raise `rare_below`, or remove people whose histories are like no others."
            ]
        return [
            "Check each table's `order_by` and its columns' `type`, and give an exact relation "
            "under its `rules`. Leave out of `keep` any table's columns that teams do not use."
        ]


class Counts(_OfHistories):
    """Blocks a dataset whose people have other numbers of rows, or whose rows of children."""

    name, aspect = "fidelity", "counts of rows"
    meaning = "The share of people or parents who have too many rows, or too few."

    def findings(self, trial: Trial, made: Linked, real: RealHistories) -> Iterator[Finding]:
        by_chance = np.sqrt(np.log(2 * len(made.tables) / _WRONGLY_BLOCKED) / 2)
        for table in made.tables:
            sides = [counts_of(side, table).population for side in (real.concealed, made)]
            if not all(len(side.table) for side in sides):
                continue  # the counts of its parent say so
            distance = ks_2samp(*(side.table["rows"] for side in sides), method="asymp").statistic
            noise = np.sqrt(sum(1 / effective_people(side.people) for side in sides))
            whose = f"of {table} that each parent has" if table else "that each person has"
            yield self.finding(
                Finding,
                figure=Estimate.normal(distance, noise / 2).at_least(0),
                measure=f"distance in the number of rows {whose}",
                threshold=round(_allowed(trial, _ALLOWED_OF_COUNTS) + by_chance * noise, 3),
                allows_for_chance=True,
                people=_people_behind(sides[0].people),
            )


class Persistence(_OfHistories):
    """Blocks a dataset in which a column follows its earlier value too much or too little."""

    name, aspect = "fidelity", "row after row"
    meaning = "How wrong the correlation is between a value and the one before it."

    def findings(self, trial: Trial, made: Linked, real: RealHistories) -> Iterator[Finding]:
        tried = [(t, name) for t, rows in _kept(trial, made).tables.items() for name in rows]
        n_errors = -NormalDist().inv_cdf(_WRONGLY_BLOCKED / 2 / max(len(tried), 1))
        for column in tried:
            (ours, n_made), (theirs, n_real) = (
                persistence(side, *column) for side in (made, real.concealed)
            )
            if min(n_made, n_real) < _LEAST_PEOPLE:
                continue
            # The real rows set the error, which misses a change that none of them happens to have.
            error = theirs.error * np.sqrt(1 + n_real / n_made) + 1 / n_real + 1 / n_made
            side = "weaker" if abs(ours.value) < abs(theirs.value) else "stronger"
            yield self.finding(
                Finding,
                figure=abs(Estimate.normal(ours.value - theirs.value, error)),
                measure=f"how much {side} the link of {label(*column)} to its earlier value is",
                threshold=round(_allowed(trial, _ALLOWED_OF_PERSISTENCE) + n_errors * error, 3),
                allows_for_chance=True,
                people=n_real / 2,  # a correlation has twice the range of a share
            )


class InChildTables(_OfHistories):
    """Puts each child table through one gate of flat tables, with the first figure of that."""

    def __init__(self, gate: Gate, figure: str) -> None:
        self._gate, self.name, self.aspect = gate, gate.name, f"{figure} in child tables"

    def findings(self, trial: Trial, made: Linked, real: RealHistories) -> Iterator[Finding]:
        for table in made.parents:
            if made.tables[table].empty or real.train.tables[table].empty:
                continue
            child = trial.once(_of_table, table)
            with suppress(NotGivenError):
                found = self._gate.judge(child, child.real.ask(self._gate.questions(child)))[0]
                yield found.replace(
                    aspect=self.aspect,
                    measure=f"in {table}, {found.measure}",
                    people=_people_behind(real.held_out.people(table)),
                )


class _WithFeatures(_OfHistories):
    """Gives a gate of flat tables the main rows with their features."""

    def columns(self, trial: Trial) -> tuple[str, ...]:
        changed = [earlier(name) for name in trial.own if name not in trial.kept]
        return (*trial.kept, *(n for n in trial.table if is_feature(n) and n not in changed))


class Detection(_WithFeatures, fidelity.Detection):
    """Blocks a dataset whose rows can be told from real ones by their histories."""

    aspect = "detection with histories"
    meaning = "The same, for a model that also sees each row's children and the row before."

    def findings(self, trial: Trial, made: Linked, real: RealHistories) -> Iterator[Finding]:
        yield from fidelity.Detection.judge(self, trial, [])


class Membership(_WithFeatures, privacy.Membership):
    """Blocks a dataset whose nearest history tells training people from held-out ones."""

    aspect = "membership with histories"
    meaning = "How well whole histories tell who was in the source; 0 is not."

    def findings(self, trial: Trial, made: Linked, real: RealHistories) -> Iterator[Finding]:
        yield from privacy.Membership.judge(self, trial, [])


class CopiedHistories(_OfHistories, privacy.SinglingOut):
    """Blocks a dataset that has one real person's sequence of values, or a long run of it."""

    aspect = "copied histories"
    meaning = "Sequences that only one real person has; 1 is the most that chance explains."
    counted = "sequences that belong to one real person"

    def findings(self, trial: Trial, made: Linked, real: RealHistories) -> Iterator[Finding]:
        sequences = Sequences(real.train, real.held_out, _kept(trial, made))
        yield self.worst(trial, [*sequences.whole(), *sequences.passages()])


class RareCounts(_OfHistories, privacy.SinglingOut):
    """Blocks a dataset in which someone has just as many rows as one unusual real person."""

    aspect = "rare counts"
    meaning = "Numbers of rows that only one real person has; 1 is the most that chance explains."
    counted = "numbers of rows that belong to one real person"

    def findings(self, trial: Trial, made: Linked, real: RealHistories) -> Iterator[Finding]:
        bare = made.map(lambda _, rows: rows[[]])
        yield self.worst(trial, list(Sequences(real.train, real.held_out, bare).counts()))


def _allowed(trial: Trial, usual: float) -> float:
    chosen = trial.config.gates.fidelity
    return usual if chosen is None else chosen


def _kept(trial: Trial, made: Linked) -> Linked:
    """Leave out the columns that debiasing changed."""
    return made.map(lambda name, rows: rows[list(trial.kept)] if name == MAIN else rows)


def _of_table(trial: Trial, name: str) -> Trial:
    """Make the trial of one child table's rows, as if they were a flat table."""
    assert trial.histories
    real, rows = trial.real.once(TableReference, name), trial.histories.rows(name)
    return Trial(real, "none", rows.table, relations=real.relations, people=rows.people)


def _people_behind(people: np.ndarray) -> float:
    """Among how many a mean over these rows is blurred, so that nobody moves it by over two."""
    return min(effective_people(people), 2 * len(people) / np.bincount(people).max(initial=1))
