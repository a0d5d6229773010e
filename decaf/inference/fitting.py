"""Give the relations that were found their values, and their exceptions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..schema.cells import SELDOM, cells_of
from ..schema.columns import rank_cells
from ..schema.constraints import Constraint, Limits, Spellings, parse_rule
from ..schema.roles import TableSpec
from ..schema.rows import RARE_BELOW, RealRows
from ..schema.scales import scales_of

_FAR = 0.15  # the share of rows whose outcome would have to change


def fit_relations(
    relations: Sequence[Spellings], real: RealRows, concealed: RealRows, spec: TableSpec
) -> tuple[dict[str, Constraint], dict[str, list[int]]]:
    """By spelling: each relation as fitted to the concealed rows, and any exceptions to flag.

    Concealment blurs a formula or an order, so only the real rows tell which broke it. A limit
    keeps its exceptions' rate by itself, and needs a flag only if they have their own outcomes.
    """
    scales, exact, rows = scales_of(real.table), real.primitive.table, concealed.primitive
    cells, fitted, broken_rows = cells_of(rows), dict[str, Constraint](), dict[str, list[int]]()
    for spellings in relations:
        first, is_exception = parse_rule(spellings[0]), np.zeros(len(exact), bool)
        if isinstance(first, Limits):
            limits = first.fit_cells(*map(cells, first.columns))
            forms: list[Constraint] = [limits]
            is_seldom = limits.judge(rows.table) == SELDOM
            if spec.target is not None and _stand_out(rows, is_seldom, spec.target):
                is_exception = is_seldom
        else:
            forms = [parse_rule(text).fit(rows.table) for text in spellings]
            if first.derived or first.ordered_pairs:
                is_exception = first.broken(exact, scales)
        is_shown = len(np.unique(real.people[is_exception])) >= max(spec.rare_below, RARE_BELOW)
        fitted |= {form.text: replace(form, has_exceptions=is_shown) for form in forms}
        if is_shown:
            broken_rows |= dict.fromkeys(spellings, np.flatnonzero(is_exception).tolist())
    return fitted, broken_rows


def _stand_out(real: RealRows, is_some: np.ndarray, name: str) -> bool:
    """Whether some rows' values in a column are far from everyone's, and not by chance."""
    if not (n_people := len(np.unique(real.people[is_some]))):
        return False
    cells = rank_cells(real.table[name])
    usual, theirs = np.bincount(cells), np.bincount(cells[is_some], minlength=cells.max() + 1)
    distance = abs(usual / usual.sum() - theirs / theirs.sum()).sum() / 2
    return bool(distance > _FAR + np.sqrt(np.count_nonzero(usual) / n_people) / 2)
