"""Which words become blanks, and which stay."""

import json
import re
from dataclasses import replace

import pytest
from runs import corpus_for

from secfedner import Document, Entity, InputError, Plan, read
from secfedner.data.options import ReadOptions, ReadWarnings
from secfedner.data.reading import read_source, retokenise
from secfedner.plan.sections import StandInConfig
from secfedner.plan.stand_ins import usual_kind
from secfedner.train.sources import DataPaths
from secfedner.vocab import with_stand_ins
from secfedner.vocab.stand_ins.blanking import blanked
from secfedner.vocab.stand_ins.blanks import BLANK
from secfedner.vocab.stand_ins.renaming import renamed
from secfedner.vocab.stand_ins.rules import Rules

pytestmark = pytest.mark.filterwarnings("ignore:Entities left out")


def note(marked, subject=None):
    """From text with entities such as [PER Ada]."""
    text, entities = "", []
    for number, piece in enumerate(re.split(r"\[(\w+ [^]]+)\]", marked)):
        if number % 2:
            label, _, piece = piece.partition(" ")
            entities.append(Entity(len(text), len(text) + len(piece), label, piece))
        text += piece
    return Document(text=text, entities=entities, subject=subject)


def held(*notes, **settings):
    """What the site holds, with _ for each blank."""
    data = [note(each) if isinstance(each, str) else each for each in notes]
    plan = Plan(**{"clients": 1, "variation": 0.0} | settings)
    sentences = corpus_for(plan, DataPaths(sites=[data])).sites[0]
    return " ".join(BLANK.sub("_", word) for sentence in sentences for word in sentence.words)


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        ("[PER Dr. Ada van Norberg] came", "Dr . _ van _ came"),
        ("[PER Will White] will go. White is well", "_ _ will go . _ is well"),
        ("[PER Norberg] or NORBERG, norberg, Nörberg", "_ or _ , _ , _"),
        ("[PER Norberg], DrNorberg, Nor\u00adberg, Nor-\nberg", "_ , Dr _ , _ , _"),
        ("[LOC Germany], [ORG Bank of England], [LOC Kelbury]", "Germany , Bank of England , _"),
        ("[ORG Kelbury Green Hospital] in Kelbury is green", "_ _ Hospital in _ is green"),
        ("[PER Tony Taylor] of [ORG Taylor Green], [ORG Best Green]", "_ _ of _ _ , Best Green"),
        ("[STREET 12 High Street] is high", "_ _ Street is high"),
        ("[MRN 48213] is 48213, not 4821 mg", "_ is _ , not 4821 mg"),
        (
            "[DATE 3/5/1950] or 3/5/1950, not 3/5 or 1950",
            "_ / _ / _ or _ / _ / _ , not 3 / 5 or 1950",
        ),
        ("[PER Norberg] NOR-\nBERG Nor- \nberg Nor-\n> berg", "_ _ _ _"),
        ("[MRN 12-34-56] is 123456, 12 34\n56", "_ - _ - _ is _ , _ _ _"),
        ("[ZIP SW1A 1AA] sw1a1aa, [MRN K471] k-471", "_ _ _ _ _ _ _ _ _ _ , _ _ _ - _"),
        ("[RELATIVE su nieto] y [RELATIVE Mari Nieto]", "su nieto y _ _"),
        ("[PHI John Smith] rang. John and Smith agree", "_ _ rang . _ and _ agree"),
        ("[PER Norberg] has norberg.com/kelbury", "_ has _ . com / _"),
        ("[SEX F] +44 20 7946\n0958 kel@exa\u200bmple.org", "F + _ _ _ _ _ @ _ . org"),
        ("[PER 山田 太郎]と山田さん", "_ _ _ _ と _ _ さ ん"),
        ("[AGE 93 years] and 93 kg", "_ years and 93 kg"),
        ("[DISEASE Kelbury fever] in [SEX women]", "Kelbury fever in women"),
        ("[WARD_SISTER Rose] and [MISC Swedish]", "_ and Swedish"),
        ("[PER Ada] and [MISC Ada Cup]", "_ and _ Cup"),
        ("[SEX F] at a.kel@bury.org or +44 20 7946 0958", "F at a . _ @ _ . org or + _ _ _ _"),
        ("[SEX F] takes 10-5-10 mg, id 12345678", "F takes 10 - 5 - 10 mg , id _"),
        ("[SEX F] reg 28 28 49712, 5 mg, 1200 ml", "F reg _ _ _ , 5 mg , 1200 ml"),
        ("[ZIP 28001] 20 mg", "_ 20 mg"),
        ("[PER 김철수] 철수가", "_ _ _ _ _ 가"),
        ("[PER 王小明]来了，王小明很小", "_ _ _ 来 了 ， _ _ _ 很 小"),
    ],
)
def test_names_their_repeats_and_patterns_go_and_the_rest_stays(marked, expected):
    assert held(marked, locale="en_GB", variation=1e-9) == expected


