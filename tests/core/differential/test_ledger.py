from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from fairrelease.core.catalog.releases import Releases
from fairrelease.core.config import Privacy
from fairrelease.core.differential.ledger import Ledger
from fairrelease.core.errors import BlockedError, InputError, IntegrityError, TransientError
from fairrelease.core.storage.workspace import Workspace
from fairrelease.pipeline.cleanup import sweep

PRIVACY = Privacy(epsilon=1, budget=3)


@pytest.fixture
def workspace(tmp_path):
    return Workspace(str(tmp_path), "loans")


def buy(workspace, question, share=1, model=None, answer=None):
    """With a ledger of its own, as another process would have."""
    ledger, rho = Ledger(workspace, PRIVACY), PRIVACY.guarantee.rho * share
    return ledger.buy("counts", question, rho, lambda: answer or question.encode(), model)


def spent(workspace):
    return Ledger(workspace, PRIVACY).spent


def test_models_add_up_to_the_budget_and_a_repeat_is_free(workspace):
    entries = [buy(workspace, question) for question in "abc"]
    with pytest.raises(BlockedError, match="3 of the privacy budget of 3 is spent"):
        buy(workspace, "d")
    assert buy(workspace, "a", answer=b"other noise") == entries[0]
    assert Ledger(workspace, PRIVACY).answer(entries[0]) == b"a"
    assert spent(workspace) == 3


def test_a_model_and_its_audits_make_one_epsilon_and_another_audit_costs_little(workspace):
    model = buy(workspace, "model", 0.8).id
    for question in "ab":
        buy(workspace, question, 0.1, model)
    assert spent(workspace) == 1
    assert 0.04 < buy(workspace, "c", 0.1, model).epsilon < 0.06


def test_racing_runs_never_pass_the_budget_or_pay_twice(place):
    def tries(number):
        try:
            return buy(
                Workspace(place, "loans"), f"source {number // 2}", answer=bytes([number + 1])
            )
        except BlockedError:
            return None

    with ThreadPoolExecutor(10) as threads:
        entries = {entry for entry in threads.map(tries, range(10)) if entry}
    assert len(entries) == len({entry.question for entry in entries}) == 3
    assert spent(Workspace(place, "loans")) == 3


@pytest.mark.parametrize("is_written", [False, True])
@pytest.mark.parametrize("folder", ["answers", "ledger"])
def test_a_crash_at_any_write_is_paid_for_once(workspace, monkeypatch, folder, is_written):
    swap = workspace.store.swap

    def crashing(key, *arguments):
        if not key.startswith(folder) or is_written:
            done = swap(key, *arguments)
        if key.startswith(folder):
            raise TransientError("The machine died.")
        return done

    with monkeypatch.context() as patch, pytest.raises(TransientError):  # noqa: PT012
        patch.setattr(workspace.store, "swap", crashing)
        buy(workspace, "a")
    buy(workspace, "a")
    assert spent(workspace) == 1


def test_new_noise_for_a_lost_answer_is_paid_for(workspace):
    workspace.store.delete(f"answers/{buy(workspace, 'a').answer}.json")
    buy(workspace, "a", answer=b"new noise")
    assert spent(workspace) == 2


def test_pruning_forgets_nothing(workspace, tmp_path):
    entry = buy(workspace, "a")
    workspace.put(b"an old snapshot", "parquet")
    assert len(sweep(workspace, Releases(tmp_path / "releases"))) == 1
    assert Ledger(workspace, PRIVACY).find("a") == entry


@pytest.mark.parametrize(
    ("text", "error"),
    [(None, IntegrityError), (b"{", IntegrityError), (b'{"format_version": 2}', InputError)],
)
def test_a_ledger_with_a_hole_spends_nothing(workspace, text, error):
    for question in "ab":
        buy(workspace, question)
    workspace.store.delete("ledger/000000.json")
    if text:
        workspace.keep("ledger/000000.json", text)
    with pytest.raises(error):
        buy(workspace, "c")


def test_another_workspace_goes_on_from_what_was_published(tmp_path):
    manifests = []
    for night in range(3):
        workspace = Workspace(str(tmp_path / str(night % 2)), "loans")
        Ledger(workspace, PRIVACY).carry_over(manifests)
        entry = buy(workspace, f"night {night}")
        assert spent(workspace) == night + 1
        record = SimpleNamespace(entry=entry.id, spent=night + 1, spent_delta=(night + 1) * 1e-6)
        manifests.insert(0, SimpleNamespace(privacy=record))
