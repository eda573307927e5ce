"""`secfedner starter`, and the cache behind `starter:LOCALE`."""

from functools import partial

import pytest

from secfedner import InputError, RunError, Tagger, make_starter
from secfedner.starter import building

NOTE = "Mrs Olwen Trethewey was seen on 14/03/2021. Continue ramipril 5 mg daily."


@pytest.fixture
def few_notes(monkeypatch):
    def use(count):
        build = partial(building.build_starter, notes=count)
        monkeypatch.setattr(building, "build_starter", build)

    return use


def test_it_finds_a_name_and_its_card_says_what_it_read(few_notes, tmp_path):
    few_notes(150)
    make_starter("en_GB", tmp_path / "starter")
    redacted = Tagger.load(tmp_path / "starter").redact(NOTE)
    assert "Trethewey" not in redacted and "ramipril 5 mg" in redacted
    card = (tmp_path / "starter/model_card.md").read_text()
    assert "generated" in card and "your own notes" in card


def test_one_with_an_encoder_reads_it(few_notes, encoder, tmp_path):
    few_notes(3)
    make_starter("en_GB", tmp_path, encoder=encoder)
    model = Tagger.load(tmp_path).loaded
    assert model.spec.encoder and model.spec.model.split(model.weights)["dense"].any()


def test_a_language_with_no_file_says_what_it_gets(few_notes, tmp_path):
    few_notes(3)
    with pytest.warns(UserWarning, match="no sentences in the language of it_IT"):
        make_starter("it_IT", tmp_path)


def test_bad_arguments_are_refused_before_any_work(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="locale"):
        make_starter("english", tmp_path / "new")
    with pytest.raises(InputError, match="exists"):
        make_starter("en_GB", tmp_path)
    with pytest.raises(InputError, match="Only an encoder"):
        make_starter("en_GB", tmp_path / "new", device="cuda")
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_cache_that_cannot_be_written_names_the_way_out(monkeypatch, tmp_path):
    (tmp_path / "starters").write_text("")
    monkeypatch.setenv("SECFEDNER_CACHE", str(tmp_path))
    with pytest.raises(RunError, match="SECFEDNER_CACHE"):
        Tagger.load("starter:en_GB")
