"""What a private release will ask and how many people that takes. It rests on public facts."""

import math
from collections.abc import Iterator, Mapping

import pandas as pd
import pyarrow as pa

from fairrelease.auditing.precision import Demand
from fairrelease.config import Config, Gates, Privacy
from fairrelease.decaf.fairness.definitions import DEFINITIONS, GAPS
from fairrelease.decaf.metrics.estimate import Z
from fairrelease.decaf.private.budget import Allowance, Guarantee
from fairrelease.decaf.private.domain import Domain, Known, Plan
from fairrelease.decaf.private.noise import scale_for
from fairrelease.decaf.schema.roles import comparison_in
from fairrelease.ingest.table import for_model
from fairrelease.tables import to_frame

AUDIT_SHARE = 0.18  # of a release's rho, for all its definitions
REPAIR_SHARE = 0.015  # of that same rho, for each one whose repair is calibrated
# How an audit's part is shared among its counts.
WEIGHTS = {"rates": 1.0, "rates, only shown": 0.2, "swaps": 0.6, "ranks": 1.5, "repair": 1.0}
_LEARNERS = 3


def privacy_of(config: Config) -> Privacy:
    assert config.privacy
    return config.privacy


def model_allowance(guarantee: Guarantee) -> Allowance:
    return Allowance.of(guarantee, 1 - AUDIT_SHARE)


def audit_allowance(guarantee: Guarantee, config: Config) -> Allowance:
    left = AUDIT_SHARE - REPAIR_SHARE * len(calibrated(config))
    return Allowance(guarantee.rho * left / len(config.definitions))


def repair_allowance(guarantee: Guarantee) -> Allowance:
    return Allowance(guarantee.rho * REPAIR_SHARE)


def calibrated(config: Config) -> list[str]:
    repaired = config.definitions if config.method == "repair" else []
    return [name for name in repaired if DEFINITIONS[name].compares_rates]


def modelled_rows(rows: pd.DataFrame, types: Mapping[str, str]) -> pd.DataFrame:
    """Whether an identifier has gaps is a fact about the rows, so none is modelled."""
    seen = for_model(rows, types, {})
    return seen.astype({name: "str" for name in seen if types[name] == "categorical"})


def plan_of(config: Config, types: Mapping[str, str], schema: pa.Schema) -> Plan:
    empty = modelled_rows(to_frame(pa.schema(list(schema)).empty_table()), types)
    blanks, known = [Domain.of_type(column) for _, column in empty.items()], {}
    for blank in blanks:
        column = config.column(blank.name)
        cuts = _boundaries(config) if blank.name == config.target else column.cuts
        known[blank.name] = Known.of(blank, column.values, column.range, cuts)
    people = bool(config.entity_key), privacy_of(config).rows_per_person
    return Plan(blanks, config.target, config.favourable, config.protected, known, *people)


def fewest_people(config: Config, n_columns: int, guarantee: Guarantee) -> int:
    """To find the columns' values, and to judge the gaps between two groups of equal size."""
    needed = _people_to_judge(config, guarantee).values()
    return max([model_allowance(guarantee).fewest_people(n_columns), *needed])


def people_of_a_group(config: Config, guarantee: Guarantee) -> int:
    """For its rates to be judged."""
    needed = _people_to_judge(config, guarantee).items()
    return max((people // 2 for gap, people in needed if GAPS[gap].compares_rates), default=0)


def _boundaries(config: Config) -> list[float]:
    """A range's low end belongs to it, so "> 10" cuts just above 10."""
    found = filter(None, map(comparison_in, config.favourable))
    return [math.nextafter(at, math.inf) if sign in (">", "<=") else at for sign, at in found]


def _people_to_judge(config: Config, guarantee: Guarantee) -> dict[str, int]:
    """By gap, in two groups of equal size."""
    rho = audit_allowance(guarantee, config).rho
    needs = (need for name in config.definitions for need in _needs(config, name, rho))
    return {gap: math.ceil(people) for gap, people in sorted(needs)}


def _needs(config: Config, definition: str, rho: float) -> Iterator[tuple[str, float]]:
    gaps = DEFINITIONS[definition].gates
    n_partitions = len(config.protected) + (len(config.protected) > 1)
    n_counts = _LEARNERS * (2 + len(config.selection_rates)) * n_partitions
    n_rates = sum(max(len(GAPS[gap].outcomes), GAPS[gap].compares_rates) for gap in gaps)
    each = WEIGHTS["swaps"] + (n_rates * WEIGHTS["rates"] or WEIGHTS["rates, only shown"])
    total = n_counts * each * (1 + len(config.subsets)) + 2 * WEIGHTS["ranks"]
    for gap in gaps:
        # A threshold that is tighter than usual is for its gate to fail, and no fault of the table.
        demand = Demand(gap, max(getattr(own, gap) for own in (config.gates, Gates())))
        noise = scale_for(rho * WEIGHTS["swaps" if demand.is_paired else "rates"] / total)
        margin = Z * noise / demand.limit
        if demand.is_paired:
            yield gap, 2**0.5 * margin
        else:  # where sampling and noise together use up the margin
            exact = demand.people_needed([0.25])
            yield gap, (exact + (exact**2 + 2.5 * margin**2) ** 0.5) * (1 + demand.is_of_errors)
