"""The notes of a warm start."""

import json
import re

import babel
import pytest
from faker.config import AVAILABLE_LOCALES

from secfedner.data.generated.kinds import KINDS, usual_labels, usual_locale
from secfedner.starter.grammar import rules_for
from secfedner.starter.notes import generate_notes

EVERY_KIND = {kind: kind.upper() for kind in KINDS}


@pytest.mark.parametrize(
    ("locale", "lacking"),
    [("es_ES", {"person", "nationality", "url"}), ("en_GB", {"health_centre"})],
)
def test_notes_have_their_languages_kinds_at_the_right_places(locale, lacking):
    notes = generate_notes(locale, EVERY_KIND, 400, 1)
    found = [(entity, note.text) for note in notes for entity in note.entities]
    assert {entity.label.lower() for entity, _ in found} == KINDS.keys() - lacking
    assert all(e.text == text[e.start : e.end] == e.text.strip() != "" for e, text in found)
    assert not [note for note in notes if re.search("[{}<>|#]", note.text)]


def test_notes_follow_from_the_seed_and_a_kind_with_no_label_is_plain_text():
    notes, dates = (generate_notes("es_MX", each, 20, 1) for each in (EVERY_KIND, {"date": "D"}))
    assert notes == generate_notes("es_MX", EVERY_KIND, 20, 1)
    assert notes != generate_notes("es_MX", EVERY_KIND, 20, 2)
    assert [note.text for note in notes] == [note.text for note in dates]
    assert {entity.label for note in dates for entity in note.entities} == {"D"}


def test_every_locale_that_a_plan_takes_gives_notes():
    for locale in filter(babel.localedata.exists, AVAILABLE_LOCALES):
        if "_" in locale:
            assert any(note.entities for note in generate_notes(locale, EVERY_KIND, 25, 1)), locale


def test_labels_are_known_by_their_usual_names():
    mapped = usual_labels(["DATE", "Doctor", "LOCATION-CITY", "PATIENT", "ID", "DRUG"])
    assert mapped == {
        "patient": "PATIENT",
        "staff": "Doctor",
        "date": "DATE",
        "city": "LOCATION-CITY",
        "id": "ID",
    }
    news = usual_labels(["LOC", "ORG", "PER"])
    assert (news["staff"], news["country"], news["hospital"]) == ("PER", "LOC", "ORG")
    assert usual_labels(["Disease", "PERIOD"]) == {} and usual_labels(["País"]) == {
        "country": "País"
    }
    assert [usual_locale(each) for each in (["FECHAS"], ["PERSON", "DATE"])] == ["es_ES", "en_US"]


def test_no_template_shares_six_words_with_a_corpus_that_we_measure_on(corpora):
    def runs(text):
        words = re.findall(r"[^\W\d]+|[{<]", text.lower())
        return {" ".join(words[at : at + 6]) for at in range(len(words) - 5)}

    def fixed_texts(template):
        """With each choice taken in turn, and a mark for whatever is filled in."""
        template = re.sub(r"<[\w:]+>|\{\w+\}", "<", template)
        for n in range(12):
            yield re.sub(r"\{(.*?)\}", lambda m, n=n: (c := m[1].split("|"))[n % len(c)], template)

    templates = [t for language in ("en", "es") for ts in rules_for(language).values() for t in ts]
    ours = {run for t in templates for text in fixed_texts(t) for run in runs(text)}
    texts = [path.read_text("utf-8") for path in corpora.glob("meddocan/*/*.txt")]
    for path in corpora.glob("tab/*.jsonl"):
        texts += [json.loads(line)["text"] for line in path.read_bytes().splitlines()]
    texts += [
        re.sub(" .*", "", path.read_text("utf-8")) for path in corpora.glob("conll2003/eng.*")
    ]
    assert len(ours) > 300 and not {run for text in texts for run in runs(text) & ours}
