"""The wheel has every package, and editors find each under its installed name."""

import tomllib

from manual import ROOT

SETUPTOOLS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]


def test_every_package_is_listed_for_the_wheel():
    found = {
        ".".join([name, *path.parent.relative_to(ROOT / folder).parts])
        for name, folder in SETUPTOOLS["package-dir"].items()
        for path in (ROOT / folder).rglob("__init__.py")
    }
    assert found == set(SETUPTOOLS["packages"])


def test_each_top_level_folder_is_real_and_has_its_link():
    for name, folder in SETUPTOOLS["package-dir"].items():
        assert not (ROOT / folder).is_symlink()
        assert (ROOT / name.replace(".", "/")).resolve() == (ROOT / folder).resolve()
