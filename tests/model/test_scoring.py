import pytest

from secfedner._data.document import Sentence, Span
from secfedner._inference.scoring import score


def test_an_entity_is_right_only_with_its_span_and_its_label():
    gold = (Span(0, 2, "PER"), Span(2, 3, "PER"), Span(4, 5, "geo-loc"), Span(5, 6, "_"))
    found = (Span(0, 2, "PER"), Span(2, 4, "PER"), Span(4, 5, "ORG"))
    scores = score([Sentence(tuple("abcdef"), gold)], [found])
    assert (scores.precision, scores.recall, scores.f1) == pytest.approx((1 / 3, 1 / 4, 2 / 7))
    by_type = {label: (row.f1, row.support) for label, row in scores.by_type.items()}
    assert by_type == {"ORG": (0, 0), "PER": (0.5, 2), "_": (0, 1), "geo-loc": (0, 1)}


def test_data_without_entities_scores_zero():
    assert score([Sentence(("a",), ())], [()]).f1 == 0
