"""Whether a source has enough people for its release to pass, asked before the rest is spent.

Each need has a margin, in people, that one person moves by 1 at most. The run goes on if a noisy
count of the least margin is 0 or more, so nobody decides that with certainty. A source that is so
far short that no noise could change the answer is refused without that count, and for nothing.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from fairrelease.config import Config
from fairrelease.decaf.schema.columns import is_number
from fairrelease.decaf.schema.roles import MAX_GROUPS, is_favourable, partitions
from fairrelease.decaf.schema.scales import primitive_table
from fairrelease.private import plan
from fairrelease.records import Record

_FEW = 20  # people
_MOST_NUMBERS = 20  # that a protected column without `cuts` may have
_MORE = "supply more, or raise `privacy.epsilon`"


class Shortfall(Record):
    """The noisy count that stopped a run, as the ledger keeps it."""

    format_version: int = 1
    margin: int


@dataclass(frozen=True)
class Needs:
    """The numbers of people that a release takes. They rest on the config and the columns alone."""

    config: Config
    people: int
    group: int  # in the second largest of each protected column
    outcome: int  # with the rarer one
    doubt: int  # the most by which noise makes a count of people wrong

    @classmethod
    def of(cls, config: Config, n_columns: int) -> Self:
        guarantee = plan.privacy_of(config).guarantee
        doubt = plan.model_allowance(guarantee).doubt
        group = max(plan.people_of_a_group(config, guarantee) + doubt // 2, _FEW + doubt)
        people = plan.fewest_people(config, n_columns, guarantee) + doubt
        return cls(config, people, group, _FEW + doubt, doubt)

    def margins(self, rows: pd.DataFrame, people: np.ndarray, scale: float = 1) -> dict[str, int]:
        """Each need's margin, under the words for missing it. A person stands for `scale`."""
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
        groups = partitions(roles, config.protected, config.cuts)
        for name in config.protected:
            most, remedy = MAX_GROUPS, "merge some with a `map`"
            if is_number(roles[name]) and name not in config.cuts:
                most, remedy = _MOST_NUMBERS, "give it `cuts`, such as [25]"
            many = f"{name!r} has over {most} values, too many to compare as groups; {remedy}"
            small = (
                f"only one group of {name!r} is large enough to judge under the noise, which takes "
                f"about {self.group:,} people; {_MORE}"
            )
            beyond = groups[name][is_first].value_counts().iloc[most:].sum()
            margins[many] = self.doubt - round(beyond * scale)
            margins[small] = second_largest(groups[name]) - self.group
        return margins

    def surely_missed(self, margins: dict[str, int]) -> list[str]:
        return [need for need, margin in margins.items() if margin < -self.doubt]
