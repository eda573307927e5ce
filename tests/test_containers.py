"""The container files keep in step with the package. No test builds an image."""

import re
import tomllib
from importlib.metadata import requires
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]


def test_only_what_an_install_reads_is_sent_to_the_builder():
    lines = (ROOT / ".dockerignore").read_text("utf-8").splitlines()
    rules = [line for line in lines if not line.startswith("#")]
    needed = {"pyproject.toml", "setup.py", "constraints.txt", "secfedner"}
    needed.update([PROJECT["readme"], *PROJECT["license-files"]])
    assert rules[0] == "*"
    assert {rule[1:] for rule in rules if rule.startswith("!")} == needed


def test_the_coordinators_image_loses_torch_and_the_libraries_that_need_it():
    def needs_torch(name):
        needs = map(Requirement, requires(name) or ())
        return any(each.name == "torch" and not each.marker for each in needs)

    names = {Requirement(line).name for line in PROJECT["dependencies"]}
    removed = re.search(r"pip uninstall -y (.*)", (ROOT / "Containerfile").read_text("utf-8"))
    assert {"torch", *filter(needs_torch, names)} <= set(removed[1].split()) <= names
