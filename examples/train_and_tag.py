"""Train on the synthetic demo corpus with one site allowed to drop out, and tag a sentence."""

import tempfile

from secfedner import Plan, Tagger, run

plan = Plan(clients=5, rounds=40, max_dropouts=1, simulate_dropout=0.05)
with tempfile.TemporaryDirectory() as folder:
    # For your own data, add: sites=["a.conll", "b.conll", ...], test="test.conll"
    result = run(plan, out=folder, progress=True)
    tagger = Tagger.load(folder)

print(f"F1 on synthetic notes: {result.f1:.1%}, with {result.skipped_rounds} rounds skipped")
for entity in tagger.tag("Nurse Ines Calverson phoned from Port Elhaven on 2 March 2024."):
    print(entity.label, entity.text)
