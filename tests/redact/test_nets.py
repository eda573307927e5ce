"""The safety nets: patterns, known values, repeats and lists."""

from decimal import Decimal
from pathlib import Path

import pytest
from rules_alone import by_rules, shifting

from secfedner import Document, InputError, Redactor, Tagger
from secfedner.data.rewriting import edited
from secfedner.data.subjects import spelt
from secfedner.models.tagging import Guess
from secfedner.redact.finder import _detections
from secfedner.redact.nets.patterns import Patterns
from secfedner.redact.profile import Profile
from secfedner.redact.recognisers import Recognisers
from secfedner.redact.spans import Detection, Record, Scan, merged

EXAMPLES = Path(__file__).parents[2] / "examples/profiles"
VALUES = {
    "EMAIL": [
        *("o'neil.ada+x@ward.example.org", "JOSÉ@EXAMPLE.ES", "d’arcy.ivo@example.ie", "@ivo_lind"),
        *(
            "ivo (at) example (dot) de",
            "ivo dot lind AT example DOT co DOT uk",
            "ivo[at]example.fr",
        ),
        *("ivo arroba example punto es", "ivo.lind at example.de", "ivo @ example . de"),
    ],
    "URL": ["https://pacs.example.org/p/7?x=1", "www.example.es", "example.org/ada", "A.ORG"],
    "IP": ["192.0.2.17", "2001:db8::8a2e:370:7334"],
    "IBAN": ["ES91 2100 0418 4502 0005 1332", "gb82west12345698765432"],
    "CARD": ["4111 1111 1111 1111", "5555-5555-5555-4444"],
    "ID": ["12345678Z", "X-2482300-W", "536-90-4399", "000—12—3456", "QQ 65 43 21 A"],
    "POSTCODE": ["LS6 2QT", "sw1a 1aa", "K1A 0B1"],
    "PHONE": [
        "+34 699111222",
        "612 345 987",
        "(202) 555-0143",
        "020\xa07946\xa00018",
        "07700 900461",
        "06-11-04-18-77",
    ],
    "DATE": [
        "03/04/2021",
        "2021-05-09",
        "9.5.21",
        "12/31/1999",
        "30 de Agosto del 2003",
        "octubre de 2.002",
        "May 3rd, 2021",
        "3-Mar-2021",
        "März 1999",
        "31/02/2021",
        "3rd March",
        "09MAY21",
        "2021-Aug-09",
        "2021年5月9日",
        "3, 10 y 24 de mayo de 2021",
    ],
    "NUMBER": ["8823104"],
    "ENCODED": [
        "QWRh" * 19 + "\n" + "QWRh" * 19 + "\nQWRh",
        "begin 644 a\n+061A($YO<F)E<F<\n`\nend",
    ],
}


def by_patterns(text, profile=None):
    spans = merged(text, Patterns(profile or Profile()).find(text, "the text"))
    return edited(text, [(span.start, span.end, f"[{span.label}]") for span in spans])


def by_nets(text, found=(), known=(), **settings):
    """`found` stands for what a model found: each text at its first place, and its label."""
    spans = [Detection(text.index(t), text.index(t) + len(t), label, "model") for t, label in found]
    record = Record([text], "the text", known=list(known))
    (spans,) = Recognisers(Profile(**settings)).spans(record, [Scan(spans)])
    return edited(text, [(span.start, span.end, f"[{span.label}]") for span in spans])


@pytest.mark.parametrize(("label", "value"), [(k, v) for k, each in VALUES.items() for v in each])
def test_a_pattern_takes_its_whole_value_and_can_be_switched_off(label, value):
    assert by_patterns(f"It is ({value}), we hear.") == f"It is ([{label}]), we hear."
    assert by_patterns(f"{value}.") == f"[{label}]."
    assert f"[{label}]" not in by_patterns(value, Profile(nets={label.lower(): False}))


@pytest.mark.parametrize(
    "text",
    [
        "BP 120/80, pulse 72, 37.5 degrees, dose 1-0-1",
        "platelets 250.000, leucocytes 12.300.000",
        "readings 4.5 6.7 8.9 10.1 12.3",
        "no date: 45/13/2021, no address: 300.1.2.3",
        "at 12:30:45, t(9;22), 10 mg@night",
    ],
)
def test_measurements_and_values_that_fail_their_check_stay(text):
    assert by_patterns(text) == text


