"""No container can be built in a test, so these read the files that would build one."""

import re
import tomllib

from manual import ROOT
from ruamel.yaml import YAML

from fairrelease.deployments.scheduling import RUN_ENVIRONMENT
from fairrelease.telemetry import TELEMETRY_OFF

DEPLOYMENTS = ROOT / "deployments"
DOCKERFILE = (DEPLOYMENTS / "Dockerfile").read_text()


def test_the_image_turns_off_all_the_telemetry_that_the_product_does():
    assert TELEMETRY_OFF.items() <= set(re.findall(r"(\w+)=(\w+)", DOCKERFILE))


def test_the_image_gets_every_file_of_the_wheel():
    _, everything, *allowed = (DEPLOYMENTS / "Dockerfile.dockerignore").read_text().splitlines()
    assert everything == "*"
    assert all(line.startswith("!") for line in allowed)
    copied = {path for line in allowed for path in ROOT.glob(line.strip("!/"))}

    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    project, setuptools = settings["project"], settings["tool"]["setuptools"]
    named = ["pyproject.toml", "constraints.txt", project["readme"], *project["license-files"]]
    needed = {ROOT / name for name in named}
    for package in setuptools["packages"]:
        folder = (ROOT / package.replace(".", "/")).resolve()
        for pattern in ["*.py", *setuptools["package-data"].get(package, [])]:
            needed |= set(folder.glob(pattern))
    assert DEPLOYMENTS / "demo.yaml" in needed
    assert [path for path in needed if not copied & {path, *path.parents}] == []


def test_only_the_gpu_worker_reserves_a_gpu_and_it_starts_only_when_asked():
    services = YAML(typ="safe").load(DEPLOYMENTS / "compose.yaml")["services"]
    (worker,) = (service for service in services.values() if "deploy" in service)
    (device,) = worker["deploy"]["resources"]["reservations"]["devices"]
    assert (device["capabilities"], worker["profiles"]) == (["gpu"], ["gpu"])
    assert worker["environment"] == services["worker"]["environment"]


def test_the_deployment_file_gives_runs_what_deploy_does():
    release, _ = YAML(typ="safe").load(DEPLOYMENTS / "prefect.yaml")["deployments"]
    given = release["work_pool"]["job_variables"]["env"]
    assert given.items() == {(k, v) for k, v in RUN_ENVIRONMENT.items() if "SERVER" not in k}
    assert release["concurrency_limit"] is None
