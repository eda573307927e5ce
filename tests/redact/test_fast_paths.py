"""Each short cut of redaction gives what the plain way does, on texts made to lie near its edge."""

import random
import re

import pytest
import regex

from secfedner.data import common_words, tokenise
from secfedner.data.latin import latin_words
from secfedner.redact import lexicon, public_lists
from secfedner.redact.dates import calendar, tokens
from secfedner.redact.decoding import decoded, tags
from secfedner.redact.finder import Finder
from secfedner.redact.lexicon import Entry, Lexicon, Words
from secfedner.redact.memory import ScopeMemory
from secfedner.redact.nets import addresses
from secfedner.redact.profile import Profile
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
    for text in texts(LATIN):
        expected = [match.span() for match in tokenise._FINE_WORD.finditer(text, 1)]
        assert latin_words(text, 1, len(text)) == expected


def test_latin_words_are_folded_shaped_and_flagged_as_any_others(monkeypatch):
    samples = texts(LATIN) + texts([each for each in LATIN if each.isalpha()], longest=4)
    for text in samples:
        found = Words.of(text)
        assert found.folded == [lexicon.fold(word) for word in found.pieces[1::2]]
        assert {w for w in calendar._words_of(text) if w[1:]} == set(calendar._WORD.findall(text))
        assert words._packed_flags(text, True) == bytes(words._flags(text, True))
    shapes = list(map(hashing.shape, samples))
    monkeypatch.setattr(hashing, "_PLAIN_WORD", NEVER)
    assert list(map(hashing.shape, samples)) == shapes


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
    )
    finder = calendar.calendar_for("en_GB")

    def dates():
        found = [finder.find(text, takes_parts) + finder.read(text) for text in samples]
        return [[(e.start, e.end, e.is_sure, e.joints) for e in own] for own in found]

    found = dates()
    monkeypatch.setattr(tokens, "_PROSE", "")
    monkeypatch.setattr(calendar, "_LONE_DAY", NEVER)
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
    samples = texts("A|a|da|Ada|Norberg|nor|berg|de|la|Rosa|0|12|034| | | |, |. |: |.\n|\n|/|-")
    found = [list(known.find(Words.of(text))) for text in samples]
    monkeypatch.setattr(lexicon, "_USUAL_GAPS", ())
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
