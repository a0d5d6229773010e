import numpy as np
import pytest
import torch

from fairrelease.decaf.generator import network
from fairrelease.decaf.generator.adversarial import generate_one_hots
from fairrelease.decaf.generator.network import Generator, pick_
from fairrelease.decaf.generator.structural import StructuralModel
from fairrelease.decaf.graph import build_graph
from fairrelease.decaf.schema.encoders import encode, fit_encoders
from fairrelease.decaf.schema.roles import TableSpec
from fairrelease.decaf.schema.schema import Schema
from fairrelease.decaf.simulation import LENDING_GRAPH


@pytest.fixture(scope="module")
def untrained(loans):
    columns, graph = fit_encoders(loans), build_graph(LENDING_GRAPH, loans.columns)
    generator = Generator(columns, graph, 16, torch.Generator().manual_seed(0))
    return generator, torch.tensor(encode(columns, loans[:200]))


def test_a_column_responds_to_its_parents_and_to_nothing_else(untrained, loans):
    generator, codes = untrained
    responses = set()
    for index, name in enumerate(loans):
        changed = codes.clone()
        changed[:, index] = codes[:, index].roll(1)
        moved = (generator(changed) != generator(codes)).any(0).numpy()
        responses |= {(name, child) for child in loans.columns[moved] if child != name}
    assert responses == set(LENDING_GRAPH)


def test_batched_mechanisms_equal_single_ones(untrained):
    generator, codes = untrained
    odds = [mechanism.odds(codes) for mechanism in generator.mechanisms()]
    single = [(each / each.sum(0)).gather(0, codes[None, :, at])[0] for at, each in enumerate(odds)]
    torch.testing.assert_close(generator(codes), torch.stack(single).T.log())


def test_the_gradient_is_the_one_that_torch_works_out(untrained, monkeypatch):
    generator, codes = untrained

    def gradients():
        return torch.autograd.grad(generator(codes).mean(0).sum(), list(generator.parameters()))

    ours = gradients()
    monkeypatch.setattr(network._SparseProduct, "apply", lambda dense, by, _: by.times(dense))
    assert all(gradient.any() for gradient in ours)
    torch.testing.assert_close(ours, gradients())


def test_the_joint_probability_is_that_of_the_whole_rows(untrained, loans):
    generator, codes = untrained
    graph, position = build_graph(LENDING_GRAPH, loans.columns), loans.columns.get_loc
    model = StructuralModel(Schema.fit(loans, TableSpec()), graph, generator, 0, len(loans))
    sex, sector = position("sex"), position("sector")
    joint = model.log_joint(codes, sector, [{sex: 0}, {sex: 1}])
    whole = torch.empty_like(joint)
    for setting, code in np.ndindex(whole.shape[:2]):
        trial = codes.clone()
        trial[:, sex], trial[:, sector] = setting, code
        whole[setting, code] = generator(trial).detach().sum(1)
    torch.testing.assert_close(joint - joint[0, 0], whole - whole[0, 0], atol=1e-4, rtol=0)


def test_the_critic_s_gradient_reaches_a_column_s_ancestors_alone(untrained, loans):
    generator, _ = untrained
    rows = generate_one_hots(generator, 50, torch.Generator().manual_seed(0))
    sector = rows.split(generator.sizes, dim=1)[loans.columns.get_loc("sector")]
    (slope,) = torch.autograd.grad(sector[:, 0].sum(), generator.output_bias)
    reached = [bool(part.any()) for part in slope.split(generator.sizes)]
    assert list(loans.columns[reached]) == ["sex", "education", "sector"]


@pytest.mark.parametrize("n_codes", [1, 2, 7, 100])
def test_picking_inverts_the_distribution_function(n_codes):
    random = np.random.default_rng(n_codes)
    chances = random.dirichlet(np.ones(n_codes), 500).astype("float32")
    noise = random.random(500).astype("float32")
    expected = [
        np.searchsorted(row.cumsum()[:-1], u) for row, u in zip(chances, noise, strict=True)
    ]
    assert pick_(torch.tensor(chances.T), torch.tensor(noise)).tolist() == expected
