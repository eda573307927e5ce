"""Each precision, recall and F1 that a user is shown equals seqeval's, on the model's own tags."""

import json
import re
from itertools import chain
from unittest import mock

import pytest
from runs import DEMO, SITES, small_plan, write_conll
from seqeval.metrics import classification_report

from secfedner import run
from secfedner.models import tagging

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
_FIGURES = {"precision": "precision", "recall": "recall", "f1": "f1-score"}


def tags_of(sentence, spans):
    tags = ["O"] * len(sentence.words)
    for start, end, label in spans:
        tags[start:end] = [f"B-{label}", *[f"I-{label}"] * (end - start - 1)]
    return tags


def test_the_result_the_page_the_card_and_evaluate_show_seqevals_scores(command, tmp_path):
    test = write_conll(tmp_path / "test.conll", DEMO.test[:20])
    plan = small_plan(rounds=12, local_epochs=1, global_learning_rate=0.04)
    result = run(plan, sites=SITES, test=test, out=tmp_path / "run", workers=1)
    with mock.patch.object(tagging, "CountTable", wraps=tagging.CountTable) as scoring:
        evaluated = json.loads(command("evaluate", "run", test, "--json")[1])
    sentences, predicted = scoring.call_args.args
    gold = [tags_of(sentence, sentence.spans) for sentence in sentences]
    assert list(chain(*gold)) == re.findall(r"^(?!-DOC)\S+ (\S+)$", test.read_text(), re.MULTILINE)
    true = classification_report(gold, list(map(tags_of, sentences, predicted)), output_dict=True)
    assert 0.2 < true["micro avg"]["f1-score"] < 0.95

    printed = command("evaluate", "run", test)[1]
    page = (result.folder / "report.html").read_text("utf-8").partition("Scores by type")[2]
    card = (result.folder / "model/MODEL_CARD.md").read_text("utf-8")
    for label in ("micro avg", *result.by_type):
        expected = [true[label][theirs] for theirs in _FIGURES.values()]
        shown = [f"{100 * figure:.2f}" for figure in expected]
        is_all = label == "micro avg"
        ours = vars(result if is_all else result.by_type[label])
        for scores in (ours, evaluated if is_all else evaluated["by_type"][label]):
            assert [scores[name] for name in _FIGURES] == pytest.approx(expected)
        line = re.search(rf"^{'All' if is_all else label} .*", printed, re.MULTILINE)[0]
        assert line.split()[1:] == [*shown, str(true[label]["support"])]
        row = page.partition(f"<td>{'All types' if is_all else label}</td>")[2]
        assert re.findall(r"<td>([\d.]+) <small>", row)[:3] == shown
        if is_all:
            assert "precision {}, recall {} and F1 {}.".format(*shown) in card
        else:
            assert f"| `{label}` | {true[label]['support']} | {100 * expected[1]:.1f} (" in card
