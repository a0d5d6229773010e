"""Find the relations that the real rows obey, and that no rule states."""

import re
from collections.abc import Mapping
from itertools import chain

import numpy as np

from ..schema.constraints import (
    Combinations,
    Constraint,
    Formula,
    Lookup,
    Spellings,
    parse_rule,
    read_rules,
)
from ..schema.roles import TableSpec
from ..schema.rows import RealRows
from ..schema.scales import scales_of
from ..schema.schema import find_equivalents, with_equivalents
from .bands import find_bands
from .evidence import Evidence, ignored_sets
from .formulas import find_formulas
from .limits import find_limits
from .predicates import find_flag_sets, find_orders


def find_relations(
    real: RealRows, spec: TableSpec, private: Mapping[str, np.ndarray]
) -> list[Spellings]:
    """Find the relations that the real rows obey, and that no rule states.

    None involves the target, which debiasing must be free to change, or gives a `private` number
    away.

    The rows have their rare values still, since concealing them would blur what is exact. A
    relation therefore quotes only values that many people share.
    """
    scales, rows = scales_of(real.table), real.primitive
    target, protected, written = spec.target, spec.protected, read_rules(spec.rules)
    turned_off = ignored_sets(spec.ignore_relations, rows.table.columns)
    left_out = with_equivalents([target] if target else [], find_equivalents(rows))
    evidence = Evidence(rows, scales, [name for name in rows.table if name not in left_out])
    if len(evidence.names) < 2:
        return []

    def is_wanted(rule: Constraint) -> bool:
        is_turned_off = any(names <= {*rule.columns} for names in turned_off)
        return not (is_turned_off or _gives_away(rule, private))

    formulas = [*find_formulas(evidence, [rule.derived for rule in written if rule.derived])]
    formulas += find_bands(evidence)
    deriving = [*written, *filter(is_wanted, (parse_rule(texts[0]) for texts in formulas))]
    equivalents = find_equivalents(rows, deriving, [target, *protected])
    known, found = [*written], []
    for spellings in chain(formulas, find_flag_sets(evidence), find_orders(evidence)):
        rule = parse_rule(spellings[0])
        is_implied = any(_implies(earlier, rule) for earlier in known)
        if is_implied or _follows_from_equivalents(rule, equivalents):
            continue
        known.append(rule)
        if is_wanted(rule):
            found.append(spellings)
    followers = {name for linked in equivalents for name in linked[1:]}
    names = [name for name in evidence.names if name not in followers]

    def can_be_kept(text: str) -> bool:
        rule = parse_rule(text)
        # What a formula gives are new values, and no keys.
        is_of_new = any(earlier.derived in rule.columns for earlier in known)
        return is_wanted(rule) and not (isinstance(rule, Lookup) and is_of_new)

    return [*found, *find_limits(evidence, names, known, private, can_be_kept)]


def _gives_away(rule: Constraint, private: Mapping[str, np.ndarray]) -> bool:
    """Whether a relation needs private numbers: as a lookup's entries, or in its text."""
    numbers = [float(text) for text in re.findall(r"\d+\.?\d*(?:e[-+]?\d+)?", rule.text)]
    needed = (private[name] for name in rule.columns if name in private)
    return any(isinstance(rule, Lookup) or np.isin(numbers, abs(values)).any() for values in needed)


def _implies(known: Constraint, new: Constraint) -> bool:
    """Whether the one leaves nothing for the other to say."""
    names, within = {*new.columns}, {*new.columns} <= {*known.columns}
    if new.derived and new.derived == known.derived:
        return True
    if isinstance(known, Formula | Combinations):
        is_of_inputs = known.derived and known.derived not in names
        return within and not is_of_inputs
    if new.ordered_pairs:
        return names in map(set, known.ordered_pairs)
    return names == {*known.columns} and not known.ordered_pairs and not new.derived


def _follows_from_equivalents(rule: Constraint, equivalents: list[list[str]]) -> bool:
    """Their first column speaks for them all, except where the numbers themselves count."""
    if any({*rule.columns} <= {*linked} for linked in equivalents):
        return True
    followers = {name for linked in equivalents for name in linked[1:]}
    return len(rule.columns) == 2 and rule.derived in followers
