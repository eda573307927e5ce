"""Sites with their own formats, label names, missing types and subjects."""

from dataclasses import replace

import pytest
from annotated import jsonl, with_warnings
from runs import (
    DEMO,
    SITES,
    corpus_for,
    fixed_vocabulary_key,
    private_plan,
    small_plan,
    write_conll,
)

from secfedner import InputError, Plan, Tagger, run
from secfedner.train.sources import DataPaths

LEARNS = {"rounds": 40, "local_epochs": 1, "global_learning_rate": 0.04, "dropout": 0.1}


def export(path, documents, **renamed):
    rows = [
        {
            "text": document.text,
            "label": [[e.start, e.end, renamed.get(e.label, e.label)] for e in document.entities],
            "meta": {"patient": number % 7},
        }
        for number, document in enumerate(documents)
    ]
    path.write_text(jsonl(*rows))
    return path


@pytest.mark.filterwarnings("ignore:Entities")
def test_sites_with_other_tools_and_names_train_one_tagger_that_scores_as_it_tags(tmp_path):
    sites = [
        write_conll(tmp_path / "a", SITES[0]),
        export(tmp_path / "b", SITES[1], PER="PATIENT"),
        export(tmp_path / "c", SITES[2], PER="NAME", LOC="PATIENT"),
    ]
    own = {"site-3": {"label_map": {"NAME": "PER", "PATIENT": "LOC"}, "format": "doccano"}}
    plan = small_plan(**LEARNS, label_map={"PATIENT": "PER"}, sites=own, subject="none")
    test = export(tmp_path / "test", DEMO.test[:20])
    with fixed_vocabulary_key():
        result = run(plan, sites=sites, test=test, out=tmp_path / "run", workers=1)
    tagger, stored = Tagger.load(result.folder), Plan.load(result.folder / "plan.toml")
    assert tagger.labels == ("DATE", "LOC", "ORG", "PER") and stored.tokeniser == "fine"
    assert stored.sites == plan.sites
    pairs = [(set(tagger.tag(d.text)), set(d.entities)) for d in DEMO.test[:20]]
    f1 = 2 * sum(len(a & b) for a, b in pairs) / sum(len(a) + len(b) for a, b in pairs)
    assert result.f1 == tagger.evaluate(test).f1 == pytest.approx(f1) and f1 > 0.6
    assert run(out=result.folder, resume=True).f1 == result.f1


@pytest.mark.filterwarnings("ignore:Entities")
def test_a_type_that_most_sites_never_annotated_is_learnt_only_if_they_say_so(tmp_path):
    def dates_found(**declared):
        own = {f"site-{n}": {"label_map": {"DATE": "O"}, **declared} for n in (1, 3, 4)}
        options = {"sites": SITES, "test": DEMO.test[:20], "out": tmp_path / str(len(declared))}
        # One small site marks dates, and hardly any of them twice.
        plan = small_plan(**LEARNS, sites=own, min_documents=1, variation=0.0)
        with fixed_vocabulary_key():
            result, said = with_warnings(run, plan, **options, workers=1)
        return result.by_type["DATE"].recall, "site-4 has no DATE" in said

    (silent, was_warned), (declared, is_warned) = dates_found(), dates_found(unannotated=["DATE"])
    assert silent < 0.3 and declared > 0.7 and was_warned and not is_warned


@pytest.mark.parametrize(
    "plan",
    [
        small_plan(),
        private_plan(),
        private_plan(dp_unit="document"),
        private_plan(dp_unit="subject"),
    ],
)
def test_a_split_keeps_each_named_subject_at_one_site(plan):
    plan = plan.replace(clients=3, subject="patient", variation=0.0)
    documents = [replace(d, subject=str(n % 9)) for n, d in enumerate(DEMO.sites[0][:45])]
    sites = corpus_for(plan, DataPaths(documents)).sites
    assert sum(len({sentence.owner for sentence in site}) for site in sites) == 9
    assert sum(map(len, sites)) == sum(len(document.sentences) for document in documents)
    with pytest.raises(InputError, match="1 of 46 have none"):
        corpus_for(plan, DataPaths([*documents, replace(documents[0], subject=None)]))


def test_a_named_field_gives_the_units_of_privacy(tmp_path):
    plan = private_plan(clients=1, dp_unit="subject", subject="meta.patient")
    corpus = corpus_for(plan, DataPaths(export(tmp_path / "a", SITES[3])))
    assert len(corpus.unit_sizes[0]) == 7


def test_rows_that_may_be_mere_sentences_are_no_documents_for_privacy(tmp_path):
    (tmp_path / "a").write_text(jsonl({"tokens": ["Ada"], "ner_tags": ["B-PER"]}))
    with pytest.raises(InputError, match="needs document boundaries"):
        corpus_for(private_plan(clients=1, dp_unit="document"), DataPaths(tmp_path / "a"))


@pytest.mark.parametrize(
    ("sites", "sources", "message"),
    [
        ({"ward": {}}, DataPaths(sites=SITES), "are site-1 to site-4"),
        ({"site-1": {}}, DataPaths(SITES[0]), "given with `sites`"),
        ({"site-1": {"unannotated": ["NAME"]}}, DataPaths(sites=SITES), "not among the labels"),
        ({"site-1": {"unanotated": []}}, DataPaths(), "'sites.site-1.unanotated' is not a setting"),
        ({"site-1": {"format": "xml"}}, DataPaths(), "sites.site-1.format is wrong"),
    ],
)
def test_wrong_settings_for_a_site_are_refused(sites, sources, message, toy_demo):
    with pytest.raises(InputError, match=message):
        corpus_for(Plan(sites=sites), sources)


def test_held_out_labels_that_nobody_trains_on_are_named(tmp_path):
    test = export(tmp_path / "test", DEMO.test[:3], PER="NAME")
    corpus = corpus_for(Plan(subject="none"), DataPaths(sites=SITES, test=test))
    assert "no site trains on: NAME." in corpus.warnings[-1]
