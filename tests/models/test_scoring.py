from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from seqeval.metrics.sequence_labeling import precision_recall_fscore_support

from secfedner.data.document import Sentence, Span
from secfedner.data.tags import spans_from_tags
from secfedner.models.scoring import CountTable

TAGS = st.sampled_from(["O", "O", "B-PER", "I-PER", "B-LOC", "I-LOC", "B-ORG"])


def test_an_entity_is_right_only_with_its_span_and_its_label():
    gold = (Span(0, 2, "PER"), Span(2, 3, "PER"), Span(4, 5, "geo-loc"), Span(5, 6, "_"))
    found = (Span(0, 2, "PER"), Span(2, 4, "PER"), Span(4, 5, "ORG"))
    scores = CountTable([Sentence(tuple("abcdef"), gold)], [found]).scores()
    assert (scores.precision, scores.recall, scores.f1) == pytest.approx((1 / 3, 1 / 4, 2 / 7))
    by_type = {label: (row.f1, row.support) for label, row in scores.by_type.items()}
    assert by_type == {"ORG": (0, 0), "PER": (0.5, 2), "_": (0, 1), "geo-loc": (0, 1)}


def test_data_without_entities_scores_zero():
    assert CountTable([Sentence(("a",), ())], [()]).scores().f1 == 0


@given(st.lists(st.lists(st.tuples(TAGS, TAGS), min_size=1, max_size=12), min_size=1, max_size=8))
def test_every_score_equals_seqevals(rows):
    true, found = ([[pair[side] for pair in row] for row in rows] for side in (0, 1))
    sentences = [Sentence(tuple(tags), spans_from_tags(tags)) for tags in true]
    scores = CountTable(sentences, list(map(spans_from_tags, found))).scores()
    overall = precision_recall_fscore_support(true, found, average="micro", zero_division=0)
    assert (scores.precision, scores.recall, scores.f1) == pytest.approx(overall[:3])
    by_type = precision_recall_fscore_support(true, found, average=None, zero_division=0)
    ours = [astuple(row) for row in scores.by_type.values()]
    np.testing.assert_allclose(np.reshape(ours, (-1, 4)), np.transpose(by_type))
