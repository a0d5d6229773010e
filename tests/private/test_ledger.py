import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from fairrelease.catalog.manifest import Manifest
from fairrelease.catalog.releases import Releases
from fairrelease.config import Privacy
from fairrelease.decaf.errors import InputError
from fairrelease.errors import BlockedError, IntegrityError, TransientError
from fairrelease.pipeline.cleanup import sweep
from fairrelease.private.ledger import Ledger
from fairrelease.storage.workspace import Workspace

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


def test_racing_runs_never_pass_the_budget_or_pay_twice(any_place):
    def tries(number):
        try:
            return buy(
                Workspace(any_place, "loans"), f"source {number // 2}", answer=bytes([number + 1])
            )
        except BlockedError:
            return None

    with ThreadPoolExecutor(10) as threads:
        entries = {entry for entry in threads.map(tries, range(10)) if entry}
    assert len(entries) == len({entry.question for entry in entries}) == 3
    assert spent(Workspace(any_place, "loans")) == 3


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


class Destination:
    """Manifests, newest first, and the steps by which a run adds one."""

    def __init__(self, folder):
        self.folder, self.manifests = folder, []

    def history(self):
        return self.manifests

    def ledger(self, name, budget=99):
        return Ledger(
            Workspace(str(self.folder / name), "loans"), Privacy(epsilon=1, budget=budget)
        )

    def run(self, name, night):
        """The manifest of a run from the workspace of that name."""
        costs = (ledger := self.ledger(name)).carry_over(self)
        entry = ledger.buy("counts", night, PRIVACY.guarantee.rho, night.encode)
        return manifest(entry.id, ledger.spent, night, ledger.with_own(costs))

    def publish(self, *manifests):
        self.manifests[:0] = manifests[::-1]
        return [own.privacy.spent for own in manifests]


def manifest(entry, spent, night, costs=None):
    said = {"entry": entry, "epsilon": 1, "spent": spent, "spent_delta": spent * 1e-6}
    privacy = SimpleNamespace(costs=costs or {}, **said)
    return SimpleNamespace(privacy=privacy, source=SimpleNamespace(fingerprint=night))


@pytest.fixture
def destination(tmp_path):
    return Destination(tmp_path)


def test_workspaces_that_take_turns_go_on_from_each_other(destination):
    spent = [destination.publish(destination.run(name, str(n))) for n, name in enumerate("abaab")]
    assert spent == [[1], [2], [3], [4], [5]]
    assert destination.ledger("b").spent_delta == pytest.approx(5e-6)


def test_releases_that_missed_each_other_both_count_even_once_pruned(destination):
    assert destination.publish(destination.run("a", "1"), destination.run("b", "2")) == [1, 1]
    assert [destination.ledger(name).spent_with(destination) for name in "abc"] == [2, 2, 2]
    assert destination.publish(destination.run("a", "3")) == [3]
    del destination.manifests[1:]
    assert [destination.ledger(name).spent_with(destination) for name in "abc"] == [3, 3, 3]


def test_a_blocked_run_counts_at_home_at_once_and_elsewhere_from_its_next_release(destination):
    destination.run("a", "blocked")
    destination.publish(destination.run("b", "1"))
    assert [destination.ledger(name).spent_with(destination) for name in "ab"] == [2, 1]
    destination.publish(destination.run("a", "2"))
    assert destination.ledger("b").spent_with(destination) == 3


def test_what_a_race_spent_past_the_budget_is_not_published_by_a_retry(destination):
    first, _ = destination.run("a", "1"), destination.run("b", "2")
    destination.publish(first)
    ahead, behind = (destination.ledger(name, budget=1.5) for name in "ab")
    ahead.require_within_budget(ahead.carry_over(destination))
    for _ in range(2):
        with pytest.raises(BlockedError, match="epsilon of 2, which is over"):
            behind.require_within_budget(behind.carry_over(destination))


def test_a_copy_of_a_workspace_counts_as_another(destination, tmp_path):
    destination.publish(destination.run("a", "1"))
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    destination.publish(destination.run("a", "2"), destination.run("b", "3"))
    assert [destination.ledger(name).spent_with(destination) for name in "ab"] == [3, 3]


@pytest.mark.parametrize(
    ("said", "total"),
    [
        ([("a", 1, "1"), ("b", 2, "2"), ("c", 3, "3")], 3),
        ([("a", 1, "1"), ("b", 1, "2"), ("c", 2, "3")], 3),  # two at once
        ([("a", 1, "1"), ("a", 1, "1"), ("b", 1.1, "1")], 1.1),  # forced, then audited again
        ([("c", 7, "7")], 7),  # the others were pruned
    ],
)
def test_manifests_that_give_only_a_total_are_merged_too(destination, said, total):
    destination.publish(*(manifest(*own) for own in said))
    assert destination.publish(destination.run("a", "new")) == [total + 1]
    assert destination.ledger("b").spent_with(destination) == total + 1


def test_a_stored_ledger_and_its_release_are_counted_once(destination, tmp_path):
    stored = Path(__file__).parents[1] / "fixtures/v3/private"
    shutil.copytree(stored / "workspace", tmp_path / "a")
    destination.publish(Manifest.from_json((stored / "manifest.json").read_bytes(), "the fixture"))
    assert [destination.ledger(name).spent_with(destination) for name in "ab"] == [4, 4]
    assert destination.publish(destination.run("a", "new")) == [5]


def test_a_config_without_a_budget_gets_one_of_ten_releases(make_config):
    assert make_config(privacy={"epsilon": 0.3}, schedule="0 2 * * *").privacy.budget == 3
    assert make_config(privacy={"epsilon": 1, "budget": 365}).privacy.budget == 365
