"""Run the DECAF paper's experiments, and write their tables and plots."""

import argparse
from dataclasses import replace

from benchmarks.paper import adult, credit, stress
from benchmarks.study import Study

experiments = {"adult": adult.report, "credit": credit.report, "stress": stress.report}
parser = argparse.ArgumentParser(prog="make paper", description=__doc__)
parser.add_argument("--only", nargs="+", choices=experiments, default=experiments)
parser.add_argument("--quick", action="store_true", help="only show that they run, on few rows")
study, args = Study.from_command_line(parser, "paper", n_seeds=10)
if args.quick:
    study = replace(study, folder=study.folder / "quick", n_seeds=1)
for name in args.only:
    experiments[name](study, args.quick)
