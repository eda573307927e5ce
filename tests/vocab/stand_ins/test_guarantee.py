"""The guarantee: nothing that leaves a site depends on how an annotated identifier is spelt."""

import re
import string
from random import Random
from unittest import mock

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from runs import SMALL, corpus_for, fixed_vocabulary_key, write_vectors

from secfedner import Document, Entity, Plan, run, secagg
from secfedner.privacy.noise import SecretRandom
from secfedner.train.sources import DataPaths

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# A word is its form and a number, and a note spells it the same wherever it stands.
# In brackets it is annotated. Outside them it is a repeat that the annotator missed.
LINES = [
    "Patient: [PER Xx1 Xx2]",
    "[PER XX2] was admitted on [DATE 001/002/00003] with fever.",
    "Seen today by Dr. [PER X4. Xx5].",
    "Later Xx2 went home to [LOC Xx6], and felt better.",
    "Lives at [STREET 0007 Xx8 Road], [ZIP XX9 00010].",
    "Record [MRN 000000011], also written as 000000011.",
    "Transferred to [ORG St Xx12 Hospital] on [DATE 0013 Xx14 000015].",
    "Write to [EMAIL xx1.xx2@xx16.org], or ring [PHONE 00017 000018].",
    "[PER Xx5]",
    "Thanks are due to [PER Xx5].",
    "She works as a [BADGE xx19] in [LOC Germany], and takes [DRUG Aspirin].",
    "signed [PER xx5]",
]
_WORD = re.compile(r"\b(Xx|XX|xx|X)(\d+)|\b(0+)([1-9]\d*)")
_SPAN = re.compile(r"\[(\w+) ([^]]+)\]")


def spelt(line, spelling):
    def word(match):
        random = Random(f"{spelling} {match[2] or match[4]}")
        if match[3]:
            return "".join(random.choices(string.digits, k=len(match[3])))
        # No public list has a word with two of these letters.
        letters = random.choices("qxzjñø", k=2) + random.choices(
            "aeioulnrst", k=random.randint(2, 11)
        )
        random.shuffle(letters)
        name = "".join(letters)
        return {"Xx": name.title(), "XX": name.upper(), "xx": name, "X": name[0].upper()}[match[1]]

    return _WORD.sub(word, line)


def note(lines, spelling, subject):
    text, entities = "", []
    for piece in re.split(r"(\[[^]]+\])", spelt("\n".join(lines), f"{spelling} {subject}")):
        span = _SPAN.fullmatch(piece)
        if span:
            entities.append(Entity(len(text), len(text) + len(span[2]), span[1], span[2]))
        text += span[2] if span else piece
    return Document(text=text, entities=entities, subject=subject)


def notes(layout, spelling, repeats=True):
    """Every note is new, has every label, and annotates each name that it repeats."""
    random, made = Random(layout), []
    usable = [line for line in LINES if repeats or not line.startswith(("Later", "Record"))]
    for number in range(24):
        lines = [*usable, *random.choices(usable, k=3), f"The dose is {number + 1} mg."]
        made.append(note(random.sample(lines, len(lines)), spelling, f"p{number // 2}"))
    return made


def what_leaves(plan, folder, **inputs):
    """Every vector that a site hands to the masking, and the model. Noise is left out."""
    vectors, begin = [], secagg.Site.begin

    def recording(site, round, vector, *rest):
        vectors.append(np.array(vector).tobytes())
        return begin(site, round, vector, *rest)

    with (
        mock.patch.object(secagg.Site, "begin", recording),
        mock.patch.object(SecretRandom, "discrete_gaussian", lambda _, sigma, count: 0),
        fixed_vocabulary_key(),
    ):
        result = run(plan, out=folder, workers=1, **inputs)
    assert len(vectors) >= plan.clients * plan.rounds
    return vectors, result.model_digest


BILSTM = SMALL | {"local_epochs": 0.5}
LINEAR = {"model": "linear", "table_rows": 512, "locale": "en_US", "warm_start": 0}
PRIVATE = {"epsilon": 4.0, "sample_rate": 1.0}
PLANS = {
    "hashed": BILSTM,
    "word classes": BILSTM | {"words": 200_000},
    "public": BILSTM | {"vocab": "public"},
    "hybrid": BILSTM | {"vocab": "hybrid"},
    "census": BILSTM | {"vocab": "census", "census_max_words": 3000},
    "encoder": BILSTM | {"vocab": "encoder"},
    "linear": LINEAR,
    "linear with a warm start": LINEAR | {"warm_start": 5},
    "linear with vectors": LINEAR | {"vocab": "hybrid"},
    "combined": BILSTM | {"model": "combined"},
    "private linear": LINEAR | PRIVATE,
    "private documents": LINEAR | PRIVATE | {"dp_unit": "document"},
    "private sentences": SMALL | PRIVATE | {"model": "bilstm", "dp_unit": "sentence"},
    "private sites": SMALL | {"epsilon": 4.0, "dp_unit": "site"},
}


