"""Tagging and redaction import nothing that only training needs, with or without the C loops."""

import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from secfedner import InputError, Tagger

ROOT = Path(__file__).parents[2]
FIXTURES = Path(__file__).parents[1] / "fixtures"
MODELS = ["v1/finished", "v1/census-model", "v2/fine-model", "v9/combined", "v6/model"]
NOTE = "Ada Norberg left Kelbury on 3 March 2021, and Ada went to Dr Lind."
UNWANTED = {"torch", "scipy", "sklearn", "opacus", "dp_accounting", "faker", "jinja2"}
# The libraries that the manual's light install leaves out, each with its module.
LEFT_OUT = {
    **{name: name for name in ("bioc", "opacus", "pooch", "requests", "torch", "urllib3")},
    "dkpro-cassis": "cassis",
    "mnemonic": "mnemonic",
    "dp-accounting": "dp_accounting",
    "pytorch-crf": "torchcrf",
    "scikit-learn": "sklearn",
}
SCRIPT = """
import json, sys
note, out, has_kernels, *models = sys.argv[1:]
if has_kernels == "False":
    sys.modules["secfedner.models.bilstm_crf._kernels"] = None
import secfedner.cli.redact
from secfedner import Redactor, Tagger, redact_files

found = []
for model in models:
    tagger = Tagger.load(model)
    found.append([[each.start, each.end, each.label] for each in tagger.tag(open(note).read())])
    assert "March" not in Redactor(tagger).redact(open(note).read())
redact_files(models[-1], note, out=out)
print(json.dumps([found, list(sys.modules)]))
"""


@pytest.mark.parametrize("has_kernels", [True, False])
def test_every_kind_of_model_tags_and_redacts_without_them(has_kernels, tmp_path, monkeypatch):
    monkeypatch.chdir(FIXTURES / "v1")
    (note := tmp_path / "note.txt").write_text(NOTE)
    models = [FIXTURES / name for name in MODELS]
    command = [sys.executable, "-c", SCRIPT, note, tmp_path / "out.txt", str(has_kernels), *models]
    found, modules = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    taggers = list(map(Tagger.load, models))
    assert {each.loaded.spec.model.kind for each in taggers} == {"bilstm", "linear", "combined"}
    assert any(each.loaded.spec.vectors for each in taggers)
    expected = [[[e.start, e.end, e.label] for e in each.tag(NOTE)] for each in taggers]
    assert found == expected and any(found)
    assert not UNWANTED.union(LEFT_OUT.values()).intersection(modules)


def test_the_light_install_has_every_other_library():
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    names = {re.match(r"[\w-]+", each)[0] for each in needed}
    page = (ROOT / "docs/install.md").read_text("utf-8")
    listed = re.search(r"constraints.txt (babel .*)", page)[1].split()
    assert set(listed) == names - LEFT_OUT.keys()


def test_a_starter_that_is_not_built_yet_says_that_it_needs_torch(tmp_path, monkeypatch):
    monkeypatch.setenv("SECFEDNER_CACHE", str(tmp_path))
    monkeypatch.setattr("secfedner.starter.cache.find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"needs torch.*secfedner starter en_GB --out"):
        Tagger.load("starter:en_GB")
