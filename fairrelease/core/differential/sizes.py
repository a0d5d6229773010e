"""Whether a source has enough people for its release to pass, asked before the rest is spent.

The answer rests on two noisy numbers. A source that is so far short that no noise could change the
answer is refused without them, and so for nothing.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from fairrelease.core.config import Config
from fairrelease.core.differential import plan
from fairrelease.core.errors import BlockedError, InputError
from fairrelease.core.records import Record
from fairrelease.decaf.table.columns import is_number
from fairrelease.decaf.table.roles import MAX_GROUPS, is_favourable, partitions
from fairrelease.decaf.table.scales import primitive_table

_FEW = 20  # people
_MOST_NUMBERS = 20  # that a protected column without `cuts` may have


class Margins(Record):
    """By how many people a source clears each bar. One person moves either by 1 at most."""

    format_version: int = 1
    people: int
    groups: int  # the least, over the target and the protected columns


@dataclass(frozen=True)
class Bars:
    """The numbers of people that a noisy count must reach. They rest on public facts."""

    config: Config
    people: int
    group: int  # for the second largest of each protected column
    outcome: int  # for the rarer one
    doubt: int  # the most by which noise makes such a count wrong

    @classmethod
    def of(cls, config: Config, n_columns: int) -> Self:
        guarantee = plan.privacy_of(config).guarantee
        doubt = plan.model_allowance(guarantee).doubt
        group = max(plan.people_of_a_group(config, guarantee) + doubt // 2, _FEW + doubt)
        people = plan.fewest_people(config, n_columns, guarantee) + doubt
        return cls(config, people, group, _FEW + doubt, doubt)

    def by_column(self, rows: pd.DataFrame, people: np.ndarray, scale: float = 1) -> dict[str, int]:
        """The margin of the target and of each protected column. A person stands for `scale`."""
        config = self.config
        roles = primitive_table(rows[[config.target, *config.protected]])

        def size(labels: pd.Series | np.ndarray, place: int) -> int:
            sizes = pd.Series(people).groupby(labels).nunique().nlargest(place)
            return round(sizes.iloc[-1] * scale) if len(sizes) == place else 0

        is_good = is_favourable(roles[config.target], config.favourable)
        margins = {config.target: size(is_good, 2) - self.outcome}
        groups = partitions(roles, config.protected, config.cuts)
        for name in config.protected:
            most = (
                _MOST_NUMBERS if is_number(roles[name]) and name not in config.cuts else MAX_GROUPS
            )
            surplus = size(groups[name], most + 1)
            margins[name] = min(size(groups[name], 2) - self.group, self.outcome - surplus)
        return margins

    def margins(self, rows: pd.DataFrame, people: np.ndarray) -> Margins:
        n_people, groups = len(pd.unique(people)), min(self.by_column(rows, people).values())
        return Margins(people=n_people - self.people, groups=groups)

    def are_beyond_doubt(self, exact: Margins) -> bool:
        """Whether the noisy margins would surely give the same refusal."""
        return exact.people < -self.doubt or (
            exact.people > self.doubt > -self.doubt > exact.groups
        )

    def require(self, margins: Margins) -> None:
        """The errors hold nothing of the margins."""
        if margins.people < 0:
            raise InputError(
                "The table has too few people for an `epsilon` of "
                f"{plan.privacy_of(self.config).epsilon:g}: noise would drown them. It takes about "
                f"{self.people + 2 * self.doubt:,} people; `fairrelease check` shows which "
                "`epsilon` would do."
            )
        if margins.groups < 0:
            raise self.too_small()

    def too_small(self) -> BlockedError:
        return BlockedError(
            "too few people are in a second group or outcome to judge it under the noise, so the "
            f"run stopped early; each protected column takes two groups of about {self.group:,} "
            f"people, and each outcome {self.outcome:,}. `fairrelease check` shows which is short"
        )
