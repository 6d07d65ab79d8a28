"""The declared dependencies are ranges, and the locks are current."""

import re
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).parents[1]
TEXT = (ROOT / "pyproject.toml").read_text("utf-8")
PYPROJECT = tomllib.loads(TEXT)
DEFAULT = PYPROJECT["project"]["dependencies"]
EXTRAS = [
    line
    for extra in PYPROJECT["project"]["optional-dependencies"].values()
    for line in extra
    if not line.startswith("rag-harness[")
]
EVERY = [*DEFAULT, *EXTRAS, *PYPROJECT["build-system"]["requires"]]
# The site's tool runs only at its locked version.
WITH_LOWEST = [
    line for line in EVERY if line not in PYPROJECT["project"]["optional-dependencies"]["docs"]
]
IMAGE, LOCK = "docker/requirements.txt", ".ci/lock.txt"
LOWEST, LOWEST_TORCH = ".ci/lock-lowest.txt", ".ci/lock-lowest-torch.txt"


def pins(lock):
    lines = (ROOT / lock).read_text("utf-8").splitlines()
    assert [line for line in lines if not re.fullmatch(r"[\w.-]+==[\w.]+", line)] == []
    return {name: Version(version) for name, version in (line.split("==") for line in lines)}


def bounds(line):
    return {bound.operator: Version(bound.version) for bound in Requirement(line).specifier}


@pytest.mark.parametrize(
    ("lock", "declared"),
    [(IMAGE, DEFAULT), (LOCK, EVERY), (LOWEST, DEFAULT), (LOWEST_TORCH, WITH_LOWEST)],
)
def test_a_lock_has_a_fitting_pin_for_every_dependency(lock, declared):
    locked = pins(lock)
    unmet = [
        str(needed)
        for needed in map(Requirement, declared)
        if needed.name not in locked or locked[needed.name] not in needed.specifier
    ]
    assert unmet == [], "run `make lock`"


def test_the_tests_run_on_the_images_versions():
    assert pins(IMAGE).items() <= pins(LOCK).items(), "run `make lock`"


def test_every_dependency_has_a_lower_bound_that_is_tested():
    lowest = pins(LOWEST_TORCH) | pins(LOWEST)
    untested = [
        line
        for line in WITH_LOWEST
        if lowest[Requirement(line).name] not in (bounds(line).get(">="), bounds(line).get("=="))
    ]
    assert untested == [], "give it a lower bound, and run `make lock`"


def test_any_other_bound_has_its_reason_beside_it():
    limited = [line for line in EVERY if bounds(line).keys() != {">="}]
    assert [line for line in limited if f'"{line}", # ' not in TEXT] == []
