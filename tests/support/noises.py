"""Stand between a curator and its noise: to make it repeatable, to listen, or to dictate."""

from collections import defaultdict
from contextlib import contextmanager
from dataclasses import replace
from zlib import crc32

import numpy as np
import pandas as pd
import pytest

from fairrelease.decaf.private.curator import Account


@contextmanager
def _drawing(draw):
    """`draw(step, about, mechanism, exact)` takes the place of OpenDP's. Costs stay the same."""
    ask, generator = Account.ask, np.random.default_rng

    def asking(account, step, about, how, rows, exact):
        replaced = replace(how, draw=lambda own: draw(step, about, how, own))
        return ask(account, step, about, replaced, rows, exact)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Account, "ask", asking)
        patch.setattr(np.random, "default_rng", lambda seed=0: generator(seed))  # for the lots
        yield


def _seeded(step, about, how, exact):
    random = np.random.default_rng(crc32(repr((step, about, how.scale, len(exact))).encode()))
    if how.name == "exponential":
        noisy = np.array(exact) + random.gumbel(0, how.scale, len(exact))
        return np.argsort(-noisy)[: int(about.split()[0])].tolist()
    noise = random.normal(0, how.scale, len(exact)).round().astype(int).tolist()
    if how.threshold is None:
        return [count + own for count, own in zip(exact, noise, strict=True)]
    noisy = {key: count + own for (key, count), own in zip(exact.items(), noise, strict=True)}
    return {key: count for key, count in noisy.items() if count > how.threshold}


@contextmanager
def seeded_noise():
    """Noise of the usual size that is the same every time. It yields a tape of the reads."""
    tape = []

    def draw(step, about, how, exact):
        tape.append((step, about, how, exact, answer := _seeded(step, about, how, exact)))
        return answer

    with _drawing(draw):
        yield tape


@contextmanager
def dictated_noise(recorded):
    """Every question gets its answer on that tape, whatever the rows. It yields a new tape."""
    answers, tape = defaultdict(list), []
    for step, about, *_, answer in recorded:
        answers[step, about].append(answer)

    def draw(step, about, how, exact):
        tape.append((step, about, how, exact, answer := answers[step, about].pop(0)))
        return answer

    with _drawing(draw):
        yield tape


def largest_move(tape, other_tape):
    """How far the exact counts differ, as a share of what their noise allows for."""
    moves = []
    for (step, about, how, ours, _), (*_, theirs, _) in zip(
        *(sorted(own, key=lambda read: read[:2]) for own in (tape, other_tape)), strict=True
    ):
        change = pd.Series(ours, dtype=float).sub(pd.Series(theirs, dtype=float), fill_value=0)
        is_choice = step == "choice of pairs"
        sensitivity = how.scale * (2 * how.rho / (int(about.split()[0]) if is_choice else 1)) ** 0.5
        moves.append(np.linalg.norm([0, *change], np.inf if is_choice else 2) / sensitivity)
    return max(moves)