@pytest.mark.parametrize("value", ["4111 1111 1111 1112", "ES92 2100 0418 4502 0005 1332"])
def test_a_wrong_check_digit_makes_no_card_and_no_iban(value):
    assert "[CARD]" not in by_patterns(value) and "[IBAN]" not in by_patterns(value)


@pytest.mark.parametrize(
    "spelling",
    [
        *("Remedios Olarte Quindós", "OLARTE QUINDOS", "quindo\u0301s remedios", "olarte"),
        *("Ola\u200brte", "Ola-\nrte", "RemediosOlarte", "Remedios\nOlarte"),
    ],
)
def test_a_known_value_goes_in_any_case_order_and_accent_and_by_its_parts(spelling):
    known = [("Remedios de Olarte Quindós", "P")]
    left = by_nets(f"de la sala: {spelling}, de alta", known=known)
    assert left.replace("[P]", "").split() == ["de", "la", "sala:", ",", "de", "alta"]


def test_a_known_value_is_not_sought_inside_other_words():
    known = [("Ana Müller", "P"), ("882-3104", "N")]
    assert by_nets("Anamnesis, Mueller, 882 3104", known=known) == "Anamnesis, [P], [N]"
    assert by_nets("Ana", known=known, nets={"known": False}) == "Ana"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ivo Lind NºCol: 41 41 30577.", "Ivo Lind NºCol: [ID]."),
        ("CIPA: nhc-305771.\nNHC: 305771.", "CIPA: nhc-[ID].\nNHC: [ID]."),
        ("ID: MRN/48213, Serial: SN/305771", "ID: MRN/[ID], Serial: SN/[ID]"),
        ("MRN: NI-305, MRN: FIN-2019", "MRN: [ID], MRN: [ID]"),
        ("MRN 48213 500 mg, MRN 48214 500", "MRN [ID] 500 mg, MRN [ID]"),
        ("MRN 48213 678 cc Dr Lind", "MRN [ID] cc Dr Lind"),
        ("Fallnummer 123456 89 u. a.", "Fallnummer [ID] u. a."),
        ("Acct 55123 6789 mg", "Acct [ID] mg"),
        ("MRN 7741903 250 mg", "MRN [ID] 250 mg"),
        ("RPPS 10003456789 500 mg", "RPPS [ID] 500 mg"),
        ("MRN: KX-305771, DEA: SN305771", "MRN: [ID], DEA: [ID]"),
    ],
)
def test_a_code_goes_and_its_cue_stays(text, expected):
    assert by_rules(text) == expected


@pytest.mark.parametrize(("text", "taken"), [("7741903 250 mg", 7), ("7741903 250 cc Dr", 11)])
def test_a_model_that_runs_on_from_a_code_into_a_dose_leaves_the_dose(text, taken):
    (found,) = _detections(text, [Guess(0, 11, "ID", 1.0, False)])
    assert (found.start, found.end) == (0, taken)


def test_a_name_that_is_found_once_goes_everywhere():
    text, found = "HOPE came. Hope Lind left Reading. Lind is reading.", [("Hope Lind", "PER")]
    found.append(("Reading", "LOC"))
    assert by_nets(text, found) == "[PER] came. [PER] left [LOC]. [PER] is reading."
    assert by_nets(text, found, nets={"repeats": False}).startswith("HOPE came. [PER] left")


def test_an_allowed_phrase_stays_but_hides_no_name_around_it_and_no_known_value():
    allow = {"values": ["Lyme disease", "Parkinson"]}
    found = [("Lyme", "LOC"), ("Ada Parkinson", "PER")]
    assert by_nets("Lyme disease, Ada Parkinson", found, allow=allow) == "Lyme disease, [PER]"
    assert by_nets("Parkinson", known=[("Parkinson", "P")], allow=allow) == "[P]"


def test_a_very_long_span_is_replaced_and_not_sought_again():
    text = "1,2,3," * 50_000
    assert by_nets(text, [(text, "DATE")], [(text, "N")]) == "[DATE]"


def test_a_profiles_own_patterns_and_lists_are_used(redactor, tmp_path):
    (tmp_path / "wards.txt").write_text("\ufeffrash ward\r\n\r\n", "utf-8")
    own = redactor("""
        patterns = [{label = "BED", regex = 'bed \\d+'}]
        words = [{label = "WARD", file = "wards.txt"}]
    """)
    redacted = own.redact("No fever in bed 12 today. Mild fever in RASH\nWARD today.")
    assert "[BED]" in redacted and "[WARD]" in redacted and "12" not in redacted


