"""With the noise dictated, one arbitrary row changes nothing that a private release shows."""

import pytest
from noises import dictated_noise, seeded_noise
from odd_rows import as_csv, plain_rows, with_odd_row

import fairrelease
from fairrelease.decaf.private import stand_ins

pytestmark = pytest.mark.slow
CONFIG = {
    "name": "loans",
    "protected": ["sex"],
    "target": "approved",
    "favourable": "yes",
    "definitions": ["ftu"],
    "entity_key": "customer",
    "objective": "likelihood",
    "columns": {"fee": {"range": [0, 100]}},
    "privacy": {"epsilon": 10},
}
ROWS = plain_rows(2_000)
# Each of the faults that one row was known to cause.
WORST = {"customer": 10**18, "sex": "MALE", "fee": 1e300, "has_car": "ann@example.org"}


def released(rows, folder):
    places = {"destination": str(folder / "releases"), "workspace": str(folder / "private")}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stand_ins, "_FEWEST_ROWS", 2_000)
        return fairrelease.release(CONFIG | places | as_csv(rows, folder)[0])


def shown(result):
    files = result.manifest.data_files
    return result.status, result.manifest.source, result.figures.to_json(), files


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    with seeded_noise() as tape:
        result = released(ROWS, tmp_path_factory.mktemp("plain"))
    assert result.status == "published"
    return shown(result), tape


@pytest.mark.parametrize("seed", range(2))
def test_one_arbitrary_row_changes_no_type_column_or_verdict(plain, seed, tmp_path):
    with dictated_noise(plain[1]):
        assert shown(released(with_odd_row(ROWS, seed), tmp_path)) == plain[0]


def test_the_owner_alone_is_told_of_an_odd_row(plain, tmp_path):
    with dictated_noise(plain[1]):
        result = released([*ROWS, ROWS[0] | WORST | {"credit_score": 2**63 - 2**10}], tmp_path)
    assert shown(result) == plain[0]
    assert "In column 'has_car', 1 of the cells cannot be read" in result.reservations[0]
    assert result.exact_report
    files = (path for path in (tmp_path / "releases").rglob("*") if path.is_file())
    assert not any(b"cannot be read" in path.read_bytes() for path in files)
