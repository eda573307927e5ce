"""The default recipe on real text. The generated corpus is too easy to show a fall in accuracy."""

from runs import fixed_vocabulary_key

from secfedner import Plan, read, run


def test_a_short_run_on_conll_reaches_its_floor(corpora, tmp_path):
    train, dev = (read(corpora / "conll2003" / name) for name in ("eng.train", "eng.testa"))
    plan = Plan(clients=4, rounds=40, local_epochs=0.25)
    with fixed_vocabulary_key():
        result = run(plan, train=train[:300], test=dev, out=tmp_path, workers=1)
    # It reaches 0.78. Machines round differently, which moves that by about 0.01.
    assert result.f1 > 0.75