def test_a_subjects_name_goes_from_all_its_notes_and_from_no_others(redactor):
    own, vague = redactor(), "No fever today."
    assert own.redact("Signed by Ada.", "p1", {"Ada Fever": "PATIENT"}) == "Signed by [PATIENT]."
    assert own.redact(vague, "p1") == "No [PATIENT] today."
    assert own.redact(vague, "p2") == own.redact(vague) == vague


def test_a_later_note_reaches_an_earlier_one(redactor):
    texts = [("No fever today.", "p1"), ("No fever today.", "p2"), ("Signed by Ada Fever.", "p1")]
    documents = [Document(text=text, subject=subject) for text, subject in texts]
    assert list(redactor().pipe(documents))[:2] == ["No [PER] today.", "No fever today."]


def test_a_subject_with_very_many_names_keeps_them_all():
    recognisers, names = Recognisers(Profile()), [f"{10_000 + n}" for n in range(1200)]
    for name in names:
        recognisers.learn(Record([], "a note", "p1", [(name, "N")]), [])
    (spans,) = recognisers.spans(Record([", ".join(names)], "a note", "p1"), [Scan([])])
    assert len(spans) == len(names)


@pytest.mark.parametrize(
    "name",
    ["Ada\nNorberg", "Ada Nor-\nberg", "A\u200bda Nor\u00adberg", "ada norberg", "ADA NORBERG"],
)
def test_a_name_goes_whole_however_it_comes(tagger, name):
    text = f"The patient lives in Kelbury with {name}."
    text = text.lower() if name.islower() else text.upper() if name.isupper() else text
    assert tagger.redact(text).lower() == "the patient lives in [loc] with [per]."


def test_an_older_model_gets_the_view_and_the_nets_and_warns_of_a_case_it_never_saw():
    old = Tagger.load(Path(__file__).parents[1] / "fixtures/v2/fine-model")
    assert old.redact("A\u200bda left Kel\u00adbury") == "[PER] left [LOC]"
    assert "example" not in old.redact("Ada left ada@example.org")
    with pytest.warns(UserWarning, match="lower case or in capitals"):
        Redactor(old).redact("ada left kelbury in the morning")


def test_a_doubt_about_a_comma_beside_a_name_leaves_the_comma():
    spans = [
        Detection(0, 3, "PER", "model"),
        Detection(3, 4, "AGE", "doubt"),
        Detection(9, 11, "AGE", "doubt"),
    ]
    (kept,) = Recognisers(Profile()).spans(Record(["Ada, now 45"], "the text"), [Scan(spans)])
    assert kept == [spans[0], spans[2]]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("meddocan", "operada a los 14 años.", "operada a los [EDAD_SUJETO_ASISTENCIA]."),
        (
            "meddocan",
            "Su tía materna, células madre",
            "Su [FAMILIARES_SUJETO_ASISTENCIA], células madre",
        ),
        ("meddocan", "(Gotal®, Casa Norte)", "(Gotal®, [INSTITUCION])"),
        ("safe-harbor", "a 93-year-old, aged 45", "a [AGE]-year-old, aged 45"),
        (
            "safe-harbor",
            "on March 3rd, 2021 or 3 Mar; may 5 mg do",
            "on [DATE] or [DATE]; may 5 mg do",
        ),
        ("safe-harbor", "MA 02114, MRN: A-4471, plate 7ABC123", "MA [ZIP], MRN: [ID], plate [ID]"),
        (
            "safe-harbor",
            "seen on 3/14, in June, b. 1921, in 2019",
            "seen on [DATE], in [DATE], b. [DATE], in 2019",
        ),
        ("safe-harbor", "91F; Age:\t102; aged ninety-one", "[AGE]F; Age:\t[AGE]; aged [AGE]"),
        ("safe-harbor", "in her nineties; her 95th birthday", "in her [AGE]; her [AGE]th birthday"),
        ("safe-harbor", "Member ID is XJ 4471-22; s/n PJN7712S", "Member ID is [ID]; s/n [ID]"),
        ("safe-harbor", "MRN\t48213\nZIP | 02114", "MRN\t[ID]\nZIP | [ZIP]"),
        ("safe-harbor", "Bed\tMRN\tHb\n\n12\t48213\t1021", "Bed\tMRN\tHb\n\n12\t[ID]\t1021"),
        ("uk", "Hosp No: K48213, postcode LS6", "Hosp No: [ID], postcode [POSTCODE]"),
    ],
)
def test_the_example_profiles_rules(name, text, expected):
    assert by_patterns(text, Profile.load(EXAMPLES / f"{name}.toml")) == expected


