"""The public functions refuse what a program may pass by mistake, and never quote it."""

import inspect
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import secfedner
from secfedner import InputError, Plan, Profile, Redactor, Tagger
from secfedner.deploy import coordinator, site
from secfedner.secagg import Round, Terms
from secfedner.vocab import HashedTable, WordCensus, WordHasher, load_vectors

NOTE = "We saw Ada Norberg today."
PUBLIC = [getattr(home, name) for home in (secfedner, site, coordinator) for name in home.__all__]
SWITCHES = [
    pytest.param(function, name, id=f"{function.__module__}.{function.__name__}-{name}")
    for function in filter(inspect.isfunction, PUBLIC)
    for name, parameter in inspect.signature(function).parameters.items()
    if isinstance(parameter.default, bool)
]


@pytest.mark.parametrize(("function", "switch"), SWITCHES)
def test_a_switch_takes_no_text(command, function, switch):
    parameters = inspect.signature(function).parameters.values()
    named = [each for each in parameters if each.kind != each.VAR_KEYWORD]
    required = {each.name: "." for each in named if each.default is each.empty}
    with pytest.raises(TypeError, match=f"`{switch}` must be True or False"):
        function(**required, **{switch: "False"})
    assert not list(Path().iterdir())


def test_nor_does_a_switch_of_a_class(tagger):
    roster = {name: name.encode() * 32 for name in "abc"}
    for call in (
        lambda: Redactor(tagger).redact(NOTE, spans="False"),
        lambda: Redactor(tagger).pipe([NOTE], spans="False"),
        lambda: Terms(roster, masked=None),
        lambda: Round(1, 1, everyone=True, blind=None),
    ):
        with pytest.raises(InputError, match="must be True or False"):
            call()


@pytest.mark.parametrize("kind", [pd.Series, np.array, frozenset, iter])
def test_a_word_list_has_both_its_values_and_its_file(command, kind):
    Path("staff.txt").write_text("Lund\n")
    profile = Profile(words=[{"label": "PER", "file": "staff.txt", "values": kind(["Berg"])}])
    assert profile.words[0].values == ["Berg", "Lund"]


def test_a_table_is_not_taken_for_a_list_of_its_headings(command, tagger):
    Path("staff.txt").write_text("Lund\n")
    table = pd.DataFrame({"name": ["Berg"]})
    for settings in (
        {"words": [{"label": "PER", "values": table}]},
        {"words": [{"label": "PER", "values": table, "file": "staff.txt"}]},
        {"allow": {"values": table}},
        {"people": table},
    ):
        with pytest.raises(InputError, match="one column of a table"):
            Profile(**settings)
    with pytest.raises(TypeError, match="a column, not DataFrame"):
        Redactor(tagger).column(pd.Series([NOTE]), known={"PER": table})


@pytest.mark.parametrize("note", [NOTE, NOTE * 20, f"{NOTE}\0"], ids=["short", "long", "null"])
@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("files", lambda tagger, note: secfedner.redact_files(tagger, note, "out.txt")),
        ("data[0]", lambda tagger, note: secfedner.evaluate(tagger, [note])),
        ("data", lambda tagger, note: tagger.evaluate(note)),
        ("profile", lambda tagger, note: Redactor(tagger, note)),
        ("model", lambda _, note: secfedner.redact_files(note, "-", "out.txt")),
        ("path", lambda _, note: Tagger.load(note)),
        ("path", lambda _, note: Plan.load(note)),
        ("path", lambda _, note: secfedner.read(note)),
        ("path", lambda _, note: load_vectors(note)),
        ("file", lambda _, note: Profile(allow={"file": note})),
        ("paths", lambda _, note: secfedner.check_data(note)),
        ("paths", lambda _, note: secfedner.convert_data(note, to="jsonl")),
        ("sites[0][0]", lambda _, note: secfedner.run(sites=[[note]])),
        ("encoder", lambda _, note: secfedner.run(encoder=note)),
        ("unlabelled", lambda _, note: secfedner.distil(".", unlabelled=note)),
        ("train", lambda _, note: secfedner.compare(train=note)),
        ("target", lambda _, note: secfedner.audit(note)),
        ("train", lambda _, note: site.join(".", train=note)),
    ],
)
def test_a_note_in_place_of_a_path_is_not_quoted(command, tagger, name, call, note):
    with pytest.raises(InputError) as refused:
        call(tagger, note)
    assert f"`{name}`" in str(refused.value) and "Norberg" not in str(refused.value)


def test_nor_is_one_that_is_too_long_to_write_to(command):
    with pytest.raises(InputError, match=r"^`out` cannot be a path"):
        secfedner.run(out=NOTE * 20)


def test_a_results_warnings_name_arguments(command, tagger):
    notes = pd.DataFrame({"text": [NOTE], "entities": [[[7, 18, "PER"]]]})
    with pytest.warns(UserWarning, match="is idle"):
        evaluated = secfedner.evaluate(tagger, notes, annotator="bo")
    for result in (
        secfedner.check_data(notes, annotator="bo"),
        secfedner.convert_data(notes, to="jsonl", annotator="bo"),
        evaluated,
    ):
        assert any("`annotator` is idle" in warning for warning in result.warnings)
    Path("a.txt").write_text(NOTE)
    profile = Profile(locale="en_GB", operators={"PER": "surrogate:name"})
    with pytest.warns(UserWarning, match="no `key`"):
        released = secfedner.redact_files(tagger, "a.txt", "b.txt", profile=profile)
    assert "There is no `key`" in released.warnings[0]


def test_a_fields_name_in_a_message_is_spelt_as_an_argument():
    notes = pd.DataFrame({"text": [NOTE], "entities": [[[7, 18, "PER"]]], "PatientID": ["7"]})
    with pytest.raises(InputError, match='Add `subject="PatientID"`, or `subject="none"`'):
        secfedner.read(notes)


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("intended_use", lambda: secfedner.evaluate(".", ".", card="c.md", intended_use=5)),
        ("hasher", lambda: HashedTable(b"k" * 32, 25)),
        ("size", lambda: HashedTable(WordHasher(b"k" * 32), 2.5)),
        ("words", lambda: HashedTable(WordHasher(b"k" * 32), 25).rows([["a"]])),
        ("min_sites", lambda: WordCensus(min_sites="3")),
    ],
)
def test_a_wrong_type_is_refused_by_its_arguments_name(command, name, call):
    with pytest.raises(InputError, match=f"`{name}` must be"):
        call()
