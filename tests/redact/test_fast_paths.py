"""Each short cut of redaction gives what the plain way does, on texts made to lie near its edge."""

import random
import re

import phonenumbers
import pytest
import regex

from secfedner.data import common_words, digits, tokenise
from secfedner.data.latin import latin_words
from secfedner.redact import lexicon, phrases, public_lists
from secfedner.redact.dates import calendar, forms, tokens
from secfedner.redact.decoding import decoded, tags
from secfedner.redact.finder import Finder
from secfedner.redact.lexicon import Entry, Lexicon, Words
from secfedner.redact.memory import ScopeMemory
from secfedner.redact.nets import addresses
from secfedner.redact.nets.patterns import Patterns
from secfedner.redact.profile import Profile
from secfedner.redact.spans import SOURCES, Detection, _goes_on, merged
from secfedner.redact.word_lists import any_of, any_of_backwards, word_list
from secfedner.vocab import hashing, patterns, words

ALWAYS, NEVER = re.compile(""), re.compile("(?!)")
LATIN = [chr(code) for code in range(256)] + list("aaeAE12  \u2013\u2019\ufeff")


def texts(pieces, count=1500, longest=12):
    draws = random.Random(0)
    if isinstance(pieces, str):
        pieces = pieces.split("|")
    return ["".join(draws.choices(pieces, k=draws.randint(0, longest))) for _ in range(count)]


def test_latin_text_is_cut_as_any_other():
    for text in texts([*LATIN, *"???"]):
        expected = list(tokenise._FINE_WORD.finditer(text))
        found = latin_words(text, with_marks=True)
        assert list(zip(found.starts, found.ends, strict=True)) == [m.span() for m in expected]
        assert found.as_written(text) == [match[0] for match in expected]


@pytest.mark.parametrize("shortest_array", [0, 400])
def test_a_lexicon_gets_the_same_words_from_latin_text_as_from_any(shortest_array, monkeypatch):
    monkeypatch.setattr(lexicon, "WORTH_AN_ARRAY", shortest_array)
    for text in texts([*LATIN, *"ßæµ\u200b\u2028β"]):
        expected, found = list(lexicon._WORD.finditer(text)), lexicon._words(text)
        assert list(zip(found.starts, found.ends, strict=True)) == [m.span() for m in expected]
        assert found.folded == [lexicon.fold(match[0]) for match in expected]
        assert lexicon._phrase(text) == " ".join(found.folded)


def test_initials_are_told_without_cutting_them_into_words():
    for text in texts("a|b|A|B|1|2|.|-| |_", longest=5):
        is_initials = all(len(word) == 1 for word in Words.of(text).folded)
        assert is_initials == (not phrases._TWO_IN_A_WORD.search(text))


def test_latin_words_are_folded_shaped_and_flagged_as_any_others(monkeypatch):
    samples = texts(LATIN) + texts([each for each in LATIN if each.isalpha()], longest=4)
    for text in samples:
        found = Words.of(text)
        assert found.folded == [lexicon.fold(word) for word in found.written]
        assert {w for w in calendar._words_of(text) if w[1:]} == set(calendar._WORD.findall(text))
        assert words._packed_flags(text, True) == bytes(words._flags(text, True))
    shapes = list(map(hashing.shape, samples))
    monkeypatch.setattr(hashing, "_PLAIN_WORD", NEVER)
    assert list(map(hashing.shape, samples)) == shapes
    for number in "7", "07", "2021", "28035":
        assert f"{hashing.shape(number)}-" == hashing.shape(f"{number}-")


NUMBERS = (
    "0|1|9|12|92|03|345|2021|10115|0207 946 0958|(020) 7946 0958|(617) 555-0142|617-555-0142"
    "|1 2 3 4 "
    "|123-45-6789|2021-W05|3 Febuary 2021|SW1A 1AA|K1A 0B1|NY |MRN |dob |aged |(|)|-|/|.|,|:| | | "
    "|a|B|é|\u2013|\n| seen and so on "
)


def test_a_pattern_tried_at_digits_alone_finds_all_that_a_search_does(monkeypatch):
    samples = texts(NUMBERS, count=2500, longest=7) + texts(f"{NUMBERS}|٣|７|²", count=300)
    used, at_places = set(), digits._matches

    def checked(pattern, text, places):
        found = list(at_places(pattern, text, places))
        assert [m.span() for m in found] == [m.span() for m in pattern.finditer(text)]
        used.update(match.re for match in found)
        return iter(found)

    monkeypatch.setattr(digits, "_matches", checked)
    monkeypatch.setattr(digits, "_SPARSE", 0)
    nets = Patterns(Profile(locale="en_GB"))
    together = list(nets.find_in_each([(text, "here") for text in samples]))
    assert len(used) == 10 and not digits._LOCATED.get({})
    monkeypatch.setattr(digits, "_places", lambda _: None)
    assert [nets.find(text, "here") for text in samples] == together


