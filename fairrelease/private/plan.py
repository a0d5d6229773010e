"""What a private release will ask, and how many people that takes. It rests on public facts."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from fairrelease.auditing.downstream import BLIND_LEARNERS
from fairrelease.auditing.limits import COUNT_WEIGHTS, Limit, count_cutoffs
from fairrelease.config import Config, Gates, Privacy
from fairrelease.decaf.fairness.definitions import DEFINITIONS, GAPS
from fairrelease.decaf.metrics.estimate import Z
from fairrelease.decaf.metrics.learners import LEARNERS
from fairrelease.decaf.private.budget import Allowance, Guarantee
from fairrelease.decaf.private.domain import Domain, Known, Plan
from fairrelease.decaf.private.noise import scale_for
from fairrelease.decaf.schema.columns import is_number
from fairrelease.decaf.schema.roles import MAX_GROUPS, comparison_in, groups_of, is_favourable
from fairrelease.decaf.schema.scales import primitive_table
from fairrelease.ingest.columns import for_model
from fairrelease.records import Record
from fairrelease.tables import to_frame

AUDIT_SHARE = 0.18  # of a release's rho, for all its definitions
REPAIR_SHARE = 0.015  # of that same rho, for each one whose repair is calibrated


def privacy_of(config: Config) -> Privacy:
    """Return the `privacy` section of a config that has one."""
    assert config.privacy
    return config.privacy


def model_allowance(guarantee: Guarantee) -> Allowance:
    """Return what the model's counts may spend."""
    return Allowance.of(guarantee, 1 - AUDIT_SHARE)


def audit_allowance(guarantee: Guarantee, config: Config) -> Allowance:
    """Return what the audit of one definition may spend."""
    left = AUDIT_SHARE - REPAIR_SHARE * len(calibrated(config))
    return Allowance(guarantee.rho * left / len(config.definitions))


def repair_allowance(guarantee: Guarantee) -> Allowance:
    """Return what calibrating one repair may spend."""
    return Allowance(guarantee.rho * REPAIR_SHARE)


def calibrated(config: Config) -> list[str]:
    """Return the definitions whose repair is calibrated by a noisy count."""
    repaired = config.definitions if config.method == "repair" else []
    return [name for name in repaired if DEFINITIONS[name].compares_rates]


def modelled_rows(rows: pd.DataFrame, types: Mapping[str, str]) -> pd.DataFrame:
    """Return the columns to count. No identifier is among them, as its gaps tell of rows."""
    seen = for_model(rows, types, {})
    return seen.astype({name: "str" for name in seen if types[name] == "categorical"})


def plan_of(config: Config, types: Mapping[str, str], schema: pa.Schema) -> Plan:
    """Gather all that is public about the columns, from which the survey starts."""
    empty = modelled_rows(to_frame(pa.schema(list(schema)).empty_table()), types)
    blanks, known = [Domain.of_type(column) for _, column in empty.items()], {}
    for blank in blanks:
        column = config.column(blank.name)
        cuts = _boundaries(config) if blank.name == config.target else column.cuts
        known[blank.name] = Known.of(blank, column.values, column.range, cuts)
    people = bool(config.entity_key), privacy_of(config).rows_per_person
    return Plan(blanks, config.target, config.favourable, config.protected, known, *people)


def fewest_people(config: Config, n_columns: int, guarantee: Guarantee) -> int:
    """Return how many it takes to find the columns' values, and judge two equal groups."""
    needed = _people_to_judge(config, guarantee).values()
    return max([model_allowance(guarantee).fewest_people(n_columns), *needed])