def test_all_takes_common_places_too_and_a_label_can_be_given_a_kind():
    marked = "[LOC Germany] [WARD Kelbury] [MISC Swedish]"
    assert held(marked) == "Germany _ Swedish"
    assert held(marked, stand_ins="all") == "_ _ Swedish"
    assert held(marked, stand_ins="WARD=none, MISC=other") == "Germany Kelbury _"
    assert held(marked, stand_ins="off") == "Germany Kelbury Swedish"


def test_a_repeat_is_sought_among_a_subjects_notes_and_never_beyond_the_unit():
    notes = [note("[PER Norberg] came", "a"), note("Norberg left", "a"), note("Norberg too", "b")]
    assert held(*notes) == "_ came _ left Norberg too"
    assert held(*notes, epsilon=1.0) == "_ came _ left Norberg too"
    assert held(*notes, epsilon=1.0, dp_unit="document") == "_ came Norberg left Norberg too"
    marked = "[PER Norberg] is Norberg!\nNorberg left"
    assert held(marked, epsilon=1.0, dp_unit="sentence") == "_ is _ ! Norberg left"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Dr Mendieta Espinosa signed", "Dr _ _ signed"),
        ("ESPINOSA, Mendieta signed", "_ , _ signed"),
        ("Ana Mendieta-Espinosa signed", "_ _ - _ signed"),
        ("Ana J. de Mendieta signed", "_ _ . de _ signed"),
        ("[PER Ana Lopez] saw Ana Mendieta", "_ _ saw _ _"),
        ("Will Power will power on", "_ _ will power on"),
        ("Espinosa left. Ana. Mendieta", "Espinosa left . Ana . Mendieta"),
    ],
)
def test_without_noise_a_full_name_is_sought_in_other_subjects_notes(text, expected):
    notes = [note("[PER Dr. Ana Mendieta Espinosa], [PER Will Power]", "a"), note(text, "b")]
    assert held(*notes, variation=1e-9) == f"Dr . _ _ _ , _ _ {expected}"


def test_two_particles_are_no_full_name():
    notes = [note("[PER JUAN DE LA CRUZ]", "a"), note("JUAN DE LA CRUZ, DE LA SALA", "b")]
    assert held(*notes, variation=1e-9) == "_ _ _ _ _ _ _ _ , DE LA SALA"


@pytest.mark.parametrize("tokeniser", ["fine", "conll"])
@pytest.mark.parametrize(
    ("name", "elsewhere"),
    [
        ("John Smith", "Seen by John Smith at [ORG John Radcliffex Hospital]"),
        ("Ali al-Rashid", "Seen by Ali al-Rashid"),
        ("Ana J. Mendieta", "Seen by Ana J. Mendieta, not Ana"),
    ],
)
def test_what_a_full_name_takes_does_not_depend_on_its_spelling(name, elsewhere, tokeniser):
    notes = [note(f"[PER {name}] came", "a"), note(elsewhere, "b")]
    documents = read_source(notes, ReadOptions(), ReadWarnings())
    documents = retokenise(documents, tokeniser, True, ReadWarnings())
    rules = Rules(StandInConfig({}, False, "en_GB", None, is_private=False))
    before = blanked(documents, rules, None)
    after = blanked(renamed(documents, rules, None), rules, None)
    assert [each.text for each in before] == [each.text for each in after]


@pytest.mark.parametrize("unit", ["sentence", "document", "subject", "site"])
def test_with_noise_a_full_name_is_not(unit):
    notes = [note("[PER Ana Mendieta] came", "a"), note("Ana Mendieta left", "b")]
    assert held(*notes, epsilon=1.0, dp_unit=unit) == "_ _ came Ana Mendieta left"