@pytest.mark.parametrize("region", [*patterns.REGIONS, "AR", "KZ", "JP", "XX"])
def test_a_number_is_valid_without_parsing_just_if_it_is_with_it(region):
    draws, code = random.Random(region), str(phonenumbers.country_code_for_region(region))
    valid = 0
    for other in phonenumbers.region_codes_for_country_code(int(code)) * 8:
        example = phonenumbers.example_number_for_type(other, draws.randrange(4))
        own = phonenumbers.national_significant_number(example) if example else "912345678"
        for prefix in "", "", "0", "1", "8", code, f"00{code}", f"011{code}", f"+{code}", "(٣":
            number = list(prefix + own)
            at = draws.randrange(1, len(number))
            number[at : at + draws.randrange(2)] = draws.choice(["", "7", "0", " ", ") ", "/"])
            number = "".join(number)
            expected = patterns._is_phone(number, region, phonenumbers.is_valid_number)
            assert patterns._is_valid_in(region, number, re.sub(r"\D", "", number)) == expected
            valid += expected
    assert valid or region == "XX"
    assert not patterns._is_valid_in("XX", "912345678", "912345678")


def test_spans_are_merged_as_by_ranking_each_whole_group():
    def rank(span):
        return span.start - span.end, SOURCES.index(span.source)

    def reach(span):
        return -span.end, rank(span)

    draws, text = random.Random(0), "a b-c d.e f g h i j"
    for _ in range(2000):
        spans = [
            Detection(at, at + draws.randint(1, 4), draws.choice("AB"), draws.choice(SOURCES))
            for at in draws.choices(range(14), k=draws.randrange(7))
        ]
        groups = []
        for span in sorted(spans):
            last = min(groups[-1], key=reach) if groups else None
            if not (last and (span.start < last.end or _goes_on(text, last, span))):
                groups.append([])
            groups[-1].append(span)
        expected = [min(g, key=rank).moved(g[0].start, max(s.end for s in g)) for g in groups]
        assert merged(text, spans) == expected


def test_no_sign_hides_a_number_or_an_address(monkeypatch):
    samples = texts(
        "10.0.|12.1|.|1|٣|4567| |GB82|gb82| WEST 1234 5698 7654 32|WEST12345698765432|w|wW|W.|://"
        "|x.org|" + "aB+/" * 7 + "|abcd|é"
    )
    nets = patterns.PatternRecognisers(("GB",), ())
    found = list(map(nets.find, samples))
    assert {"ip", "iban", "number", "url", "encoded"} <= {net for own in found for net, _ in own}
    for name in ("_IP_V4_SIGN", "_IBAN_SIGN", "_LONG_NUMBER_SIGN"):
        monkeypatch.setattr(patterns, name, ALWAYS)
    monkeypatch.setattr(patterns, "_SCHEME_SIGNS", [ALWAYS])
    monkeypatch.setattr(patterns, "_BASE64_LINE", b"")
    assert list(map(nets.find, samples)) == found


def test_the_first_disguise_of_an_address_is_found_by_its_sign():
    for text in texts("a|A|ä|Ä|t|T|rroba|ROBASE|ro|b| |]|)|(|[|-|_|x|x|x|x|@"):
        first, sign = addresses._DISGUISE.search(text), addresses._DISGUISE_SIGN.search(text)
        assert not first or sign.start() - 4 <= first.start()


def test_an_account_is_sought_after_each_word_that_may_name_one():
    plain = re.compile(rf"(?:{addresses._LAST_LETTERS}) ?[:=]")
    for text in texts("me|ID|n|i|er| |:|=|\n"):
        signs = addresses._ACCOUNT_SIGN.finditer(text)
        found = [(max(sign.start(1), sign.start(2)), sign.end()) for sign in signs]
        assert found == [match.span() for match in plain.finditer(text)]


