"""Run measurements over seeds, keep each one as it ends, and write tables and plots."""

import argparse
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from joblib import Memory, Parallel, delayed
from matplotlib.figure import Figure

from fairrelease.pipeline.provenance import code_digest

Row = dict[str, Any]


@dataclass(frozen=True)
class Study:
    """A stopped study resumes: what `folder` holds of this fairrelease is not measured again."""

    folder: Path
    n_seeds: int

    @classmethod
    def from_command_line(
        cls, parser: argparse.ArgumentParser, name: str, n_seeds: int
    ) -> tuple["Study", argparse.Namespace]:
        parser.add_argument("--seeds", type=int, default=n_seeds)
        parser.add_argument(
            "--out", type=Path, default=Path("results", name), help="delete it to start afresh"
        )
        args = parser.parse_args()
        return cls(args.out, args.seeds), args

    def run(
        self, measure: Callable[..., list[Row]], cases: Iterable[tuple] = ((),)
    ) -> pd.DataFrame:
        """The rows of measure(*case, seed) for every case and seed, with one process to a core."""
        memory = Memory(self.folder / "kept" / code_digest(), verbose=0)
        kept, cases = memory.cache(measure), list(cases)
        jobs = (delayed(kept)(*case, seed) for seed in range(self.n_seeds) for case in cases)
        return pd.DataFrame([row for rows in Parallel(-1, batch_size=1)(jobs) for row in rows])

    def table(self, name: str, table: pd.DataFrame) -> None:
        text = table.reset_index().fillna("").to_markdown(index=False, disable_numparse=True)
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / f"{name}.md").write_text(f"{text}\n")
        print(f"\n{name}, {self.n_seeds} seeds\n\n{text}", flush=True)

    def plot(self, name: str, figure: Figure) -> None:
        figure.savefig(self.folder / f"{name}.png", dpi=110, metadata={"Software": None})


def means(rows: pd.DataFrame, by: Sequence[str], *, spread: bool = True) -> pd.DataFrame:
    """As text, each with its standard deviation over the seeds."""

    def describe(values: pd.Series) -> str:
        deviation = f" ± {values.std():.3f}" if spread and values.count() > 1 else ""
        return f"{values.mean():.3f}{deviation}" if values.count() else ""

    return rows.groupby(list(by), sort=False).agg(describe)
