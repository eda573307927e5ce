"""The reading view, and the variations of case and wrapping that training sees."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from runs import SITES, corpus_for, private_plan

from secfedner import Plan
from secfedner.data.document import sentences_of
from secfedner.data.variation import forms_for, varied_once, with_every_form
from secfedner.data.view import INVISIBLE, reading_view
from secfedner.train.sources import DataPaths

SENTENCES = sentences_of(SITES[0])


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("Ad\u200ba Nor\u00adbe\u2060rg\ufeff", "Ada Norberg"),
        (
            "The patient was seen by Ada\nNorberg today.",
            "The patient was seen by Ada Norberg today.",
        ),
        ("seen by Ada Nor-\r\n  berg today", "seen by Ada Norberg today"),
        ("SEEN TODAY BY ADA NOR-\nBERG, AT HOME", "SEEN TODAY BY ADA NORBERG, AT HOME"),
        ("seen by Ada Nor\u00ad\nberg today", "seen by Ada Norberg today"),
        ("seen by Ana García-\nLópez, at home", "seen by Ana García-López, at home"),
        ("> we wrote to Ada\n> Norberg, at home", "> we wrote to Ada Norberg, at home"),
    ],
)
def test_a_name_that_is_split_reads_as_one(text, read):
    assert reading_view(text).text == read


@pytest.mark.parametrize("case", [str, str.lower, str.upper])
@pytest.mark.parametrize(
    "text",
    [
        "Name: Ada Norberg\nWard: Kelbury",
        "Name: Ada Norberg\nDate of birth: 4 May",
        "Ada Norberg\nBao Halson",
        "Present at the meeting on the ward were\n- Ada Norberg",
        "She was seen at home by Ada\n\nNorberg is a town, they say.",
    ],
)
def test_the_lines_of_a_form_or_a_list_stay_apart(text, case):
    assert reading_view(case(text)).text.split("\n")[0] == case(text).split("\n")[0]


@given(st.text("aB1 -.:>\n\r\u00ad\u200b", max_size=60))
def test_each_letter_of_the_view_leads_back_to_itself_and_none_is_lost(text):
    view = reading_view(text)
    places = [view.original(at, at + 1) for at, char in enumerate(view.text) if char.isalnum()]
    assert places == [(at, at + 1) for at, char in enumerate(text) if char.isalnum()]
    assert not INVISIBLE.search(view.text)


def test_the_share_of_each_form_follows_the_setting():
    draws = np.linspace(0, 1, 1000, endpoint=False) + 1e-6
    assert np.bincount(forms_for(draws, 0.2)).tolist() == [800, 100, 50, 50]
    assert not forms_for(draws, 0).any()


def entity_words(sentences):
    return [
        (word.lower(), span.label)
        for sentence in sentences
        for span in sentence.spans
        for word in sentence.words[span.start : span.end]
    ]


def test_a_variation_keeps_each_word_with_its_label():
    varied = varied_once(SENTENCES, [len(SENTENCES)], 1.0)
    assert entity_words(varied) == entity_words(SENTENCES)
    texts = [" ".join(sentence.words) for sentence in varied]
    assert any(map(str.islower, texts)) and any(map(str.isupper, texts))
    assert [len(each.words) for each in varied] != [len(each.words) for each in SENTENCES]


def test_no_form_gives_an_owner_the_words_of_another():
    owned = [replace(each, owner=number // 3) for number, each in enumerate(SENTENCES)]

    def pairs(sentences):
        return {(word.lower(), each.owner) for each in sentences for word in each.words}

    every = with_every_form(owned)
    assert len(every) == 4 * len(owned) and pairs(every) == pairs(owned)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("unit", ["sentence", "document", "subject"])
def test_under_dp_a_units_variation_is_the_same_whatever_other_units_there_are(unit):
    def units(documents, **settings):
        plan = private_plan(dp_unit=unit, **settings)
        corpus = corpus_for(plan, DataPaths(sites=[documents, *SITES[1:]]))
        rest = iter(corpus.sites[0])
        return {tuple(next(rest).words for _ in range(size)) for size in corpus.unit_sizes[0]}

    fewer = [each for each in SITES[0] if each.subject != SITES[0][0].subject]
    assert units(fewer, variation=1.0) < units(SITES[0], variation=1.0)
    assert not units(fewer, variation=1.0) <= units(SITES[0], variation=0.0)


def test_new_plans_vary_and_the_papers_does_not():
    assert Plan().variation == 0.2 and not Plan(preset="paper").variation
