"""The most useful score that ignores the protected columns, under the user's constraints.

With p(x) the probability of the favourable outcome given the unprotected columns, the score is
s(x) = logit p(x) + w . terms(x), and the weights w solve

    minimise    -AUROC(s) + calibration * cross-entropy(p, sigmoid s) + ridge * |w|^2 / 2
                + reversal * how far a linear learner's effects have changed their signs
    subject to  rate_a(s > t) - rate_b(s > t) <= tolerance(t)   for cells a, b and cutoffs t
                the same for each learner that is trained on labels drawn from s
                |a learner's rate with one protected value - with another| <= tolerance
                s, and each learner, rise along every monotone column
                |mean sigmoid s - mean p| <= tolerance

over generated rows, with the cells' rates corrected by real rows where there are any. FTU alone
drops the first two constraints, and the AUROC. The gaps are constraints and not penalties, since no
one weight for a penalty suits every table.

This aims at Definition 4 of the paper: the best predictor of the generated target is fair on the
real distribution. Flexible learners approach s itself. The others cannot, and so are simulated.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ...errors import FairreleaseError
from ...metrics.learners import RegressionTrees
from . import constraints
from .constraints import Cutoffs, Iterate, RealRates, Requirement
from .score import FairScore, ScoreInputs, View
from .solver import Linearised, LinearLearner, constrained_step, gram, invert
from .tolerances import N_EVEN_CUTOFFS, Tolerances

# The objective's weights.
_CALIBRATION = 0.008  # higher keeps the probabilities truer, and costs AUROC
_RIDGE = 2e-5  # higher keeps the correction small, and meets the constraints less well
_REVERSAL = 0.002  # the AUROC that is given up to undo a standardised effect of 1 that is reversed
_CLEAR_EFFECT = 0.05  # a smaller standardised effect has no sign to keep

# The simulated learners.
_EARLY_STOPPING_RIDGE = 1e-3  # higher stands for learners that stop sooner
_TREES_AT = 5, 10, 15  # the steps before which trees are trained, where they are needed
_SMALL_TABLE_ROWS = 8_000  # on fewer, an epoch has so few steps that learners stop sooner still
_LEAST_SPREAD = 0.2  # of its log-odds, for a subset's learner to have learnt anything

# How the solver steps.
_STEP_SIZE = 11.0  # in Newton steps on the cross-entropy: longer is quicker, and may oscillate
_MIN_CURVATURE = 0.055  # lower lets rows whose outcome is nearly sure move further in a step
_TRUST_RADIUS = 0.7  # in log-odds, how far a step moves a group: larger is less nearly linear
_DAMPED_FROM = 8  # steps shrink from here on, or small groups' rates would swing to and fro
_SOFTNESS = 0.01  # lower meets each constraint more exactly, and pays dearly to chase a chance gap

# When it stops.
_PLANNED_STEPS, _MOST_STEPS = 20, 40  # those after the plan only seek to meet the constraints
_MET = 0.008  # by which a constraint may be missed: rates on generated rows are no more exact
_SETTLED = 0.03  # in log-odds, a step that is too short to matter


@dataclass(frozen=True)
class RepairRows:
    """Rows as repair sees them. Only the simulated learners see their `protected` features."""

    score_inputs: ScoreInputs
    protected: Tensor

    def seen(self, view: View) -> Tensor:
        """The features that one learner has, shape (rows, features)."""
        features = self.score_inputs.features[:, view.features]
        return torch.cat([features, self.protected[:, view.protected]], dim=1)


Monotone = Sequence[tuple[str, list[RepairRows]]]


@dataclass(frozen=True)
class ProtectedProfiles:
    """Protected values as features, and the tolerances between each two of them."""

    profiles: Tensor
    allowed: Tensor
    allowed_early: Tensor  # for a learner that stops early


@dataclass(frozen=True)
class Solution:
    """The score that the solver found, and how well it does."""

    score: FairScore
    steps: int
    missed: dict[str, float]  # by how much each constraint is, that is not met
    gap: float  # the score's own, between the two largest cells, at the gated cutoffs
    utility: float  # the share of the AUROC above 0.5 that it keeps


class Problem:
    """The optimisation that this module's head states, by sequential quadratic programming."""

    def __init__(
        self,
        generated: RepairRows,
        real: tuple[RepairRows, RealRates] | None,
        views: Sequence[View],
        swaps: ProtectedProfiles,
        monotone: Monotone,
        allowed: Tolerances | None,
        selection_rates: Sequence[float],
        n_rows: int,
        has_unlabelled: bool = False,
    ) -> None:
        """
        Args:
            views: The learners to simulate. The first is linear, and has all columns.
            monotone: By column, the same rows with each of its values, least favourable first.
            allowed: None if rates need not agree.
            selection_rates: Shares of people at which parity is to be tight, beside the base rate.
            n_rows: The size of table that learners will train on.
            has_unlabelled: Whether some real rows lack a target. No learner is taught the score of
                such people, so trees are trained now and then, to see what they make of them.
        """
        self._generated, self._n_rows = generated, n_rows
        self._real, self._real_rates = real[0] if real else generated, real[1] if real else None
        self._has_parity, score_inputs = allowed is not None, generated.score_inputs
        self._score, self._unaware = FairScore(score_inputs), score_inputs.logit.sigmoid()
        self._terms, base_rate = self._score.terms(score_inputs), self._unaware.mean()
        self._scale = len(self._unaware) * base_rate * (1 - base_rate)
        self._even = torch.arange(N_EVEN_CUTOFFS, device=base_rate.device)
        gated = torch.cat([base_rate.new_tensor(selection_rates), base_rate[None]])
        # A learner that weights both classes alike favours whoever is above the base rate.
        fixed = torch.stack([torch.zeros_like(base_rate), base_rate.logit()])
        self._cutoffs = Cutoffs((self._even + 0.5) / N_EVEN_CUTOFFS, 1 - gated, fixed)
        members = score_inputs.membership / score_inputs.membership.sum(1, keepdim=True)
        self._members = members.repeat(len(real[1].weights) if real else 1, 1)
        self._raked = self._members
        if real:
            real_logit = real[0].score_inputs.logit
            self._raked = real[1].raked(self._members, score_inputs.logit, real_logit)
        curvature = self._unaware * (1 - self._unaware) / self._scale
        hessian = gram(self._terms, curvature + _MIN_CURVATURE / len(curvature))
        self._inverse_hessian = invert(hessian + 1e-3 * torch.eye(len(hessian)).to(hessian))

        self._learners: list[LinearLearner] = []
        self._judged: list[tuple[str, LinearLearner]] = []  # of subsets, which must have parity
        self._constraints: list[tuple[str, Requirement]] = [
            ("the share of favourable outcomes", constraints.base_rate(base_rate))
        ]
        self._parity = constraints.Parity(allowed, self._iterate()) if allowed else None
        self._tried_by_trees = views[0].features if has_unlabelled else None
        if self._parity:
            self._constraints.append(("parity", self._parity))
        for name, rows in monotone:
            logits = torch.stack([probe.score_inputs.logit for probe in rows])
            terms = torch.stack([self._score.terms(probe.score_inputs) for probe in rows])
            self._constraints.append(
                (f"the direction of {name}", constraints.rising(logits, terms))
            )
        for view in views:
            probed = [probes for probes in monotone if probes[0] in view.columns]
            if allowed or probed or view.protected or view is views[0]:
                self._simulate(view, swaps, probed, allowed)
        self._spreads = generated.seen(views[0]).std(0)
        effects = self._learners[0].coefficients * self._spreads
        self._signs = effects.sign() * (effects.abs() > _CLEAR_EFFECT)
        self._signs[len(views[0].features) :] = 0

    def solve(self) -> Solution:
        """Step until the constraints are met or the steps run out. Each reads the device once."""
        moved = float("inf")
        for number in range(_MOST_STEPS + 1):
            if number in _TREES_AT:
                self._follow_trees()
            at, linearised = self.linearise()
            worst = torch.stack([each.violations.max() for each in linearised]).cpu()
            if not worst.isfinite().all():
                raise FairreleaseError(
                    f"Repair's solver broke down in step {number}; ask for fewer constraints or "
                    "groups, or try another seed."
                )
            is_done = number >= _PLANNED_STEPS or moved < _SETTLED
            if number == _MOST_STEPS or (is_done and worst.max() <= _MET):
                break
            moved = self.step(number, at, linearised).item()

        missed: dict[str, float] = {}
        for (name, _), violation in zip(self._constraints, worst.tolist(), strict=True):
            if violation > _MET:
                missed[name] = max(missed.get(name, 0), round(violation, 4))
        # A learner that has next to nothing to learn ranks people by chance, fairly or not.
        for whose, learner in self._judged:
            if (lack := _LEAST_SPREAD - learner.logits.std().item()) > 0:
                missed[f"a useful score for {whose}"] = round(lack, 4)
        rates = at.decisions.rates(at.members)[N_EVEN_CUTOFFS:, :2]
        kept = self._lead(at.logits) / self._lead(self._generated.score_inputs.logit).clamp(
            min=1e-6
        )
        gap = (rates.amax(1) - rates.amin(1)).max()
        return Solution(self._score, number, missed, gap.item(), kept.item())

    def linearise(self) -> tuple[Iterate, list[Linearised]]:
        """Let the learners catch up with the score, and evaluate every constraint there."""
        at = self._iterate()
        for learner in self._learners:
            learner.learn(at.probabilities)
        return at, [constraint(at) for _, constraint in self._constraints]

    def step(self, number: int, at: Iterate, linearised: list[Linearised]) -> Tensor:
        """Move the weights, and return how far that moves the group that it moves most."""
        left = max(1 - number / _PLANNED_STEPS, 1 / _PLANNED_STEPS)
        change = constrained_step(
            self._gradient(at) * (number < _PLANNED_STEPS),
            _STEP_SIZE * min(1, 2.5 * left) * self._inverse_hessian,
            Linearised.join(linearised),
            _SOFTNESS,
        )
        moves = self._terms @ change
        spread = (self._members @ (moves - moves.mean()).square()).sqrt().max()
        damping = min(1, _DAMPED_FROM / min(number + 1, _PLANNED_STEPS)) ** 2
        self._score.weights = at.weights + damping * change / (spread / _TRUST_RADIUS).clamp(min=1)
        return spread

    def _follow_trees(self) -> None:
        if not (self._parity and self._tried_by_trees):
            return
        at, device = self._iterate(), self._terms.device
        generated, real = (
            rows.score_inputs.features[:, self._tried_by_trees].cpu().numpy()
            for rows in (self._generated, self._real)
        )
        trees = RegressionTrees(max_iter=50, learning_rate=0.2, max_bins=63)
        trees.fit(generated, at.probabilities.cpu().numpy())
        learnt = (torch.tensor(trees.predict(rows), device=device) for rows in (generated, real))
        self._parity.follow(at, *(each.float().logit(eps=1e-3) for each in learnt))

    def _gradient(self, at: Iterate) -> Tensor:
        in_logits = _CALIBRATION * (at.probabilities - self._unaware)
        if self._has_parity:  # AUROC is a mean over evenly spaced cutoffs
            in_logits -= at.decisions.gradients(self._even, self._unaware).mean(0)
        linear = self._learners[0]
        reversed_by = -self._signs * self._spreads * linear.coefficients
        slopes = (
            -_REVERSAL * self._signs * self._spreads * (reversed_by / _CLEAR_EFFECT).clamp(0, 1)
        )
        reversal = at.from_labels(linear.from_coefficients(Linearised(slopes[:1], slopes[None])))
        return in_logits @ self._terms / self._scale + _RIDGE * at.weights + reversal.gradients[0]

    def _simulate(
        self, view: View, swaps: ProtectedProfiles, monotone: Monotone, allowed: Tolerances | None
    ) -> None:
        inputs = torch.nn.functional.pad(self._generated.seen(view), (1, 0), value=1)
        products, whose = gram(inputs), f"a learner that has {view.name}"
        profiles = torch.nn.functional.pad(
            swaps.profiles[:, view.protected], (len(view.features), 0)
        )

        def learner(ridge: float, swap: Tensor) -> LinearLearner:
            self._learners.append(
                simulated := LinearLearner(inputs, self._unaware, ridge, products)
            )
            if view.protected and len(profiles) > 1:
                constraint = constraints.unawareness(simulated, profiles, swap)
                self._constraints.append((f"unawareness of {whose}", constraint))
            return simulated

        plain = learner(1 / self._n_rows, swaps.allowed)
        if view.is_linear and view.protected:
            # A learner that stops early shares a proxy's weight with the group, as ridge does.
            sooner = min(max(_SMALL_TABLE_ROWS / self._n_rows, 1), 3)
            learner(_EARLY_STOPPING_RIDGE * sooner, swaps.allowed_early)
        if allowed and view.has_parity:
            constraint = constraints.learnt_parity(allowed, plain, self._real.seen(view))
            self._constraints.append((f"parity for {whose}", constraint))
            if view.is_subset:
                self._judged.append((whose, plain))
        for name, rows in monotone:
            means = torch.stack([probe.seen(view).mean(0) for probe in rows])
            constraint = constraints.learnt_rising(plain, means)
            self._constraints.append((f"the direction of {name}", constraint))

    def _iterate(self) -> Iterate:
        score = self._score
        logits = self._generated.score_inputs.logit + self._terms @ score.weights
        real_logits = score(self._real.score_inputs) if self._real_rates else logits
        return Iterate(
            score.weights,
            self._terms,
            logits,
            self._cutoffs,
            self._members,
            self._raked,
            self._real_rates,
            real_logits,
        )

    def _lead(self, logits: Tensor) -> Tensor:
        """The AUROC above 0.5 that a score would have, for labels drawn from p."""
        ranks = torch.linspace(-0.5, 0.5, len(logits)).to(logits)
        return self._unaware[logits.argsort(stable=True)] @ ranks / self._scale
