"""The default recipe on real text. The generated corpus is too easy to show a fall in accuracy."""

from dataclasses import replace

from runs import fixed_vocabulary_key

from secfedner import Document, Plan, Tagger, read, run


def in_lower_case(document):
    entities = [replace(entity, text=entity.text.lower()) for entity in document.entities]
    return Document(text=document.text.lower(), entities=entities)


def test_a_short_run_on_conll_reaches_its_floor_and_variation_holds_up_lower_case(
    corpora, tmp_path
):
    train, dev = (read(corpora / "conll2003" / name) for name in ("eng.train", "eng.testa"))

    def scores(name, **settings):
        plan = Plan(model="bilstm", clients=4, rounds=40, local_epochs=0.25, **settings)
        with fixed_vocabulary_key():
            result = run(plan, train=train[:300], out=tmp_path / name, workers=1)
        tagger = Tagger.load(result.folder)
        return tagger.evaluate(dev).f1, tagger.evaluate(list(map(in_lower_case, dev))).f1

    (plain, plain_lower), (varied, varied_lower) = scores("a", variation=0.0), scores("b")
    # They reach 0.78 and 0.74: a run this short pays for the variation, and a whole one does not.
    # Machines round differently, which moves them by about 0.01.
    assert plain > 0.75 and varied > 0.71
    assert varied_lower > plain_lower + 0.15
