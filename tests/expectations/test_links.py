import pandas as pd
import pytest
from borrowers import written

from fairrelease.config import config_from
from fairrelease.decaf.histories.course import Course
from fairrelease.expectations.links import link_checks


def course(name, order_by, constant):
    return Course(name, 3, order_by, False, constant, order_by, [], [], None, [])


@pytest.mark.parametrize(
    ("table", "column", "values", "failed"),
    [
        ("", "sex", ["F", "F", "M"], []),
        ("", "sex", ["F", "M", "M"], ["what is constant in real histories to stay so"]),
        ("", "year", [2, 1, 1], ["time to run forward"]),
        ("", "year", [1, 1, 1], ["a key that only one parent row has", "time to run forward"]),
        ("visits", "person", [1, 3], ["a parent for every row"]),
    ],
)
def test_each_planted_fault_fails_its_check(tmp_path, table, column, values, failed):
    tables = {
        "": pd.DataFrame({"person": [1, 1, 2], "year": [1, 2, 1], "sex": ["F", "F", "M"]}),
        "visits": pd.DataFrame({"person": [1, 2], "year": [1, 1]}),
    }
    config = written(tmp_path, tables, entity_key="person", visits={"key": ["person", "year"]})
    courses = {"": course("", ["year"], ["sex"]), "visits": course("visits", [], [])}
    tables[table][column] = values
    checks = link_checks(config_from(config), courses, tables, "dp")
    assert [check.expectation for check in checks if not check.passed] == failed
