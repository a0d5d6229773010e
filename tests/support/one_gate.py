"""Tests of history, storage and commands need a release to be judged, but not by every gate."""

from fairrelease.auditing.gates.utility import Utility
from fairrelease.pipeline.sequence import run_release

ONE_GATE = (Utility(),)


def judge_by(patch, gates=ONE_GATE):
    """Give these gates to every release, also where a command or a flow starts it."""
    patch.setattr(run_release, "__defaults__", (gates,))