def people_of_a_group(config: Config, guarantee: Guarantee) -> int:
    """Return how many people a group needs for its rates to be judged."""
    needed = _people_to_judge(config, guarantee).items()
    return max((people // 2 for gap, people in needed if GAPS[gap].compares_rates), default=0)


def _boundaries(config: Config) -> list[float]:
    """Return the target's cuts. A range has its low end, so "> 10" cuts just above 10."""
    found = filter(None, map(comparison_in, config.favourable))
    return [math.nextafter(at, math.inf) if sign in (">", "<=") else at for sign, at in found]


def _people_to_judge(config: Config, guarantee: Guarantee) -> dict[str, int]:
    """Return how many people each gap needs, in two groups of equal size."""
    rho = audit_allowance(guarantee, config).rho
    needs = (need for name in config.definitions for need in _needs(config, name, rho))
    return {gap: math.ceil(people) for gap, people in sorted(needs)}


def _needs(config: Config, definition: str, rho: float) -> Iterator[tuple[str, float]]:
    gaps = DEFINITIONS[definition].gates
    n_partitions = len(config.protected) + (len(config.protected) > 1)
    n_learners, n_cutoffs = len(LEARNERS), count_cutoffs(config)
    n_rates = sum(max(len(GAPS[gap].outcomes), GAPS[gap].compares_rates) for gap in gaps)
    swaps = n_learners * n_cutoffs * COUNT_WEIGHTS["swaps"]
    rates = n_rates * (n_learners + len(BLIND_LEARNERS)) * COUNT_WEIGHTS["rates"]
    each = swaps + (rates or n_learners * COUNT_WEIGHTS["rates, only shown"])
    total = n_partitions * each * (1 + len(config.subsets)) + 2 * COUNT_WEIGHTS["ranks"]
    for gap in gaps:
        # A threshold that is tighter than usual is for its gate to fail, and no fault of the table.
        limit = Limit(gap, max(getattr(gates, gap) for gates in (config.gates, Gates())))
        noise = scale_for(rho * COUNT_WEIGHTS["swaps" if limit.is_paired else "rates"] / total)
        if not limit.is_paired:  # half of a group's bands lie on either side of a cutoff
            noise *= math.sqrt((n_cutoffs + 1) / 2)
        margin = Z * noise / limit.width
        if limit.is_paired:
            yield gap, 2**0.5 * margin
        else:  # where sampling and noise together use up the margin
            exact = limit.people_needed([0.25])
            yield gap, (exact + (exact**2 + 2.5 * margin**2) ** 0.5) * (1 + limit.is_of_errors)


_FEW = 20  # people
_MOST_NUMBERS = 20  # that a protected column without `cuts` may have
_MORE = "supply more, or raise `privacy.epsilon`"


class Shortfall(Record):
    """The noisy count that stopped a run, as the ledger keeps it."""

    format_version: int = 1
    margin: int


@dataclass(frozen=True)
class Needs:
    """The numbers of people that a release takes. They rest on the config and the columns alone.

    Each need has a margin, in people, that one person moves by 1 at most. The run goes on if a
    noisy count of the least margin is 0 or more, so nobody decides that with certainty. A source
    that is so far short that no noise could change the answer is refused without that count, and
    for nothing.
    """

    config: Config
    people: int
    group: int  # in the second largest of each protected column
    outcome: int  # with the rarer one
    doubt: int  # the most by which noise makes a count of people wrong

    @classmethod
    def of(cls, config: Config, n_columns: int) -> Self:
        """Work out the needs of a release that has so many columns."""
        guarantee = privacy_of(config).guarantee
        doubt = model_allowance(guarantee).doubt
        group = max(people_of_a_group(config, guarantee) + doubt // 2, _FEW + doubt)
        people = fewest_people(config, n_columns, guarantee) + doubt
        return cls(config, people, group, _FEW + doubt, doubt)

    def margins(self, rows: pd.DataFrame, people: np.ndarray, scale: float = 1) -> dict[str, int]:
        """Return each need's margin, under the words for missing it. A person counts `scale`."""
        config = self.config
        roles = primitive_table(rows[[config.target, *config.protected]])
        is_first = ~pd.Series(people).duplicated().to_numpy()

        def second_largest(labels: pd.Series | np.ndarray) -> int:
            sizes = pd.Series(people).groupby(labels).nunique()
            return round(sorted([0, *sizes])[-2] * scale)

        few = f"the source has too few people: the noise takes about {self.people:,}; {_MORE}"
        rare = (
            f"one outcome of {config.target!r} is too rare under the noise, which takes about "
            f"{self.outcome:,} people; check `favourable`, {_MORE}"
        )
        margins = {
            few: round(is_first.sum() * scale) - self.people,
            rare: second_largest(is_favourable(roles[config.target], config.favourable))
            - self.outcome,
        }
        for name in config.protected:
            most, remedy = MAX_GROUPS, "merge some with a `map`"
            if is_number(roles[name]) and name not in config.cuts:
                most, remedy = _MOST_NUMBERS, "give it `cuts`, such as [25]"
            many = f"{name!r} has over {most} values, too many to compare as groups; {remedy}"
            small = (
                f"only one group of {name!r} is large enough to judge under the noise, which takes "
                f"about {self.group:,} people; {_MORE}"
            )
            if config.protected[1:]:
                small += ". A rare one-hot flag goes under another's `spelt_by`, not `protected`"
            groups = groups_of(roles[name], config.column(name).cuts)
            beyond = groups[is_first].value_counts().iloc[most:].sum()
            margins[many] = self.doubt - round(beyond * scale)
            margins[small] = second_largest(groups) - self.group
        return margins

    def surely_missed(self, margins: dict[str, int]) -> list[str]:
        """Return the needs that are so far short that no noise could change the answer."""
        return [need for need, margin in margins.items() if margin < -self.doubt]
