import re
from pathlib import Path

from fairrelease.core.telemetry import TELEMETRY_OFF

DOCKERFILE = (Path(__file__).parents[2] / "deployments/Dockerfile").read_text()


def test_the_image_turns_off_all_the_telemetry_that_the_product_does():
    assert TELEMETRY_OFF.items() <= set(re.findall(r"(\w+)=(\w+)", DOCKERFILE))
