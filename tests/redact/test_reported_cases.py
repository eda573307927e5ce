"""Small files on which redaction once left an identifier or changed a dose."""

import json
import re
import shlex
from pathlib import Path

import docx
import pytest

from secfedner import Profile, redact_files
from secfedner.redact.decoding import decoded

ROOT = Path(__file__).parents[2]


@pytest.fixture
def cases(corpora):
    folder = corpora.parent / "cases/text"
    if not folder.is_dir():
        pytest.skip("there is no folder of cases beside the corpora")
    return folder


def released(path, out, flags, profile):
    words = shlex.split(flags)
    pairs = list(zip(words[::2], words[1::2], strict=True))
    given = {flag.lstrip("-").replace("-", "_"): value for flag, value in pairs}
    given["known"] = [tuple(value.split("=")) for flag, value in pairs if flag == "--known"]
    own = Profile.load(ROOT / given["profile"]) if "profile" in given else Profile.load(profile)
    given["profile"] = own
    redact_files("rules", path, out, **given)
    if out.suffix == ".docx":
        return "\n".join(paragraph.text for paragraph in docx.Document(out).paragraphs)
    # A pseudonym may hold any digits.
    return re.sub(r"\bp[0-9a-f]{20}\b", "", out.read_text("utf-8"))


def test_each_case_loses_and_keeps_what_it_should(cases, tmp_path):
    wrong = []
    for case in json.loads((cases / "expected.json").read_text("utf-8")):
        name, rules_alone = case["file"], cases / "nets-only.toml"
        text = released(cases / name, tmp_path / name, case["flags"], rules_alone)
        wrong += [(name, each) for each in case["gone"] if each in text]
        wrong += [(name, each) for each in case["stay"] if each not in text]
    assert wrong == []


def test_each_form_of_a_value_goes_whole(cases, tmp_path):
    out = tmp_path / "forms.jsonl"
    profile = cases / "nets-only.toml"
    redact_files("rules", cases / out.name, out, text_field="note", drop="value", profile=profile)
    for line in out.read_text("utf-8").splitlines():
        left = decoded(json.loads(line)["note"]).text
        assert re.fullmatch(r"Se anota (MRN )?\[NET\](T10:15:00Z)? en la historia\.", left)
