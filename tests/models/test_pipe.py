"""Documents that a program makes itself, `Tagger.pipe`, and arguments of the wrong type."""

import itertools
import json
from dataclasses import replace

import numpy as np
import pytest
from runs import DEMO, SITES, corpus_for, fixed_vocabulary_key, private_plan, small_plan

from secfedner import Document, Entity, InputError, Plan, Tagger, audit, read, run
from secfedner.train.sources import DataPaths

TEXTS = [note.text for note in DEMO.test[:30]] + ["", " \n", "Ada Norberg", "😀 in Kelbury."]


def own_copy(note):
    return Document(text=note.text, entities=list(note.entities), subject=note.subject)


@pytest.mark.parametrize("recall", [None, 0.99])
@pytest.mark.parametrize("chunk", [400_000, 5003])
def test_pipe_gives_each_text_what_tag_gives_it(model, monkeypatch, recall, chunk):
    monkeypatch.setattr("secfedner.models.tagging.CHUNK_CHARACTERS", chunk)
    tagger, texts = Tagger.load(model), [*TEXTS, "\n".join(TEXTS) * 2, *TEXTS]
    piped = list(tagger.pipe(texts, recall=recall))
    assert piped == [Document(text=t, entities=tagger.tag(t, recall=recall)) for t in texts]
    expected = [entity.confidence for t in texts for entity in tagger.tag(t, recall=recall)]
    found = [entity.confidence for document in piped for entity in document.entities]
    assert len(found) > 500 and found == pytest.approx(expected, abs=1e-4)


def test_pipe_takes_documents_and_an_endless_stream(model):
    given = Document(
        text="Please copy Ada Norberg.", entities=[Entity(0, 1, "X", "P")], subject="7"
    )
    tagged = next(Tagger.load(model).pipe(itertools.repeat(given)))
    assert tagged == replace(given, entities=[Entity(12, 23, "PER", "Ada Norberg")])
    assert next(Tagger.load(model).pipe(itertools.repeat(""))) == Document(text="")


def test_an_encoder_reads_no_context_from_a_neighbouring_text(encoder, tmp_path):
    run(small_plan(rounds=2), sites=SITES, encoder=encoder, out=tmp_path, workers=1)
    tagger = Tagger.load(tmp_path)
    alone = [entity.confidence for text in TEXTS for entity in tagger.tag(text, recall=0.99)]
    piped = [e.confidence for each in tagger.pipe(TEXTS, recall=0.99) for e in each.entities]
    assert alone and piped == pytest.approx(alone, rel=1e-4)


def test_own_documents_train_and_score_like_those_that_were_read(tmp_path):
    own = [[own_copy(note) for note in site] for site in SITES]
    assert own == SITES and len({*own[0], *SITES[0]}) == len(own[0])
    for number, site in enumerate(own):
        rows = [
            {"text": d.text, "label": [[e.start, e.end, e.label] for e in d.entities]}
            | {"subject": d.subject}
            for d in site
        ]
        (tmp_path / str(number)).write_text("\n".join(map(json.dumps, rows)))
    with fixed_vocabulary_key():
        first, second = (
            run(small_plan(), sites=sites, test=sites[0], out=tmp_path / name, workers=1)
            for name, sites in (
                ("own", own),
                ("read", [read(tmp_path / n, subject="subject") for n in "0123"]),
            )
        )
    assert first.model_digest == second.model_digest
    assert Tagger.load(first.folder).evaluate(own[0]).by_type == first.by_type


def test_one_person_is_one_subject_however_their_documents_were_made():
    mixed = [replace(SITES[0][0], subject=7), replace(own_copy(SITES[0][1]), subject=" 7")]
    plan = private_plan(clients=1, dp_unit="subject")
    assert corpus_for(plan, DataPaths(mixed)).facts.units == 1


def test_a_site_of_blank_documents_does_not_count_as_a_site(tmp_path):
    with pytest.raises(InputError, match="is blank"):
        run(small_plan(), sites=[*SITES[:2], [Document(text=" ")]], out=tmp_path)


def test_a_document_whose_entities_were_replaced_is_scored_on_the_new_ones(model):
    people = [replace(d, entities=[e for e in d.entities if e.label == "PER"]) for d in DEMO.test]
    by_type = Tagger.load(model).evaluate(people).by_type
    supports = {label: row.support for label, row in by_type.items() if row.support}
    assert supports == {"PER": sum(len(document.entities) for document in people)}


@pytest.mark.parametrize("edges", [(0, 7), (1, 6), (-6, 6), (0, 99), (np.int64(2), 1)])
def test_an_entity_that_does_not_fit_its_text_is_refused_without_quoting_it(model, edges):
    wrong = Document(text="Secret name", entities=[Entity(*edges, "PER", "Secret")])
    with pytest.raises(InputError, match=r"document 2 .* not text\[start:end\]") as refusal:
        Tagger.load(model).evaluate([Document(text="Fine."), wrong])
    assert "Secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: t.tag(["Secret"]), "`text` must be one string .`pipe` takes many"),
        (lambda t: t.redact(b"Secret"), "`text` must be one string .* not bytes"),
        (lambda t: t.tag(None), "not NoneType"),
        (lambda t: t.pipe("Secret"), "`texts` must be a list .* not str"),
        (lambda t: t.pipe({"id": "Secret"}), "not dict"),
        (lambda t: list(t.pipe(["Secret", float("nan")])), r"`texts\[1\]` must be .* not float"),
        (lambda t: t.evaluate(3), "a list of Document"),
        (lambda t: t.evaluate([Document(text="a", entities=[Entity("0", 1, "X", "a")])]), "whole"),
        (lambda t: t.evaluate([Document(text="a", entities=[Entity(0, 1, 5, "a")])]), "`label`"),
        (lambda t: Tagger.load(t), "`path` must be a path, not Tagger"),
        (lambda _: Document(text=b"Secret"), "`text` must be a string"),
        (lambda _: Document(text="Secret", entities=[(0, 1, "X")]), "an Entity"),
        (lambda _: Document(text="Secret", entities=None), "`entities` must be"),
        (lambda _: Document(text="Secret", subject=["x"]), "`subject` must be"),
        (lambda _: Plan.load(3), "`path` must be"),
        (lambda _: run({"rounds": 3}), "`plan` must be a Plan"),
        (lambda _: run(out=3), "`out` must be"),
        (lambda _: run(vectors=3), "`vectors` must be"),
        (lambda _: run(encoder=3), "`encoder` must be"),
        (lambda _: audit(3), "`target` must be"),
    ],
)
def test_a_wrong_type_is_named_and_its_value_is_not(model, call, message):
    with pytest.raises(InputError, match=message) as refusal:
        call(Tagger.load(model))
    assert isinstance(refusal.value, TypeError) and "Secret" not in str(refusal.value)