@pytest.mark.parametrize("name", PLANS)
@settings(max_examples=1, phases=[Phase.generate])
@given(layout=st.integers(), spellings=st.lists(st.integers(), min_size=2, max_size=2, unique=True))
def test_renaming_changes_no_upload_and_no_weight(
    name, encoder, tmp_path_factory, layout, spellings
):
    folder = tmp_path_factory.mktemp("renamed")
    plan, assets = Plan(**PLANS[name], clients=3, rounds=2), {}
    if plan.uses_vectors:
        assets["vectors"] = write_vectors(folder / "vectors.txt")
    if plan.vocab == "encoder":
        assets["encoder"] = encoder

    def both(stand_ins):
        return [
            what_leaves(
                plan.replace(stand_ins=stand_ins),
                folder / f"{stand_ins}-{number}",
                # A sentence that is a unit is not searched for other sentences' names.
                train=notes(layout, spelling, repeats=plan.dp_unit != "sentence"),
                **assets,
            )
            for number, spelling in enumerate(spellings)
        ]

    first, second = both("on")
    assert first == second
    first, second = both("off")
    assert first[0] != second[0] and first[1] != second[1]


@pytest.mark.parametrize("tokeniser", ["fine", "conll"])
@pytest.mark.parametrize("is_raw", [True, False])
@settings(max_examples=10, phases=[Phase.generate])
@given(layout=st.integers(), spellings=st.lists(st.integers(), min_size=2, max_size=2, unique=True))
def test_renaming_changes_nothing_that_a_site_holds(
    tokeniser, is_raw, tmp_path_factory, layout, spellings
):
    """This is what the uploads follow from, and it is cheap enough to try on many corpora."""
    folder, held = tmp_path_factory.mktemp("held"), []
    for number, spelling in enumerate(spellings):
        data = notes(layout, spelling)
        if not is_raw:
            data = by_spaces(data, folder / f"{number}.conll")
        sites = corpus_for(Plan(clients=3, tokeniser=tokeniser), DataPaths(data)).sites
        held.append([[(sentence, sentence.owner) for sentence in site] for site in sites])
    assert held[0] == held[1]


def by_spaces(documents, path):
    """The same notes as a file that gives the words, with a sentence for each line."""
    rows = []
    for document in documents:
        rows.append(f"-DOCSTART- subject={document.subject}\n")
        for word in re.finditer(r"[^\s,]*[^\s,.]|[,.\n]", document.text):
            inside = [e for e in document.entities if e.start <= word.start() < e.end]
            prefix = "B" if inside and inside[0].start == word.start() else "I"
            tag = f"{prefix}-{inside[0].label}" if inside else "O"
            rows.append("" if word[0] == "\n" else f"{word[0]} {tag}")
        rows.append("")
    path.write_text("\n".join(rows), "utf-8")
    return path


def test_a_run_from_a_model_and_a_student_are_covered_too(tmp_path):
    plan = Plan(**BILSTM, clients=3, rounds=2)
    start = run(plan, train=notes(0, "earlier"), out=tmp_path / "start", workers=1).folder

    def tuned(spelling):
        inputs = {"train": notes(1, spelling), "initial_model": start}
        return what_leaves(
            Plan(clients=1, rounds=2, locale="en_US"), tmp_path / f"tuned-{spelling}", **inputs
        )

    def student(spelling):
        marked = {note.text: note for note in notes(1, spelling)}
        unlabelled = [Document(text=note.text, subject=note.subject) for note in marked.values()]
        # A teacher's spans may depend on the spelling. This one finds the same in both corpora.
        found = lambda _, documents, recall: [marked[each.text] for each in documents]  # noqa: E731
        with mock.patch("secfedner.models.tagging.Pipeline.pipe", found):
            inputs = {"teacher": start, "unlabelled": unlabelled}
            return what_leaves(plan, tmp_path / f"student-{spelling}", **inputs)

    assert tuned("one") == tuned("other")
    assert student("one") == student("other")
