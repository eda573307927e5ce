import datetime
import json
import re
import shutil

import pytest
from runs import DEMO, SITES, private_plan, small_plan, write_conll
from scipy.stats import binomtest

from secfedner import Document, Entity, run
from secfedner._report.model_card import _rounded

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def top_of(card):
    return card.partition("## The model")[0]


@pytest.fixture
def notes(tmp_path):
    """Forty notes, of which four have a type that the model never saw."""
    rows = []
    for number, note in enumerate(DEMO.test[:40]):
        extra = "\nNo fever today." * (number < 4)
        entities = [{"start": e.start, "end": e.end, "label": e.label} for e in note.entities]
        end = len(note.text) + len(extra) - 7
        entities += [{"start": end - 5, "end": end, "label": "JOB|<i>"}] * bool(extra)
        rows.append({"text": note.text + extra, "entities": entities, "subject": f"s{number // 2}"})
    (tmp_path / "notes.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return tmp_path / "notes.jsonl"


def test_a_card_opens_with_the_types_that_are_missed_and_agrees_with_evaluate(
    command, model, notes, tmp_path
):
    stated = "--intended-use", "Study [7](x)\n# <script>", "--language", "English"
    _, out, _ = command("evaluate", model, notes, "--card=c.md", "--json", "--direct=PER", *stated)
    scores, card = json.loads(out), (tmp_path / "c.md").read_text()
    assert "`JOB|<i>`: recall 0.0%. The model found 0 of 4" in top_of(card)
    leaking = 1 - scores["redaction"]["documents_clean"]
    assert leaking >= 0.1 and f"**{100 * leaking:.1f}% of the documents still leak**" in top_of(
        card
    )
    table = re.findall(r"^\| `(.+)` \| (\d+) \| ([\d.]+) \(([\d.]+)–([\d.]+)\)", card, re.MULTILINE)
    assert table[0] == (r"JOB\|<i>", "4", "0.0", "0.0", "84.2") and len(table) == 5
    for label, count, recall, low, high in table[1:]:
        own = scores["by_type"][label]
        assert (int(count), recall) == (own["support"], _rounded(own["recall"])[:-1])
        exact = binomtest(round(own["recall"] * own["support"]), own["support"]).proportion_ci()
        assert float(low) <= 100 * exact.low + 0.1 and float(high) >= 100 * exact.high - 0.1
        assert (f"`{label}`: recall" in top_of(card)) == (own["recall"] < 0.8)
    for fact in (str(datetime.date.today()), "40 documents of 20 subjects", "at 4 sites"):
        assert fact in card
    assert "a direct identifier (`PER`)" in card and "Date and signature" in card
    command("evaluate", model, notes, "--card=c.html", *stated)
    page = (tmp_path / "c.html").read_text()
    assert "Study [7](x) # &lt;script&gt;" in page and "<td><code>JOB|&lt;i&gt;</code></td>" in page
    assert "<script" not in page and "<i>" not in page and "fever" not in page + card


def test_a_model_away_from_its_run_gets_a_card_from_its_lineage(command, model, notes, tmp_path):
    shutil.copytree(model / "model", tmp_path / "away")
    assert command("evaluate", "away", notes, "--card=c.md")[0] == 0
    card = (tmp_path / "c.md").read_text()
    assert "**Run 1**: trained at 4 sites, with no differential privacy." in card
    assert "has not checked that the model never saw" in top_of(card) and "Coordinator" not in card


def test_a_card_is_refused_on_training_notes_and_replaces_nothing(command, tmp_path):
    train = write_conll(tmp_path / "train.conll", SITES[0])
    run(small_plan(rounds=1), sites=[train], test=train, out=tmp_path / "run", workers=1)
    assert "trained on 9 of the held-out" in top_of(
        (tmp_path / "run/model/MODEL_CARD.md").read_text()
    )
    for flags, cause in [
        (["--card=c.md"], "would flatter"),
        (["--card=run/model/MODEL_CARD.md"], "exists"),
        (["--card=c.pdf"], ".html or .md"),
        (["--language=English"], "Add --card"),
    ]:
        status, _, error = command("evaluate", "run", train, *flags)
        assert status == 2 and cause in error, flags
    assert not (tmp_path / "c.md").exists()


def test_a_runs_own_card_says_what_its_unit_means_and_what_was_never_tested(tmp_path):
    note = "The patient Ada Norberg was seen in the clinic today, and she has no fever."
    test = [Document(text=note, entities=[Entity(12, 23, "PER", "Ada Norberg")]), SITES[0][0]]
    test[1] = Document(text=test[1].text, entities=[])
    plan = private_plan(rounds=1, epsilon=3.0, dp_unit="document")
    result = run(plan, sites=SITES, test=test, out=tmp_path, workers=1)
    card = (tmp_path / "model/MODEL_CARD.md").read_text()
    assert "**Never tested**, since the test set has none: `DATE`, `LOC`, `ORG`." in top_of(card)
    most = float(re.search(r"finds at most ([\d.]+) in 100", card)[1])
    assert 0 <= most - (2.718282 ** result.privacy["epsilon"] + 0.001) < 0.1
    assert "For someone in k documents" in card and "English (guessed" in card
    # That a held-out note is in the training data is a fact that ε does not cover.
    assert "trained on" not in top_of(card)
    assert "Never tested" in (tmp_path / "model/MODEL_CARD.html").read_text()


def test_a_share_is_never_rounded_to_none_or_all():
    assert list(map(_rounded, (0, 1e-5, 0.99999, 1))) == ["0.0%", "0.1%", "99.9%", "100.0%"]