def test_a_name_that_is_mapped_to_o_or_lost_in_an_overlap_is_still_replaced(tmp_path):
    marked = "[DOCTOR Norberg] gave [DRUG Zantac] to [PER Ada]"
    ignoring = {"label_map": {"DOCTOR": "O", "DRUG": "O"}}
    assert held(marked, **ignoring) == "_ gave Zantac to _"
    columns = tmp_path / "given.conll"
    columns.write_text("Norberg B-DOCTOR\nsaw O\nAda B-MISC|B-PER\nCup I-MISC\n", "utf-8")
    assert held(columns, **ignoring) == held(*read(columns, **ignoring)) == "_ saw _ Cup"
    nested = [Entity(0, 11, "MISC", "Norberg Cup"), Entity(0, 7, "PER", "Norberg")]
    assert held(Document(text="Norberg Cup", entities=nested)) == "_ Cup"
    nested = [Entity(0, 21, "ADDRESS", "Mary Lane, Quarn Road"), Entity(0, 9, "PER", "Mary Lane")]
    inside = Document(text="Mary Lane, Quarn Road is Mrs Lane's", entities=nested)
    assert held(inside) == "_ _ , _ Road is Mrs _ ' s"
    (edited,) = read(columns, **ignoring)
    assert held(replace(edited, text=f"{edited.text} then")) == "_ saw _ Cup then"


def test_a_name_that_only_the_other_annotator_marked_is_replaced(tmp_path):
    def marking(*places):
        return {"result": [{"value": {"start": a, "end": b, "labels": ["PER"]}} for a, b in places]}

    task = {"data": {"text": "Ada saw Kelbury"}}
    task["annotations"] = [marking((0, 3), (8, 15)), marking((0, 3))]
    (tmp_path / "tasks.json").write_text(json.dumps([task]))
    (document,) = read(tmp_path / "tasks.json")
    assert len(document.entities) == 1 and held(document) == "_ saw _"


def test_a_british_number_goes_though_english_counts_as_american():
    assert held("[SEX F] ring 07911 123456 now", locale="en_US") == "F ring _ _ now"


def test_with_sentences_as_units_a_cue_does_not_reach_the_next_one():
    marked = "[SEX F] wants the phone!\n482 1399"
    assert held(marked).endswith("_ _")
    assert held(marked, epsilon=1.0, dp_unit="sentence").endswith("482 1399")


@pytest.mark.parametrize(
    ("label", "kind"),
    [
        ("NOMBRE_SUJETO_ASISTENCIA", "person"),
        ("ID_SUJETO_ASISTENCIA", "id"),
        ("Location-City", "place"),
        ("CITY_CLERK", "other"),
        ("PATIENT_ID", "id"),
        ("TEST_SUBJECT", "other"),
        ("CONTACT_NAME", "person"),
        ("PatientName", "person"),
        ("CONTACT", "phone"),
        ("disease", "none"),
    ],
)
def test_a_labels_kind_follows_from_its_name_and_an_unknown_one_is_protected(label, kind):
    assert usual_kind(label) == kind


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("yes", "give on, all or off"),
        ("off,PER=none", "give on, all or off"),
        ("PER=human", "one of these kinds: person"),
        ("PER=id,PER=none", "each label one kind"),
        ("WHO=person", "'WHO', which is not among the labels: PER"),
    ],
)
def test_a_wrong_setting_is_explained(given, cause):
    with pytest.raises(InputError, match=cause):
        Plan(labels=["PER"], stand_ins=given)


def test_the_setting_has_one_spelling():
    assert Plan(stand_ins=False).stand_ins == Plan(preset="paper").stand_ins == "off"
    same = {"B": "ID", "A": "organization"}, " on, B = id,A=Organisation"
    assert {Plan(stand_ins=each).stand_ins for each in same} == {"A=organisation,B=id"}


def test_the_library_gives_documents_whose_repeats_agree():
    marked = "[PER Ada Norberg] came on [DATE 31/12/1999]. NORBERG has a cough."
    drawn = [with_stand_ins([note(marked)], Plan(locale="en_GB"))[0] for _ in range(5)]
    for document in drawn:
        name, date = (entity.text for entity in document.entities)
        assert document.text == f"{name} came on {date}. {name.split()[1].upper()} has a cough."
        assert re.fullmatch(r"[0-2]\d/[01]\d/(19|20)\d\d", date)
    assert len({document.text for document in drawn}) == 5