@pytest.mark.parametrize(
    ("profile", "message"),
    [
        ("[nets]\nemails = false", "nets.emails is not a setting. There are: email, "),
        ('operators = {PER = "hide"}', "operators.PER is wrong: give one of label, "),
        ('default = "shift"', "need the text's locale"),
        ('locale = "Spanish"', "such as en_GB or es_ES"),
        ("shift_days = [-5, 5]", "leaves out 0"),
        ('patterns = [{label = "X", regex = "("}]', "not a regular expression"),
        ('allow = {file = "absent.txt"}', "absent.txt"),
        (f'allow = {{values = ["{"a " * 200}"]}}', "over 300 characters"),
        ("version = 2", "newer"),
        ("locale: es", "line 1: this is not TOML"),
    ],
)
def test_a_wrong_profile_is_refused_with_its_cause(redactor, profile, message):
    with pytest.raises(InputError, match=message):
        redactor(profile)


@pytest.mark.parametrize("cue", ["Tel no:", "Phone number:", "Mobile no.", "Tfno. nº"])
def test_a_local_number_is_a_telephones_after_a_word_that_says_so(cue):
    assert by_patterns(f"{cue} 7946 0958") == f"{cue} [PHONE]"


@pytest.mark.parametrize(
    ("name", "text", "left"),
    [
        ("Das, Anita", "Mr Das, mrs das", "Mr [P], mrs [P]"),
        ("Anita De", "Ms De", "Ms [P]"),
        ("Don Norberg", "Don will don a gown", "[P] will don a gown"),
        ("Dr De la Fuente", "Dr Paz. De alta, la ve", "Dr Paz. De alta, la ve"),
    ],
)
def test_a_particle_is_sought_where_it_is_a_name(name, text, left):
    assert by_nets(text, known=[(name, "P")]) == left


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (Decimal("4821.0000000000"), "4821"),
        (Decimal("1E+3"), "1000"),
        (Decimal("48.20"), "48.20"),
        ("müller".encode(), "müller"),
        ([("first", "Ada"), ("last", None)], "first, Ada, last,"),
        (float("nan"), ""),
    ],
)
def test_a_tables_value_is_sought_as_a_note_would_spell_it(value, text):
    assert spelt(value).strip() == text


def test_one_character_is_sought_if_it_can_be_a_surname_and_else_gets_a_warning(redactor):
    for name in "李김":
        assert "[KIN]" in redactor().redact(f"No fever {name} today.", known={name: "KIN"})
    with pytest.warns(UserWarning, match="too short to be sought"):
        assert "[KIN]" not in redactor().redact("No fever a day.", known={"a": "KIN"})


@pytest.mark.parametrize(
    ("text", "right"),
    [
        ("bed 3 MRN 48213, Med Rec No 445566", "bed 3 MRN [ID], Med Rec No [ID]"),
        ("MRN 48213 cc GP, DNI 12.345.678 E", "MRN [ID] cc GP, DNI [ID] E"),
        ("copy 4455667 cc GP", "copy [NUMBER] cc GP"),
        ("Austin, Tx 78701; N.Y. 10001", "Austin, Tx [POSTCODE]; N.Y. [POSTCODE]"),
        ("MA 02115-1234, PO Box 4455", "MA [POSTCODE], PO Box [POSTCODE]"),
        ("Lindenweg 5, 10115 Berlin", "Lindenweg 5, [POSTCODE] Berlin"),
        ("Age/Gender 93 / Male; Age - 95", "Age/Gender 90+ / Male; Age - 90+"),
        ("92y3m, 92.3 years, 88-92 years", "90+y3m, 90+ years, 88-90+ years"),
        ("ages 91 and 93; a 94 gent", "ages 90+ and 90+; a 90+ gent"),
        ("Mrs Ada Lind-Holm, 93, fell", "Mrs Ada Lind-Holm, [AGE], fell"),
        ("mum is 98; F92 presents", "mum is [AGE]; F[AGE] presents"),
        ("93才, 九十二歳, 95 лет, 97 J. alt", "90+才, [AGE]歳, 90+ лет, 90+ J. alt"),
        ("Bed | Age | HR\n4 | 92 | 95", "Bed | Age | HR\n4 | 90+ | 95"),
    ],
)
def test_identifiers_go_as_record_systems_write_them(text, right):
    assert by_rules(text, shifting("en_US")) == right
