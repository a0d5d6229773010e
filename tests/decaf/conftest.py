import pytest

from fairrelease.decaf import Decaf, Fairness
from fairrelease.decaf.simulation import LENDING_GRAPH, lending


@pytest.fixture(scope="session")
def model(loans):
    return Decaf(seed=0, objective="likelihood", device="cpu").fit(loans, graph=LENDING_GRAPH)


@pytest.fixture(scope="session")
def strangers():
    """People from the same population, whom no model has seen."""
    return lending(40_000, seed=1)


@pytest.fixture(scope="session")
def fair():
    roles = {"protected": ["sex"], "target": "approved", "favourable": "yes"}
    return lambda definition, **settings: Fairness(definition, **roles | settings)
