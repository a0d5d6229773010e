"""Panels and linked tables: likeness, usefulness and time beside TabularARGN, parity, and scale.

Times to fit are processor seconds. TabularARGN runs once for each table, and its rows are kept.
"""

import argparse
import json
import resource
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

import fairrelease
from benchmarks import scale
from benchmarks.linked_scoring import cardinality, detection, persistence, teams
from benchmarks.linked_tables import Histories, borrowers, nls, oulad
from benchmarks.peers import ask
from benchmarks.study import Row, Study, means
from fairrelease.config import config_from
from fairrelease.pipeline.outputs import ref_of
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.sequence import Stages, run_release
from fairrelease.pipeline.stage import Stage

_REAL = {"oulad": oulad, "nls": nls}
_PARTS = [*_REAL, "proxy", "scale"]
_FITTING = ["prepare", "discover", "train"]
_REPAIRS = {"dp": {}, "dp, repair off": {"tolerance": 1, "gates": {"dp": 0.05}}}


class _Watched(Stages):
    """Times the stages that fit a model, and keeps the tables, which a block would not publish."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self.tables: dict[str, list[pd.DataFrame]] = {}

    def call(self, stage: Stage, run: Run, /, *args: Any, **kwargs: Any) -> Any:
        if stage.name in ("advise", "exact-report"):  # which decide nothing
            return args[0]
        start, result = time.process_time(), super().call(stage, run, *args, **kwargs)
        self.seconds += (time.process_time() - start) * (stage.name in _FITTING)
        if stage.name == "record":
            for name, dataset in result.datasets.items():
                refs = (map(ref_of, files) for files in dataset.by_table.values())
                self.tables[name] = [run.workspace.get_table(*own) for own in refs]
        return result


def released(real: Histories, **settings: Any) -> Iterator[tuple[Histories, Row]]:
    """Make a whole release, and yield each definition's tables with how they fared."""
    with tempfile.TemporaryDirectory() as folder:
        config, stages = config_from(real.write(Path(folder)) | settings), _Watched()
        result = run_release(Run(config), stages)
        if not result.passed:
            print(f"Blocked: {result.message}", flush=True)
        for name, tables in stages.tables.items():
            if result.passed:
                tables = [fairrelease.read(result.dataset, name)]
                tables += [fairrelease.read(result.dataset, name, table=t) for t in config.tables]
            findings = result.manifest.datasets[name].audit.findings
            blocking = {f"blocked by {found.gate}": 1.0 for found in findings if found.blocks}
            row = {"data": name, "fit": stages.seconds, "published": float(result.passed)}
            yield real.like(tables[0], tables[1] if config.tables else None), row | blocking


def peers_tables(real: Histories, folder: Path) -> tuple[Histories, Row]:
    """TabularARGN's tables, from `folder` if it has made them before."""
    if not (folder / "answer.json").exists():
        parents, children = real.family()
        parents = parents.drop(columns=real.person)
        answer, made = ask("sequences", "TabularARGN", parents, children=children, seed=0)
        folder.mkdir(parents=True, exist_ok=True)
        for name, rows in made.items():
            rows.to_parquet(folder / f"{name}.parquet")
        (folder / "answer.json").write_text(json.dumps(answer))
    family = (pd.read_parquet(folder / f"{name}.parquet") for name in ["parents", "children"])
    row = {"data": "TabularARGN", **json.loads((folder / "answer.json").read_text())}
    return real.of_family(*family), row


def usefulness(made: Histories, test: Histories) -> Row:
    """What teams get. Those of a panel may or may not use the outcome of the row before."""
    figures = teams(made, test)
    if made.child is None:
        blind = teams(made, test, without=(f"last {made.settings['target']}",))
        figures |= {f"{name}, no last outcome": value for name, value in blind.items()}
    return figures


def likeness(real: Histories, made: Histories) -> Row:
    """How near the tables are to those that they were learnt from."""
    figures = {
        "cardinality": cardinality(real, made),
        "detection": detection(real, made),
        "detection, extremes": detection(real, made, extremes=True),
    }
    if real.child is None:
        errors = persistence(made) - persistence(real)
        print("Furthest correlations:", errors[errors.abs().nlargest(4).index].round(3).to_dict())
        figures |= {"lag error": errors.abs().mean(), "worst lag error": errors.abs().max()}
    return figures


def real_table(name: str, study: Study, args: argparse.Namespace) -> Iterator[Row]:
    """Real rows, the peer and our releases, all from one split of the people."""
    train, test = _REAL[name]().split(args.people)
    real, test = (own.like(own.main, own.child) for own in (train, test))
    yield {"data": "real rows", **usefulness(real, test)}
    if not args.no_peer:
        made, row = peers_tables(train, study.folder / f"peer-{name}-{len(train.main)}")
        yield row | likeness(real, made) | usefulness(made, test)
    for seed in range(study.n_seeds):
        for made, row in released(train, definitions=args.definitions, seed=seed):
            yield row | likeness(real, made) | usefulness(made, test)


def proxy(study: Study, n_people: int) -> Iterator[Row]:
    """Parity on fresh people, where the only proxy lies in a child table."""
    fresh = borrowers(50_000, 8, seed=1_000)
    test = fresh.like(fresh.main, fresh.child)
    for seed in range(study.n_seeds):
        train = borrowers(n_people, 8, seed)
        yield {"data": "real rows", **teams(train.like(train.main, train.child), test)}
        for name, settings in _REPAIRS.items():
            for made, row in released(train, definitions=["dp"], seed=seed, **settings):
                yield row | {"data": name} | teams(made, test)


def large(n_people: int) -> Iterator[Row]:
    """One release of `ftu` and `dp` through the command line, with 50 payments to a person."""
    with tempfile.TemporaryDirectory() as name:
        folder, source = Path(name), borrowers(n_people, 50, seed=0)
        (folder / "config.yaml").write_text(json.dumps(source.write(folder)))
        before = _childrens_seconds()
        figures = scale.measure(Path(__file__).parent.parent, ["run", "config.yaml"], folder)
    size = f"{n_people:,} people, {len(source.child):,} events: {figures.pop('verdict')}"
    yield {"data": size, **figures, "processor seconds": _childrens_seconds() - before}


def _childrens_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=_PARTS, default=_PARTS)
    parser.add_argument("--no-peer", action="store_true", help="leave TabularARGN out")
    parser.add_argument("--people", type=int, help="to learn from, for a quicker run")
    parser.add_argument("--definitions", nargs="+", default=["none", "dp"], help="of real tables")
    study, args = Study.from_command_line(parser, "histories", n_seeds=3)
    for name in args.only:
        if name in _REAL:
            found = real_table(name, study, args)
        elif name == "proxy":
            found = proxy(study, args.people or 20_000)
        else:
            found = large(args.people or 100_000)
        rows = pd.DataFrame(found)
        rows = rows.fillna(dict.fromkeys(rows.filter(like="blocked by"), 0))
        own = replace(study, n_seeds=1) if name == "scale" else study
        own.table(name, means(rows, ["data"]))


if __name__ == "__main__":
    main()
