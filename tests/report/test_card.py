import datetime
import json
import re
import shutil

import pytest
from runs import DEMO, SITES, private_plan, small_plan, write_conll
from scipy.stats import binomtest

from secfedner import Document, Entity, Plan, run
from secfedner.report.model_card import _rounded

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def top_of(card):
    return card.partition("## The model")[0]


@pytest.fixture
def notes(tmp_path):
    """Forty notes, of which four have a type that the model never saw."""
    rows = []
    for number, note in enumerate(DEMO.test[:40]):
        extra = "\nNo fever today." if number < 4 else ""
        entities = [{"start": e.start, "end": e.end, "label": e.label} for e in note.entities]
        end = len(note.text) + len(extra) - 7
        if extra:
            entities.append({"start": end - 5, "end": end, "label": "JOB|<i>"})
        rows.append({"text": note.text + extra, "entities": entities, "subject": f"s{number // 2}"})
    (tmp_path / "notes.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return tmp_path / "notes.jsonl"


def test_a_card_opens_with_the_types_that_are_missed_and_agrees_with_evaluate(
    command, model, notes, tmp_path
):
    stated = "--intended-use", "Study [7](x)\n# <script>", "--language=English", "--unseen"
    _, out, _ = command("evaluate", model, notes, "--card=c.md", "--json", "--direct=PER", *stated)
    scores, card = json.loads(out), (tmp_path / "c.md").read_text()
    assert "`JOB|<i>`: recall 0.0%. The model found 0 of 4" in top_of(card)
    leaking = 1 - scores["redaction"]["documents_clean"]
    assert leaking >= 0.1 and f"identifier in {100 * leaking:.1f}% of the 40" in top_of(card)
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
    assert command("evaluate", "away", notes, "--card=c.md", "--unseen")[0] == 0
    card = (tmp_path / "c.md").read_text()
    assert "**Run 1**: trained at 4 sites, with no differential privacy." in card
    assert "Whoever made this card stated" in top_of(card) and "Coordinator" not in card


def test_a_card_is_refused_on_training_notes_and_replaces_nothing(command, tmp_path):
    train = write_conll(tmp_path / "train.conll", SITES[0])
    run(small_plan(rounds=1), sites=[train], test=train, out=tmp_path / "run", workers=1)
    assert "has no scores" in top_of((tmp_path / "run/model/MODEL_CARD.md").read_text())
    for flags, cause in [
        (["--card=c.md"], "would flatter"),
        (["--card=run/model/MODEL_CARD.md"], "exists"),
        (["--card=c.pdf"], ".html or .md"),
        (["--card=c.md", "--label-map=PER=O,LOC=O,ORG=O,DATE=O"], "no annotated entity"),
        (["--language=English"], "Add --card"),
    ]:
        status, _, error = command("evaluate", "run", train, *flags)
        assert status == 2 and cause in error, flags
    assert not (tmp_path / "c.md").exists()


def test_a_runs_own_card_says_what_was_never_tested(tmp_path):
    note = "The patient Ada Norberg was seen in the clinic today, and she has no fever."
    test = [Document(text=note, entities=[Entity(12, 23, "PER", "Ada Norberg")]), SITES[0][0]]
    test[1] = Document(text=test[1].text, entities=[])
    run(small_plan(rounds=1), sites=SITES, test=test, out=tmp_path, workers=1)
    card = (tmp_path / "model/MODEL_CARD.md").read_text()
    assert "**Never tested**, since the test set has none: `DATE`, `LOC`, `ORG`." in top_of(card)
    assert "**Language**: not stated." in card
    assert "Never tested" in (tmp_path / "model/MODEL_CARD.html").read_text()


def card_after(out, plan, **data):
    run(plan, out=out, workers=1, **data)
    return (out / "model/MODEL_CARD.md").read_text()


def test_a_private_models_own_card_has_no_score_and_a_measured_leak_limits_its_verdict(
    command, notes, tmp_path
):
    plan = private_plan(rounds=1, epsilon=3.0, dp_unit="subject")
    card = card_after(tmp_path / "run", plan, sites=SITES, test=DEMO.test[:7], dataset="carded")
    assert card.startswith("# Model card\n\n**Protected:") and "finds at most 21 in 100" in card
    assert not re.search(r"F1|[Rr]ecall|%|\d (entities|documents|subjects)", card)
    assert command("evaluate", "run", notes, "--card=c.md", "--unseen")[0] == 0
    verdict = (tmp_path / "c.md").read_text().splitlines()[2]
    assert verdict.startswith("**Limited:") and "left an identifier in" in verdict


def test_a_card_names_the_types_that_its_figures_leave_out(command, tmp_path):
    plan = small_plan(rounds=1, label_map={"PER": "O"}, sites={"site-2": {"unannotated": ["ORG"]}})
    top = top_of(card_after(tmp_path / "run", plan, sites=SITES, test=DEMO.test[:5]))
    assert "took `PER` out" in top and "did not annotate `ORG`" in top and "confirm" not in top
    test = write_conll(tmp_path / "test.conll", DEMO.test[:5])
    command("evaluate", "run", test, "--label-map=LOC=O", "--card=c.md", "--unseen")
    top = top_of((tmp_path / "c.md").read_text())
    assert "took `LOC` out" in top and "`PER`: recall 0.0%" in top and "annotate `ORG`" in top


def test_a_card_does_not_vouch_for_notes_that_it_could_not_compare(command, tmp_path):
    train, test = (write_conll(tmp_path / n, s) for n, s in zip("ab", SITES, strict=False))
    run(small_plan(rounds=1), sites=[train], out=tmp_path / "run", workers=1)
    (tmp_path / "unmarked").write_text("".join(test.read_text().split("-DOCSTART- O")[:4]))
    (tmp_path / "named").write_text(test.read_text().replace("START- O", "START- subject=7"))
    for name, is_checked in (("b", True), ("unmarked", False), ("named", False)):
        assert command("evaluate", "run", name, "--card=c.md")[0] == (0 if is_checked else 2)
        (tmp_path / "c.md").unlink(missing_ok=True)
        assert command("evaluate", "run", name, f"--card={name}.md", "--unseen")[0] == 0
        assert ("does not confirm" not in (tmp_path / f"{name}.md").read_text()) == is_checked


def test_a_card_says_when_the_starting_model_was_kept(model, tmp_path):
    plan = Plan(rounds=1, learning_rate=1e-9)
    card = card_after(tmp_path, plan, sites=SITES[:1], dev=SITES[1], initial_model=model)
    assert "those of the earlier model, unchanged" in card
    assert "does not confirm" in top_of(card) and "the run's dev set" in top_of(card)


def test_an_ancestors_epsilon_adds_up_only_for_the_same_unit(tmp_path):
    def plan(unit):
        return private_plan(rounds=1, dp_unit=unit, sample_rate=1.0)

    card_after(tmp_path / "a", plan("sentence"), sites=SITES)
    for unit, adds_up in (("sentence", True), ("document", False)):
        card = card_after(tmp_path / unit, plan(unit), sites=SITES, initial_model=tmp_path / "a")
        assert ("with the earlier models" in card) == adds_up
        assert ("what the initial model had learnt" in card) != adds_up
        assert ("ε does not cover the text that its ancestors" in top_of(card)) != adds_up


def test_a_share_is_never_rounded_to_none_or_all():
    assert list(map(_rounded, (0, 1e-5, 0.99999, 1))) == ["0.0%", "0.1%", "99.9%", "100.0%"]
