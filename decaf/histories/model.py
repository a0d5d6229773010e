"""`HistoryModel`: a generator for each step of each table, run row after row."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import count, permutations, product
from typing import Self

import networkx as nx
import numpy as np
import pandas as pd
import torch

from ..data import Table
from ..discovery.search import complete, discover_graph
from ..generator.training import Progress
from ..graph import Knowledge
from ..model import Decaf
from ..saved import FILES
from ..schema.columns import is_feature
from ..schema.constraints import Constraint
from ..seeds import derive_seed
from .course import WIDE, ancestry, siblings
from .features import count_of, is_count
from .linked import MAIN, Linked
from .preparation import Outline
from .steps import LABELS, step_name
from .walk import Walk

_OUTLINE = "outline.json"
_SPARE = 1.02  # times as many people as are needed, since a few histories end early


@dataclass(frozen=True)
class HistoryModel:
    """Generates people: how many rows each has, then those rows, and then their children's.

    Attributes:
        steps: By `step_name`. The one under `LABELS` generates nothing, and serves debiasing.
    """

    outline: Outline
    steps: dict[str, Decaf]

    @classmethod
    def train(
        cls,
        outline: Outline,
        steps: Mapping[str, Table],
        knowledge: Knowledge,
        untrained: Callable[[str], Decaf],
        progress: Progress | None = None,
    ) -> Self:
        """Learn each step. `knowledge` is of the main table, and `untrained` makes each model."""
        models, of_main = {}, [step_name(MAIN, is_later=is_later) for is_later in (False, True)]
        for name, table in steps.items():
            models[name] = model = untrained(name)
            if table.spec.given:  # a critic would judge the given columns too
                model.objective = "likelihood"
            if name == LABELS:
                graph = _graph_of_labels(table)
            else:
                known = _knowledge_of(table, knowledge if name in of_main else Knowledge())
                graph = discover_graph(table, known)
                table, graph = _without_unused(table, graph)
            model.train(table, graph, progress if name == of_main[0] else None)
        return cls(outline, models)

    @property
    def device(self) -> torch.device:
        """Where its weights are."""
        return self.steps[LABELS].device

    @property
    def relations(self) -> list[str]:
        """Those that the main table's rows obey, each by itself."""
        return [each.text for each in self._relations(MAIN)]

    def _relations(self, table: str) -> list[Constraint]:
        found = self.steps[step_name(table, is_later=False)].trained.schema.relations
        return [each for each in found if not any(map(is_feature, each.columns))]

    def to_files(self) -> dict[str, bytes]:
        """By name, the files that `from_files` reads."""
        files = {_OUTLINE: self.outline.to_json()}
        for step, model in self.steps.items():
            files |= {f"{step}/{name}": data for name, data in model.to_files().items()}
        return files

    @classmethod
    def from_files(cls, files: Mapping[str, bytes], device: str) -> Self:
        """The model that `to_files` was called on."""
        names = dict.fromkeys(name.partition("/")[0] for name in files if "/" in name)
        own = {step: {name: files[f"{step}/{name}"] for name in FILES} for step in names}
        steps = {step: Decaf.from_files(own[step], device=device) for step in names}
        return cls(Outline.from_json(files[_OUTLINE]), steps)

    def draw(self, n_rows: int, seed: int) -> Linked:
        """Generate primitive histories that have so many rows in the main table."""
        outline, made = self.outline, self._people(n_rows, seed)
        for name, parent in outline.parents.items():
            made = Linked(
                made.tables | {name: pd.DataFrame()}, made.owners, made.parents | {name: parent}
            )
            known = ancestry(made, name).assign(**siblings(made, name, outline.features))
            made.tables[name], made.owners[name] = self._rows(name, known, derive_seed(seed, name))
        made = made.map(self._typed)
        for total in reversed(outline.totals):  # since one may be of another, further down
            parent = outline.parents[total.child]
            ties = [*outline.schemas[parent].constraints, *self._relations(parent)]
            made.tables[parent] = total.applied(made, outline.schemas[parent], ties)
        return made

    def for_user(self, made: Linked) -> Linked:
        """Give primitive histories the user's types."""
        schemas = self.outline.schemas
        return made.map(lambda n, t: schemas[n].for_user(t.copy(deep=False)) if n in schemas else t)

    def _people(self, n_rows: int, seed: int) -> Linked:
        """The main table. People have each number of rows in its very share, in random order."""
        (lengths, shares), parts = map(np.array, self.outline.lengths), list[Linked]()
        for attempt in count():
            if (lacking := n_rows - sum(len(part.tables[MAIN]) for part in parts)) <= 0:
                break
            random = np.random.default_rng(derive_seed(seed, "people", attempt))
            n_people = int(lacking * _SPARE / (lengths @ shares)) + 10
            spots = (random.permutation(n_people) + random.random()) / n_people
            known = pd.DataFrame(
                {count_of(MAIN): lengths[shares.cumsum()[:-1].searchsorted(spots)]}
            )
            rows, people = self._rows(MAIN, known, derive_seed(seed, attempt))
            if not len(rows):
                raise self.outline.schemas[MAIN].too_strict()
            parts.append(Linked({MAIN: rows}, {MAIN: pd.factorize(people)[0]}, {}))
        return Linked.joined(parts).head(n_rows)

    def _rows(self, name: str, known: pd.DataFrame, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
        steps = (self.steps.get(step_name(name, is_later=is_later)) for is_later in (False, True))
        first, later = (step.trained if step else None for step in steps)
        return Walk(self.outline.courses[name], first, later, known, seed).rows()

    def _typed(self, name: str, table: pd.DataFrame) -> pd.DataFrame:
        """Without hidden columns, and in the whole table's dtypes, which a step's may not be."""
        encoders = self.outline.schemas[name].encoders if name in self.outline.schemas else {}
        dtypes = {column: each.typical_values().dtype for column, each in encoders.items()}
        return table.reindex(columns=list(dtypes)).astype(dtypes)


def _knowledge_of(table: Table, known: Knowledge) -> Knowledge:
    """No edge leads to a given column, nor from an ordinary one to a count."""
    names, given = list(table.rows.table), table.spec.given
    own = [name for name in names if name not in given]
    ordinary = [n for n in own if not is_count(n) and n not in table.spec.protected]
    forbidden = [*product(names, given), *product(ordinary, filter(is_count, own))]
    if len(recalled := table.spec.recalled) > WIDE:
        forbidden += [(recalled[other], name) for name, other in permutations(recalled, 2)]
    return replace(
        known,
        roots=given if table.spec.protected else (),  # which may then be the groups' parents
        required=[(a, b) for a, b in known.required if b in own and a in names],
        forbidden=[*forbidden, *(edge for edge in known.forbidden if {*edge} <= {*names})],
        tiers=[[name for name in tier if name in own] for tier in known.tiers],
    )


def _without_unused(table: Table, graph: nx.DiGraph) -> tuple[Table, nx.DiGraph]:
    """Leave out the given columns that nothing needs, since each costs time in every round."""
    spec, schema = table.spec, table.schema
    ties = [*schema.constraints, *table.fitted.values()]
    needed = {*spec.recalled.values(), *(name for each in ties for name in each.columns)}
    names = [n for n in graph if n not in spec.given or n in needed or graph.out_degree(n)]
    schema = replace(
        schema,
        encoders={name: schema.encoders[name] for name in names},
        scales={name: scale for name, scale in schema.scales.items() if name in names},
    )
    spec = replace(spec, given=[name for name in spec.given if name in names])
    rows = table.rows.with_table(table.rows.table[names])
    graph.remove_nodes_from([name for name in graph if name not in names])
    return replace(table, rows=rows, spec=spec, schema=schema), graph


def _graph_of_labels(table: Table) -> nx.DiGraph:
    """The given columns tell the groups, and both tell the target."""
    rows, given, target = table.rows.table, table.spec.given, table.spec.target
    assert target is not None
    graph = nx.empty_graph(rows.columns, nx.DiGraph)
    required = [(name, target) for name in rows if is_feature(name) or name not in [*given, target]]
    graph.add_edges_from(required)
    knowledge = Knowledge(sinks=[target], required=required, forbidden=list(product(rows, given)))
    return complete(graph, rows, knowledge, target)