@pytest.mark.parametrize("takes_parts", [False, True])
def test_leaving_out_prose_and_lone_numbers_changes_no_date(takes_parts, monkeypatch):
    samples = texts(
        "3|14|2021|03/02/21|March|Mon|third|rd| | | |of|to|seen|seen | mg|:|.|,|-|/|(|)|\n|10:15"
        "|3/14|14.3.|20210203|II|1-2-3-4| and "
    )
    finder = calendar.calendar_for("en_GB")

    def dates():
        found = [finder.find(text, takes_parts) + finder.read(text) for text in samples]
        return [[(e.start, e.end, e.is_sure, e.joints) for e in own] for own in found]

    found = dates()
    monkeypatch.setattr(tokens, "_PROSE", "")
    monkeypatch.setattr(
        forms, "_forms_in", lambda kinds, _: ((0, match) for match in forms._DATE.finditer(kinds))
    )
    assert dates() == found and sum(map(bool, found)) > 300


@pytest.mark.parametrize("name", ["measures", "counts", "scores", "dosing"])
def test_words_that_are_grouped_by_their_endings_match_as_a_plain_list_does(name):
    plain, grouped = (
        regex.compile(rf"(?i)\b{group(name)}\Z", regex.REVERSE)
        for group in (any_of, any_of_backwards)
    )
    listed = sorted(word_list(name))
    others = texts([*listed, *[" ", "s"] * 50], count=300, longest=3)
    for text in *listed, *map(str.upper, listed), *(word[1:] for word in listed), *others:
        expected, found = plain.search(text), grouped.search(text)
        assert (found and found.span()) == (expected and expected.span())


def test_passing_over_fragments_and_usual_gaps_changes_no_repeat(monkeypatch):
    phrases = ("ada", "ada norberg", "de la rosa", "a 12", "12 034", "dela")
    known = Lexicon(Entry(phrase, "PER", "known", "name") for phrase in phrases)
    samples = texts(
        "A|a|da|Ada|Norberg|nor|berg|s|dela|de|la|Rosa|0|12|034| | | |, |. |: |.\n|\n|/|-"
    )
    found = [list(known.find(Words.of(text))) for text in samples]
    monkeypatch.setattr(lexicon, "_USUAL_GAPS", ())
    monkeypatch.setattr(lexicon, "_FEW_PARTS", 0)
    monkeypatch.setattr(Lexicon, "_is_only_a_fragment", lambda *_: False)
    assert [list(known.find(Words.of(text))) for text in samples] == found
    assert sum(map(bool, found)) > 300


def test_text_with_no_sign_of_markup_has_none():
    for text in texts("<|>|b|/|p|&|amp;|#65|E| |<!--|-->|<![CDATA[|]]>|<?x|?>|0.05", longest=6):
        found = tags.decoded_tags(text)
        assert (found.text if found else text) == tags.TagLayer(text).text


def test_a_scan_knows_whether_its_text_must_be_decoded_again(tagger):
    samples = ["p<0.05, U&E", "<b>Ada</b>", "Ada\\nNorberg", "HOSP\\norberg", "\uff21da"]
    scans = Finder(tagger.loaded.pipeline, Profile(), None).find([(t, "here") for t in samples])
    assert [scan.is_bare for scan in scans] == [True, False, False, False, False]
    assert [s.shown(t).text for s, t in zip(scans, samples, strict=True)] == [
        decoded(text).text for text in samples
    ]


def test_only_the_latest_scope_has_rows_that_wait_unpacked():
    memory = ScopeMemory(list)
    for scope in "aab":
        memory.add(scope, [(scope, number) for number in range(100)])
    assert not memory._scopes["a"].waiting and memory._scopes["b"].waiting
    assert len(memory.rows("a")) == len(memory.rows("b")) == 100


@pytest.mark.parametrize("state", ["whole", "cut short", "unwritable"])
def test_a_list_from_the_cache_is_the_list_itself(state, tmp_path, monkeypatch):
    monkeypatch.setenv("SECFEDNER_CACHE", str(tmp_path / "cache"))
    if state == "unwritable":
        (tmp_path / "cache").touch()
    made = []

    def listed(locale):
        made.append(locale)
        return common_words.common_words(locale)

    first = public_lists.kept_in_the_cache(listed)("de_DE")
    if state == "cut short":
        (path,) = tmp_path.rglob("*.json")
        path.write_bytes(path.read_bytes()[:1000])
    assert public_lists.kept_in_the_cache(listed)("de_DE") == first
    assert first == common_words.common_words("de_DE")
    assert len(made) == (1 if state == "whole" else 2)


def test_no_locale_leads_out_of_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SECFEDNER_CACHE", str(tmp_path / "cache"))
    public_lists.common_words("x/../../../../y")
    (path,) = tmp_path.rglob("*.json")
    assert path.parent.parent == tmp_path / "cache/word-lists"
