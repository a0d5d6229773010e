"""The meta device has shapes and no values: any read from it, or tensor left behind, raises."""

import time
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from torch.overrides import TorchFunctionMode

from fairrelease import FairreleaseError, InputError
from fairrelease.decaf import Decaf, Surrogate, devices
from fairrelease.decaf.fairness.repair.constraints import RealRates
from fairrelease.decaf.fairness.repair.problem import Problem, ProtectedProfiles, RepairRows
from fairrelease.decaf.fairness.repair.score import ScoreInputs, View
from fairrelease.decaf.fairness.repair.tolerances import Tolerances
from fairrelease.decaf.generator.adversarial import LOSSES, Critic, fit_adversarially
from fairrelease.decaf.generator.batch import Batch
from fairrelease.decaf.generator.matching import match_marginals, start_at_marginals
from fairrelease.decaf.generator.network import Generator, running_sums
from fairrelease.decaf.generator.structural import StructuralModel
from fairrelease.decaf.generator.training import Training, fit_likelihood
from fairrelease.decaf.schema.encoders import fit_encoders
from fairrelease.decaf.schema.schema import Schema
from fairrelease.decaf.simulation import LENDING_GRAPH

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


class OneDevice(TorchFunctionMode):
    """Meta lets some operations mix devices that CUDA would refuse, or would wait for."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        given = [*args, *(kwargs or {}).values()]
        flat = [x for item in given for x in (item if isinstance(item, list | tuple) else [item])]
        devices = {x.device.type for x in flat if isinstance(x, torch.Tensor) and x.dim()}
        assert len(devices) < 2 or function is torch.Tensor.to, function
        return function(*args, **(kwargs or {}))


class TwoSteps(Training):
    def run(self, phase, step, **schedule):
        with OneDevice():
            step()
            step()


@pytest.fixture
def columns(loans):
    return fit_encoders(loans[:200])


@pytest.fixture
def training(columns):
    generator = Generator(columns, nx.DiGraph(LENDING_GRAPH), 8, torch.Generator()).to("meta")
    codes = torch.zeros(200, len(columns), dtype=torch.long, device="meta")
    return TwoSteps(generator, codes, np.arange(200), torch.Generator())


def learns_on_meta(generator):
    return all(weight.grad.is_meta for weight in generator.parameters())


def test_likelihood_steps_stay_on_the_device(training):
    start_at_marginals(training.generator, training.rows)
    fit_likelihood(training)
    with OneDevice():
        match_marginals(training.generator, training.rows, training.random)
    assert learns_on_meta(training.generator)


@pytest.mark.parametrize("loss", LOSSES)
def test_adversarial_steps_stay_on_the_device(training, columns, loss):
    fit_adversarially(training, Critic(columns, torch.Generator()).to("meta"), loss, warm=False)
    assert learns_on_meta(training.generator)


def test_sampling_stays_on_the_device(training, columns):
    schema = Schema({encoder.name: encoder for encoder in columns})
    model = StructuralModel(schema, nx.DiGraph(LENDING_GRAPH), training.generator, 0, 200)
    with OneDevice():
        codes = model.draw(50, torch.Generator(), Batch(schema, 0))
        joint = model.log_joint(codes, model.names.index("income"), [{model.names.index("sex"): 1}])
    assert codes.is_meta
    assert joint.is_meta


def test_repair_stays_on_the_device(monkeypatch):
    monkeypatch.setattr("fairrelease.decaf.fairness.repair.solver._ITERATIONS", 1)

    def empty(*shapes):
        return [torch.empty(shape, device="meta") for shape in shapes]

    rows = RepairRows(ScoreInputs(*empty(99, (2, 99), (99, 5))), *empty((99, 2)))
    anchor = RealRates.of(*empty((1, 99), (2, 99), 99), torch.arange(9, device="meta"))
    allowed = Tolerances(*empty((2, 2), (2, 2), (2, 2)), 0.1, 0.1, *empty(2))
    swaps, view = (
        ProtectedProfiles(*empty((2, 2), (2, 2), (2, 2))),
        View("all", ["age"], [0, 1, 2], [0, 1], True),
    )
    with OneDevice():
        problem = Problem(
            rows, (rows, anchor), [view], swaps, [("age", [rows] * 2)], allowed, [0.1], 1_000
        )
        assert problem.step(0, *problem.linearise()).is_meta


def test_weighted_shares_avoid_the_sums_that_cuda_leaves_unordered(training):
    called = set()

    class Recording(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            called.add(function.__name__.rstrip("_"))
            return function(*args, **(kwargs or {}))

    with Recording():
        weights = torch.empty(len(training.rows), device="meta")
        match_marginals(training.generator, training.rows, training.random, weights)
    assert "index_put" in called
    assert not called & {"index_add", "scatter_add", "scatter_reduce", "bincount", "put"}


@pytest.fixture
def listed_gpu(monkeypatch):
    """torch lists a GPU, and the CPU stands in for it."""
    eye = torch.eye
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "eye", lambda size, device: eye(size))


@pytest.mark.parametrize("fault", ["no kernel image is available", "The NVIDIA driver is too old"])
def test_a_gpu_that_cannot_compute_is_refused_or_passed_over(listed_gpu, monkeypatch, fault):
    def fail(*_, **__):
        raise RuntimeError(f"{fault}\nand advice on debugging")

    assert devices.choose_device("auto").type == "cuda"
    monkeypatch.setattr(torch, "eye", fail)
    with pytest.raises(InputError, match=rf"\({fault}\); update the NVIDIA driver"):
        devices.choose_device("cuda:0")
    with pytest.warns(RuntimeWarning, match=f"Using the CPU.*{fault}"):
        assert devices.choose_device("auto").type == "cpu"


def test_linear_algebra_is_loaded_by_one_thread_before_any_model_exists(listed_gpu, monkeypatch):
    factorise, steps = torch.linalg.cholesky_ex, []

    def load(matrix):
        steps.append("begun")
        time.sleep(0.02)
        steps.append("loaded")
        return factorise(matrix)

    monkeypatch.setattr(torch.linalg, "cholesky_ex", load)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: Decaf(device="cuda"), range(3)))
    assert steps == ["begun", "loaded"] * 3


def test_running_out_of_memory_says_what_to_lower(loans, monkeypatch):
    def exhaust(training):
        raise torch.OutOfMemoryError

    monkeypatch.setattr("fairrelease.decaf.model.fit_likelihood", exhaust)
    with pytest.raises(FairreleaseError, match="lower `batch_rows`"):
        Decaf().fit(loans[:100], graph=[])


@needs_cuda
@pytest.mark.parametrize("objective", ["hybrid", "likelihood", "adversarial"])
def test_a_model_trained_on_cuda_samples_on_a_cpu(loans, tmp_path, objective):
    Decaf(device="cuda", objective=objective).fit(loans, graph=LENDING_GRAPH).save(tmp_path)
    table = Decaf.load(tmp_path, device="cpu").sample(20_000)
    made, real = (t.approved.eq("yes").groupby(t.sex).mean() for t in (table, loans))
    assert (made - real).abs().max() < 0.05


@needs_cuda
def test_repair_and_cuts_run_on_cuda(model, fair):
    on_gpu = Decaf.from_files(model.to_files(), device="cuda")
    table = on_gpu.sample(20_000, fairness=fair("dp"))
    assert table.approved.eq("yes").groupby(table.sex).mean().diff().abs().max() < 0.04
    request = {"cut": {("income", "amount"): Surrogate("max")}, "do": {"sex": "female"}}
    pd.testing.assert_frame_equal(on_gpu.sample(500, **request), on_gpu.sample(500, **request))


@needs_cuda
def test_training_with_fractional_weights_gives_equal_bytes_on_cuda(loans):
    options = {"graph": LENDING_GRAPH, "weights": np.linspace(0.1, 3, len(loans))}
    first, second = (Decaf(device="cuda").fit(loans, **options).to_files() for _ in range(2))
    assert first == second


def test_running_sums_are_the_same_in_any_order_and_as_good_as_floats():
    weights = torch.rand(500, 3, generator=torch.Generator().manual_seed(0)) * 1e20
    sums, floats = running_sums(weights), weights.double().cumsum(0)
    assert torch.equal(sums[-1], running_sums(weights.flip(0))[-1])
    assert torch.allclose(sums / sums[-1], floats / floats[-1], rtol=0, atol=1e-12)


def test_a_sampler_explains_running_out_of_memory(model, monkeypatch):
    def exhausted(*_):
        raise torch.OutOfMemoryError

    sampler = model.sampler()
    monkeypatch.setattr(sampler, "_part", exhausted)
    with pytest.raises(FairreleaseError, match="ran out of memory"):
        sampler.sample(10, 0)
