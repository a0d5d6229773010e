"""`Decaf`: fit once, then sample plain or fair tables."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import networkx as nx
import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike

from .concealment.blurring import blur
from .concealment.screening import EntityKey, warn_of_emptied_columns
from .data import ExactSource, PrivateSource, Table
from .devices import choose_device, explained_memory_errors
from .discovery import discover_graph
from .errors import InputError, require_choice
from .fairness.request import Fairness
from .generator.adversarial import LOSSES, Critic, fit_adversarially
from .generator.batch import cellwise_edges
from .generator.matching import (
    MATCHING_ROWS,
    match_cells,
    match_marginals,
    match_pairs,
    match_stays,
    start_at_marginals,
)
from .generator.network import Generator
from .generator.structural import StructuralModel
from .generator.training import Progress, Training, fit_likelihood
from .graph import Edge, Knowledge, build_graph
from .inference.planning import Planner
from .private.budget import DELTA, Guarantee
from .sampler import Cuts, Mix, Sampler
from .saved import FILES, from_files, to_files
from .schema.columns import is_number
from .schema.encoders import Encoder, encode, fit_encoders
from .schema.roles import TableSpec
from .schema.rows import RARE_BELOW, RealRows
from .schema.schema import Schema
from .seeds import derive_seed

_MIN_ROWS = 10
_WIDTH = 48
_SETTINGS = ["seed", "objective", "adversarial_loss", "batch_rows", "epsilon", "delta"]


class Decaf:
    """A generator with one mechanism per column, each fed by that column's causal parents.

    Args:
        objective: "likelihood", "adversarial" (the paper's), or "hybrid": the first, then a bounded
            phase of the second, kept only for the mechanisms that it improves.
        adversarial_loss: "wasserstein" (WGAN-GP) or "minimax" (Eq. 3 of the paper).
        device: "cpu", "cuda", "cuda:N", or "auto", which is CUDA where that works.
        batch_rows: Rows in a training step; by default chosen from the table's size.
        epsilon, delta: With `epsilon`, the model and all its samples are differentially private for
            adding or removing one person. Every `fit` spends it anew, with fresh noise.
    """

    def __init__(
        self,
        *,
        seed: int = 0,
        objective: str = "hybrid",
        adversarial_loss: str = "wasserstein",
        device: str = "auto",
        batch_rows: int | None = None,
        epsilon: float | None = None,
        delta: float | None = None,
    ) -> None:
        if epsilon is None and delta is not None:
            raise InputError("`delta` does nothing without `epsilon`; give both, or neither.")
        self.epsilon, self.delta = epsilon, DELTA if epsilon and delta is None else delta
        self._guarantee = None if epsilon is None else Guarantee(epsilon, self.delta or 0)
        require_choice(objective, ["hybrid", "likelihood", "adversarial"], "objective")
        require_choice(adversarial_loss, LOSSES, "adversarial_loss")
        if batch_rows is not None and batch_rows < 1:
            raise InputError(f"`batch_rows` is {batch_rows}; make it 1 or more.")
        self.seed, self.objective, self.adversarial_loss = int(seed), objective, adversarial_loss
        self.device, self.batch_rows = choose_device(device), batch_rows and int(batch_rows)
        self._model: StructuralModel | None = None
        self._samplers: dict[str, Sampler] = {}

    @explained_memory_errors()
    def fit(
        self,
        table: pd.DataFrame,
        *,
        target: str | None = None,
        protected: Sequence[str] = (),
        graph: nx.DiGraph | Iterable[Edge] | None = None,
        knowledge: Knowledge | None = None,
        rules: Sequence[str] = (),
        relations: bool = True,
        ignore_relations: Sequence[str] = (),
        weights: ArrayLike | None = None,
        oversampled: ArrayLike | None = None,
        entity_key: EntityKey | None = None,
        rare_below: int = RARE_BELOW,
        progress: Progress | None = None,
        values: Mapping[str, Sequence[Any]] | None = None,
        ranges: Mapping[str, Sequence[Any]] | None = None,
        rows_per_person: int | None = None,
        public: Sequence[str] = (),
    ) -> Self:
        """Learn the mechanisms, stopping when rows kept back for validation stop improving.

        Args:
            target, protected, knowledge: Background knowledge for discovery.
            graph: (parent, child) edges, used as given: a column it omits has no parents.
                Without it a graph is discovered, then completed.
            rules: What every sampled row obeys, such as "start < end" or "total = net + tax".
            relations: Whether to find such relations in the rows, and keep them too.
            ignore_relations: Columns, or relations as `relations` lists them, to leave free.
            weights: How many people each row stands for. Samples are of that population.
            oversampled: The same, where extra rows were taken only so that small groups are
                learnt well. All rows then count alike in training, and only shares are corrected.
            entity_key: The column or columns that say whose row it is, where people have several;
                they get made-up values. Or a Series with each row's person.
            rare_below: A value that fewer people have is replaced before training, and so never
                stored. With 1, every value is kept.
            public: Columns whose values are nobody's secret, such as list prices. They are kept
                wherever `rare_below` people have them.
            progress: Called with the phase, the step and the validation loss.
            values, ranges: With `epsilon`: by column, all its values, or its lowest and highest.
                They must be public knowledge. What is not given is found privately.
            rows_per_person: With `epsilon`: the most that are used of one `entity_key`.
        """
        if len(table) < _MIN_ROWS:
            raise InputError(f"The table has {len(table)} rows; pass at least {_MIN_ROWS}.")
        weights, oversampled = (_checked(given, len(table)) for given in (weights, oversampled))
        spec = TableSpec(target, protected, rules, relations, ignore_relations, public, rare_below)

        if self._guarantee:
            if weights is not None or oversampled is not None:
                raise InputError("Weights cannot be used with `epsilon`; leave one of them out.")
            prepared = PrivateSource.of(
                table,
                spec,
                self._guarantee,
                derive_seed(self.seed, "stand-ins"),
                entity_key=entity_key,
                rows_per_person=rows_per_person,
                values=values,
                ranges=ranges,
            ).prepare()
        elif values or ranges or rows_per_person:
            raise InputError("`values`, `ranges` and `rows_per_person` need `epsilon`.")
        else:
            prepared = ExactSource.of(table, spec, entity_key, weights, oversampled).prepare()
            warn_of_emptied_columns(table, prepared.rows.table)

        if graph is None:
            dag = discover_graph(prepared, knowledge)
        else:
            dag = build_graph(getattr(graph, "edges", graph), table.columns)
            (knowledge or Knowledge()).check(dag)
        return self.train(prepared, dag, progress)

    @explained_memory_errors()
    def train(self, table: Table, graph: nx.DiGraph, progress: Progress | None = None) -> Self:
        """The last step of `fit`: learn the mechanisms of a prepared table, along a graph."""
        parents = {name: list(graph.predecessors(name)) for name in graph}
        schema, people = Planner(table, graph).schema_for(parents), table.rows.people
        rows = schema.with_parts(table.rows.primitive.table, table.exceptions)
        schema = replace(schema, encoders=schema.encoders | _part_encoders(rows, schema, people))
        encoders = list(schema.encoders.values())

        # Weights start on the CPU, so that they start the same on every device.
        start = torch.Generator().manual_seed(derive_seed(self.seed, "weights"))
        random = torch.Generator(self.device).manual_seed(derive_seed(self.seed, "training"))
        generator = Generator(encoders, schema.graph_with_parts(graph), _WIDTH, start)
        generator.to(self.device)
        codes = torch.as_tensor(encode(encoders, rows).clip(0), device=self.device)
        start_at_marginals(generator, codes)
        weights = self._tensor(table.evidence.weights)
        training = Training(generator, codes, people, random, self.batch_rows, progress, weights)
        if self.objective != "adversarial":
            fit_likelihood(training)
        if self.objective != "likelihood":
            critic, warm = Critic(encoders, start).to(self.device), self.objective == "hybrid"
            fit_adversarially(training, critic, self.adversarial_loss, warm=warm)

        generator.requires_grad_(False)
        evidence = table.evidence.row_weights
        evidence = evidence / evidence.mean()
        if self.objective != "adversarial":
            match_pairs(generator, encoders, codes, evidence)
        match_cells(generator, list(cellwise_edges(schema, graph, table.spec.target)), codes)
        match_stays(generator, encoders, _recalled(table.spec, schema), codes, evidence)
        model = StructuralModel(schema, graph, generator, self.seed, table.source_rows)
        factors = [each for each in (table.rows.weights, table.oversampled) if each is not None]
        shares = np.prod(factors, axis=0) if factors else None
        if table.spec.given:  # shares are matched among the very rows whose contexts are tried
            tried = _evenly(np.ones(len(rows)) if shares is None else shares, MATCHING_ROWS)
            model.contexts, codes, shares = (
                rows[list(table.spec.given)].take(tried),
                codes[tried],
                None,
            )
        model.schema = model.workable_schema()
        if factors or self.objective != "adversarial":
            gappy = [model.positions[part] for part in schema.owners if rows[part].hasnans]
            batch, kept = model.batch_given(model.contexts, self.seed), model.kept_shares()
            match_marginals(
                generator,
                codes,
                random,
                self._tensor(shares),
                batch.finish,
                gappy,
                kept,
                batch.fixed,
            )
        self._model, self._samplers = model, {}
        return self

    @property
    def relations(self) -> list[str]:
        """The relations that were found in the rows, and that samples obey."""
        return [each.text for each in self.trained.schema.relations if each.is_checked]

    @property
    def graph(self) -> nx.DiGraph:
        """The graph in use. Each edge's `origin` is "discovered", "added" or "supplied"."""
        return self.trained.graph.copy()

    @explained_memory_errors()
    def sample(
        self,
        n_rows: int,
        *,
        fairness: Fairness | None = None,
        seed: int | None = None,
        given: Mapping[str, Any] | None = None,
        do: Mapping[str, Any] | None = None,
        mix: Mix | None = None,
        cut: Cuts = (),
    ) -> pd.DataFrame:
        """A table with the input's columns, order and dtypes. Equal calls give equal rows.

        Args:
            seed: By default the model's.
            given: Only rows that have these values, such as {"sex": "Female", "age": ">= 40"}.
                A list means any of its values, and None a missing one. All other columns respond.
            do: Columns to hold at one value, such as {"sex": "Female"}. Only what they cause
                responds.
            mix: The same with shares, such as {"sex": {"Female": 0.5, "Male": 0.5}}.
            cut: Further edges to cut, or a mapping from each to its `Surrogate`.
        """
        settings = {**(mix or {}), **{name: {value: 1.0} for name, value in (do or {}).items()}}
        seed = self.seed if seed is None else seed
        return self.sampler(fairness, cut).sample(n_rows, seed, settings, given)

    @explained_memory_errors()
    def sampler(self, fairness: Fairness | None = None, cut: Cuts = ()) -> Sampler:
        """What `sample` draws from. It is built once for each request, and says what it changes."""
        model = self.trained
        if not isinstance(fairness, Fairness | None):
            raise InputError("`fairness` must be a `Fairness`, which also names the columns.")
        cut = cut if isinstance(cut, Mapping) else list(cut)
        request = repr((fairness, cut))
        if request not in self._samplers:
            self._samplers[request] = sampler = Sampler(model, fairness, cut, model.n_rows)
            if sampler.reached and sampler.reached.failures:
                remedy = "Try a wider `tolerance`, or ask for less under `monotone` or `subsets`."
                text = " ".join([*sampler.reached.failures, remedy])
                warnings.warn(text, RuntimeWarning, stacklevel=3)
        return self._samplers[request]

    @explained_memory_errors()
    def calibrated_sampler(self, fairness: Fairness | None, real: RealRows, n_rows: int) -> Sampler:
        """A sampler for a table of `n_rows`, with repair calibrated on the `real` training rows."""
        return Sampler(self.trained, fairness, (), n_rows, real.primitive)

    def save(self, path: str | Path) -> None:
        """Write a folder of JSON and safetensors. It holds no rows, but can remake biased ones."""
        Path(path).mkdir(parents=True, exist_ok=True)
        for name, data in self.to_files().items():
            (Path(path) / name).write_bytes(data)

    @classmethod
    def load(cls, path: str | Path, *, device: str = "auto") -> Self:
        """Read a folder that `save` wrote, in this version or an earlier one."""
        try:
            files = {name: (Path(path) / name).read_bytes() for name in FILES}
        except OSError as error:
            raise InputError(
                f"Cannot read {error.filename}; give a folder made by `save`."
            ) from None
        return cls.from_files(files, device=device)

    def to_files(self) -> dict[str, bytes]:
        """What `save` writes, by file name."""
        return to_files(self.trained, {name: getattr(self, name) for name in _SETTINGS})

    @classmethod
    def from_files(cls, files: Mapping[str, bytes], *, device: str = "auto") -> Self:
        """The model that `to_files` was called on, in this version or an earlier one."""
        model, settings = from_files(files, choose_device(device))
        loaded = cls(device=str(model.device), **settings)
        loaded._model = model
        return loaded

    @property
    def trained(self) -> StructuralModel:
        """The schema, graph and mechanisms that `fit` learnt."""
        if self._model is None:
            raise InputError("This model is not trained; call `fit` or `Decaf.load` first.")
        return self._model

    def _tensor(self, weights: np.ndarray | None) -> torch.Tensor | None:
        return (
            None
            if weights is None
            else torch.tensor(weights / weights.mean()).float().to(self.device)
        )


def _checked(weights: ArrayLike | None, n_rows: int) -> np.ndarray | None:
    if weights is None:
        return None
    numbers = pd.to_numeric(pd.Series(np.ravel(weights)), errors="coerce").to_numpy(float)
    if len(numbers) != n_rows or not (np.isfinite(numbers) & (numbers > 0)).all():
        raise InputError("`weights` must give every row a number above 0.")
    return numbers


def _evenly(weights: np.ndarray, n_rows: int) -> np.ndarray:
    """So many positions, each as often as its weight says, in random order."""
    spots = (np.random.default_rng(0).permutation(n_rows) + 0.5) / n_rows
    return weights.cumsum().searchsorted(spots * weights.sum())


def _recalled(spec: TableSpec, schema: Schema) -> dict[int, int]:
    """By position, the columns that are drawn as they are, and those that recall them."""
    at = {name: position for position, name in enumerate(schema.encoders)}
    made = {*schema.computed, *(transform.name for transform in schema.transforms)}
    return {at[name]: at[before] for name, before in spec.recalled.items() if name not in made}


def _part_encoders(rows: pd.DataFrame, schema: Schema, people: np.ndarray) -> dict[str, Encoder]:
    """Fitted after blurring, since a part such as the longest stay can single a person out."""
    parts = {
        name: blur(rows[name], people, RARE_BELOW) if is_number(rows[name]) else rows[name]
        for name in schema.owners
    }
    # A residual's sign says whether a number is over its anchor, which no bin should blur.
    cuts = dict.fromkeys(parts, (0, np.nextafter(0, 1)))
    return {each.name: each for each in fit_encoders(pd.DataFrame(parts), cuts)} if parts else {}
