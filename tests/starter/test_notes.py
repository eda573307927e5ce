"""Generated notes."""

import json
import re

import pytest

from secfedner.data.generated.kinds import KINDS, usual_labels
from secfedner.starter.grammar import Cased, Choice, Marked, Rule, languages, parsed, rules_for
from secfedner.starter.labels import STARTER_LABELS
from secfedner.starter.notes import generate_notes
from secfedner.starter.values import Values

LOCALES = ("en_US", "en_GB", "es_ES", "de_DE", "fr_FR")
STYLES = ("letter", "progress", "nursing", "shorthand", "question", "report", "table")
WORD = re.compile(r"[^\W\d_]+")


def parts_of(template):
    for part in template:
        yield part
        if isinstance(part, Choice):
            yield from (each for inner in part.templates for each in parts_of(inner))
        elif isinstance(part, Cased | Marked):
            yield from parts_of(part.template)


def test_each_language_is_tested():
    assert {locale[:2] for locale in LOCALES} == set(languages())


@pytest.mark.parametrize("locale", [*LOCALES, "en_IN", "it_IT"])
def test_every_template_names_only_rules_values_and_kinds_that_exist(locale):
    rules = rules_for(locale)
    parts = [
        part for sources in rules.values() for each in sources for part in parts_of(parsed(each))
    ]
    assert {part.kind for part in parts if isinstance(part, Marked)} <= KINDS.keys()
    names = {part.name for part in parts if isinstance(part, Rule)} - rules.keys()
    names = {name[0].lower() + name[1:] for name in names} - rules.keys()
    assert [name for name in names if not Values.has(name)] == []
    assert locale == "it_IT" or set(STYLES) <= rules.keys()


@pytest.mark.parametrize("locale", ["en_GB", "es_ES"])
def test_notes_have_every_label_at_the_right_places(locale):
    notes = generate_notes(locale, STARTER_LABELS, 400, 1)
    found = [(entity, note.text) for note in notes for entity in note.entities]
    assert {entity.label for entity, _ in found} == set(STARTER_LABELS.values())
    assert all(e.text == text[e.start : e.end] == e.text.strip() != "" for e, text in found)


def test_notes_follow_from_the_seed_and_a_kind_with_no_label_is_plain_text():
    notes, dates = (
        generate_notes("en_GB", each, 20, 1) for each in (STARTER_LABELS, {"date": "D"})
    )
    assert notes == generate_notes("en_GB", STARTER_LABELS, 20, 1)
    assert notes != generate_notes("en_GB", STARTER_LABELS, 20, 2)
    assert [note.text for note in notes] == [note.text for note in dates]
    assert {entity.label for note in dates for entity in note.entities} == {"D"}


@pytest.mark.parametrize("source", ["{a|b", "a}", "<a b>", "<date"])
def test_a_template_whose_brackets_do_not_match_is_refused(source):
    with pytest.raises(ValueError, match=r"missing|stray|no kind"):
        parsed(source)


def test_labels_are_known_by_their_usual_names():
    mapped = usual_labels(["DATE", "Doctor", "LOCATION-CITY", "PATIENT", "ID", "DRUG"])
    assert mapped == {
        **dict.fromkeys(("patient", "person"), "PATIENT"),
        "staff": "Doctor",
        "date": "DATE",
        **dict.fromkeys(("city", "region"), "LOCATION-CITY"),
        "id": "ID",
    }
    news = usual_labels(["LOC", "ORG", "PER"])
    assert (news["staff"], news["country"], news["hospital"]) == ("PER", "LOC", "ORG")
    assert usual_labels(["Disease", "PERIOD"]) == {}
    assert usual_labels(["País"]) == {"country": "País"}


def runs_in(text):
    words = WORD.findall(text.lower())
    return zip(*(words[at:] for at in range(6)), strict=False)


def endings(template, before, runs):
    """How the text may end after the template, by every way through its choices.

    Each run of six of its own words goes into `runs`. What is filled in ends a run.
    """
    for part in template:
        if isinstance(part, Choice):
            before = set().union(*(endings(each, before, runs) for each in part.templates))
        elif isinstance(part, Cased | Marked):
            before = endings(part.template, before, runs)
        elif isinstance(part, str):
            texts, before = [text + part for text in before], set()
            for text in texts:
                runs.update(runs_in(text))
                starts = [word.start() for word in WORD.finditer(text)]
                before.add(text[starts[-6] :] if len(starts) > 6 else text)
        else:
            before = {""}
    return before


def test_a_run_is_found_through_a_templates_choices():
    runs = set()
    endings(parsed("one two {three|drei} four five {six|sechs} {word} seven"), {""}, runs)
    assert len(runs) == 4 and ("one", "two", "drei", "four", "five", "six") in runs


def test_no_template_shares_six_words_with_a_corpus_that_we_measure_on(corpora):
    ours = set()
    for source in {each for name in LOCALES for own in rules_for(name).values() for each in own}:
        endings(parsed(source), {""}, ours)
    texts = [path.read_text("utf-8") for path in corpora.glob("meddocan/*/*.txt")]
    for path in (*corpora.glob("tab/*.jsonl"), *corpora.glob("elsewhere/*.jsonl")):
        texts += [json.loads(line)["text"] for line in path.read_bytes().splitlines()]
    texts += [
        re.sub(" .*", "", path.read_text("utf-8")) for path in corpora.glob("conll2003/eng.*")
    ]
    shared = {" ".join(run) for text in texts for run in ours.intersection(runs_in(text))}
    assert len(ours) > 1000 and sorted(shared) == []
