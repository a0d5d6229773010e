import numpy as np
import pytest
import torch
from scipy.optimize import minimize

from fairrelease.decaf.fairness.repair.solver import Linearised, constrained_step, gram


@pytest.mark.parametrize("seed", range(5))
def test_a_step_agrees_with_scipy(seed):
    random = np.random.default_rng(seed)
    gradient, violations, jacobian = (random.normal(size=shape) for shape in [6, 4, (4, 6)])
    hessian = np.diag(random.uniform(0.5, 2, 6))
    theirs = minimize(
        lambda d: gradient @ d + d @ hessian @ d / 2,
        np.zeros(6),
        constraints={"type": "ineq", "fun": lambda d: -violations - jacobian @ d},
    )
    constraints = Linearised(torch.tensor(violations), torch.tensor(jacobian))
    inverse = torch.tensor(np.linalg.inv(hessian))
    ours = constrained_step(torch.tensor(gradient), inverse, constraints, softness=1e-6)
    assert ours.numpy() == pytest.approx(theirs.x, abs=0.01)


@pytest.mark.parametrize("n_features", [3, 600])
def test_half_of_a_gram_matrix_gives_the_whole(n_features):
    random = np.random.default_rng(0)
    inputs, weights = random.normal(size=(50, n_features)), random.random(50)
    products = gram(torch.tensor(inputs), torch.tensor(weights))
    np.testing.assert_allclose(products, inputs.T @ np.diag(weights) @ inputs, atol=1e-9)
