"""Check how the rows of a dataset's files belong together, with a team's own plain joins."""

from collections.abc import Iterator, Mapping

import pandas as pd

from fairrelease.auditing.results import Check
from fairrelease.config import Config
from fairrelease.decaf.histories.course import Course
from fairrelease.decaf.histories.linked import MAIN
from fairrelease.decaf.histories.order import times


def link_checks(
    config: Config, courses: Mapping[str, Course], tables: Mapping[str, pd.DataFrame], suite: str
) -> Iterator[Check]:
    """Yield the checks of one part: no orphan, no key twice, and every history in its course."""

    def check(name: str, expectation: str, is_wrong: pd.Series) -> Check:
        return Check(
            suite=f"{suite} {name}".strip(),
            expectation=expectation,
            passed=not is_wrong.any(),
            unexpected_rows=int(is_wrong.sum()),
        )

    for name, table in config.tables.items():
        keys = tables[table.parent][list(table.key.values())].set_axis(list(table.key), axis=1)
        yield check(name, "a key that only one parent row has", keys.duplicated())
        found = tables[name][list(table.key)].merge(keys.drop_duplicates(), "left", indicator=True)
        yield check(name, "a parent for every row", found["_merge"] == "left_only")
    for name, rows in tables.items():
        course = courses[name]
        owner = config.entity_key if name == MAIN else list(config.tables[name].key)
        if not owner:
            continue
        owners = rows.groupby(owner, dropna=False, observed=True).ngroup()
        constant = rows.columns.intersection(course.constant)
        changes = ~rows[constant].assign(**{"\x1f": owners}).duplicated() & owners.duplicated()
        yield check(name, "what is constant in real histories to stay so", changes)
        if course.order_by:
            steps = pd.Series(times(rows[course.order_by])).groupby(owners).diff()
            yield check(name, "time to run forward", steps < (0 if course.has_ties else 1))
