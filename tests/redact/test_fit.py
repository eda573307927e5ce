"""The signs of a misfit, on spans that are made by hand."""

import re
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from secfedner import InputError, Profile, Tagger
from secfedner.redact.fit.checks import JobCheck, StreamCheck
from secfedner.redact.fit.names import listed_names, titled_names
from secfedner.redact.spans import Detection, Record, Scan

ENGLISH = "She was seen by Dr {} in the clinic, and it is clear that the wound has healed well."
GERMAN = "Sie wurde von Frau {} in der Klinik gesehen, und die Wunde ist auch nicht mehr zu sehen."
NAMES = [f"Zy{a}{b}{c}ow" for a in "bcdfg" for b in "aeiou" for c in "klmnprst"]


def model_with(labels=("PER",), starter=None, planned=None):
    spec = SimpleNamespace(labels=labels, lineage=[SimpleNamespace(starter=starter)])
    return SimpleNamespace(spec=spec, planned_locale=planned)


def notes(sentence, count, removed=r"Zy\w+", doubt=0.0, confidence=1.0, source="model"):
    found = []
    for number in range(count):
        text = sentence.format(NAMES[number % len(NAMES)])
        places = [each.span() for each in re.finditer(removed, text)] if removed else []
        spans = [Detection(*place, "PER", source, confidence) for place in places]
        found.append((Record([text], f"row {number + 1}"), [Scan(spans, doubt)]))
    return found


def job(found, model=None, profile=None):
    check = JobCheck(model or model_with(), profile or Profile())
    for each in found:
        check.add(*each)
    return check


def signs(*arguments):
    misfit = job(*arguments).misfit()
    return set(misfit.signs) if misfit else set()


def test_rules_vouch_only_for_clear_names():
    text = "Dr Okafor, mrs oyelaran and Susan Miller met. MS Contin, MR scan, Dr said, Mr Will."
    places = [*titled_names(text, "en_US"), *listed_names(text, "en_US")]
    names = [text[start:end] for start, end in places]
    assert names == ["Okafor", "oyelaran", "Miller"]


def test_each_sign_fires_alone():
    assert signs(notes(ENGLISH, 30)) == set()
    assert signs(notes(ENGLISH, 30, removed=None)) == {"names"}
    assert signs(notes(ENGLISH, 90, r"Zy\w+ in the|that the", doubt=1.4)) == {"words"}
    assert signs(notes(ENGLISH, 30, doubt=4, confidence=0.3)) == {"doubt"}
    assert signs(notes(GERMAN, 30), model_with(starter="en_GB")) == {"language"}
    assert signs(notes(GERMAN, 30), model_with(starter="de_AT")) == set()


def test_shorthand_is_no_foreign_language_and_another_script_is():
    english = model_with(starter="en_GB")
    shorthand = "{} abd soft non tender non distended, heparin per protocol, per ED denies SI"
    assert not signs(notes(shorthand, 40), english)
    korean = "{} 환자는 어제 저녁부터 열이 나서 응급실로 왔고 오늘 퇴원했습니다"
    assert signs(notes(korean, 40), english) == {"language"}
    assert not signs(notes(korean, 40), model_with(starter="ko_KR"))


def test_a_tagger_adds_up_its_short_texts(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/v2/fine-model", tmp_path / "model")
    (tmp_path / "plan.toml").write_text('locale = "es_ES"')
    tagger = Tagger.load(tmp_path)
    with pytest.raises(InputError, match="in Latin letters"):
        for number in range(40):
            tagger.redact(f"환자는 어제 저녁부터 열이 나서 응급실로 왔고 {number}일에 퇴원했습니다")


def test_a_plans_language_counts_only_with_some_doubt():
    assert signs(notes(GERMAN, 30, doubt=1), model_with(planned="es_ES")) == {"language"}
    assert not signs(notes(GERMAN, 30), model_with(planned="es_ES"))
    assert not signs(notes(GERMAN, 30, doubt=1), model_with(planned="de_DE"))


@pytest.mark.parametrize(
    ("written", "locale"), [("es_ES", "es_ES"), ("en_US", None), ("nowhere", None), (None, None)]
)
def test_a_stored_model_has_the_locale_that_was_chosen_for_its_plan(written, locale, tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/v2/fine-model", tmp_path / "model")
    if written:
        (tmp_path / "plan.toml").write_text(f'locale = "{written}"')
    assert Tagger.load(tmp_path).loaded.planned_locale == locale


def test_little_evidence_never_refuses():
    assert not signs(notes(ENGLISH, 10, removed=None, doubt=9))
    assert not signs(notes(ENGLISH, 200)[40:] + notes(ENGLISH, 40, removed=None))
    assert not signs(notes(ENGLISH.format("Zyxow"), 200, removed=None))


def test_doubt_about_figures_is_no_sign():
    assert not signs(notes("{} " + "7.4 " * 30, 30, doubt=40, confidence=0.3))


def test_a_model_that_is_sure_may_remove_common_words():
    assert not signs(notes(ENGLISH, 30, r"Zy\w+ in the|that the"))


def test_names_that_the_user_knows_keeps_or_has_reviewed_are_no_sign():
    missed = notes(ENGLISH, 30, removed=None)
    assert not signs(notes(ENGLISH, 30, source="known"))
    assert not signs(missed, model_with(), Profile(operators={"PER": "keep"}))
    assert not signs([(record, [Scan([], is_reviewed=True)]) for record, _ in missed])


@pytest.mark.parametrize("labels", [(), ("Disease",)])
def test_a_model_with_no_label_for_people_is_not_judged(labels):
    assert not signs(notes(ENGLISH, 30, removed=None, doubt=9), model_with(labels))


def test_a_late_part_in_another_language_is_noticed_and_placed():
    found = notes(ENGLISH, 5000)
    found[4000::2] = notes(GERMAN, 5000, removed=None)[4000::2]
    (warning,) = job(found).warnings()
    assert re.search(r"in German \(first in row 4\d\d\d\).* Use starter:de_DE,", warning)
    assert "Zy" not in warning


def test_a_long_text_is_judged_by_its_own_passages():
    text = " ".join(ENGLISH.format(name) for name in NAMES)
    spans = [Detection(*each.span(), "PER", "model") for each in re.finditer(r"Zy\w+", text)]
    record = Record([text], "a file")
    assert not signs([(record, [Scan(spans)])])
    assert signs([(record, [Scan(spans[:50])])]) == {"names"}
    assert not signs([(replace(record, own=(0, spans[49].end)), [Scan(spans[:50])])])


def test_a_stream_is_refused_once_its_texts_add_up_and_only_in_that_language():
    check, german = StreamCheck(model_with(), Profile()), notes(GERMAN, 20, removed=None)
    for each in german[:10]:
        check.refuse([each])
    with pytest.raises(InputError, match="starter:de_DE"):
        for each in german[10:]:
            check.refuse([each])
    check.refuse(notes(ENGLISH, 1))
    with pytest.raises(InputError, match="allow_misfit=True"):
        check.refuse(german[:1])


def test_texts_that_fail_alone_fail_no_others():
    check = StreamCheck(model_with(), Profile())
    with pytest.raises(InputError, match="does not fit"):
        check.refuse(notes(ENGLISH, 100, removed=None))
    check.refuse(notes(ENGLISH, 1))
