import re
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from runs import DEMO

from secfedner import Redactor, Tagger

NOTES = [document.text for document in DEMO.test[:40]]
PROFILE = 'locale = "en_GB"\n[operators]\nPER = "surrogate:name"\nDATE = "shift"\nLOC = "number"\n'


@pytest.fixture
def pool():
    """Its threads change places as often as Python lets them."""
    usual, threads = sys.getswitchinterval(), torch.get_num_threads()
    sys.setswitchinterval(1e-6)
    torch.set_num_threads(2)
    with ThreadPoolExecutor(8) as pool:
        yield pool
    sys.setswitchinterval(usual)
    torch.set_num_threads(threads)


def test_threads_that_share_a_tagger_get_what_one_thread_gets(model, pool):
    def tag(text):
        return [(entity, entity.confidence) for entity in tagger.tag(text)]

    tagger = Tagger.load(model)
    found = list(pool.map(tag, NOTES * 2))
    assert found == list(map(tag, NOTES)) * 2 and all(found)
    with ThreadPoolExecutor(1) as fresh:
        assert fresh.submit(torch.get_num_threads).result() == 2


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_threads_that_share_a_redactor_get_what_one_thread_gets(model, pool, tmp_path):
    (profile := tmp_path / "profile.toml").write_text(PROFILE)
    shared, alone = (Redactor(Tagger.load(model), profile, b"k" * 32) for _ in range(2))
    subjects = range(len(NOTES))
    assert list(pool.map(shared.redact, NOTES, subjects)) == list(
        map(alone.redact, NOTES, subjects)
    )


def test_no_thread_loses_a_name_that_another_learns_of_the_same_subject(model, pool):
    text = "\n".join(NOTES)
    plain = Redactor(Tagger.load(model)).redact(text)
    # These are words that the model leaves alone.
    names = sorted(set(re.findall(r"\b[a-z]{4,}\b", plain)))

    def redacted(mapper):
        redactor = Redactor(Tagger.load(model))
        list(mapper(lambda name: redactor.redact("", "one", {name: "PER"}), names))
        return redactor.redact(text, "one")

    shared = redacted(pool.map)
    assert shared == redacted(map) and len([name for name in names if name not in shared]) > 30
