"""`data check` and `data convert`."""

import json
from pathlib import Path

import pandas as pd
import pytest
from annotated import found, jsonl

from secfedner import InputError, read
from secfedner.data.document import sentences_of
from secfedner.datasets import check_data, convert_data

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NOTE = {"text": "Secret Byron was seen in the clinic on a rainy Tuesday.", "label": [[0, 13, "P"]]}
# A path, the unit that its publishers count, and their counts of that unit and of entities.
REAL = [
    ("conll2003/eng.train", "sentences", 14_041, 23_499),
    ("conll2003/eng.testa", "sentences", 3_250, 5_942),
    ("conll2003/eng.testb", "sentences", 3_453, 5_648),
    ("meddocan/train", "documents", 500, 11_333),
    ("meddocan/dev", "documents", 250, 5_801),
    ("meddocan/test", "documents", 250, 5_661),
    ("wnut17/wnut17train.conll", "sentences", 3_394, 1_975),
    ("wnut17/emerging.dev.conll", "sentences", 1_009, 836),
    ("wnut17/emerging.test.annotated", "sentences", 1_287, 1_079),
    ("btc/a.conll", "sentences", 1_000, 521),
    ("btc/b.conll", "sentences", 2_000, 1_610),
    ("btc/e.conll", "sentences", 200, 325),
    ("btc/f.conll", "sentences", 2_001, 4_376),
    ("btc/g.conll", "sentences", 2_138, 4_685),
    ("btc/h.conll", "sentences", 2_001, 3_368),
    ("ncbi-disease/train.tsv", "sentences", 5_424, 5_134),
    ("ncbi-disease/devel.tsv", "sentences", 923, 787),
    ("ncbi-disease/test.tsv", "sentences", 940, 960),
    ("ncbi-disease/test.iobes.tsv", "sentences", 940, 960),
    ("uner-ewt/en_ewt-ud-dev.iob2", "sentences", 2_001, 966),
    # Its 454 rows hold 435 different texts.
    ("exports/doccano.jsonl", "documents", 435, 439),
    ("exports/doccano-legacy.jsonl", "documents", 2, 11),
    ("exports/doccano-relations.jsonl", "documents", 1, 4),
    ("exports/prodigy.jsonl", "documents", 200, 416),
    ("formats/bioc.xml", "documents", 2, 4),
    ("formats/grascco-cas.json", "documents", 1, 40),
    ("formats/grascco.xmi", "documents", 1, 40),
    ("formats/meddocan.xml", "documents", 1, 21),
]


def assert_survives_both_round_trips(documents):
    for to in ("jsonl", "conll"):
        convert_data(documents, to=to, out=to)
    assert read("jsonl") == documents
    before, after = (
        [(s.words, s.spans) for s in sentences_of(d)] for d in (documents, read("conll"))
    )
    assert after == before


@pytest.mark.parametrize(("name", "unit", "count", "entities"), REAL)
def test_a_real_corpus_has_its_published_counts_and_survives_conversion(
    command, corpora, name, unit, count, entities
):
    documents = read(corpora / name)
    counts = check_data(documents).totals
    assert (counts[unit], counts["entities"]) == (count, entities)
    assert_survives_both_round_trips(documents[:: len(documents) // 100 + 1])


def test_crossner_has_39_types_of_which_five_are_common(command, corpora):
    domains = [path for path in (corpora / "crossner").iterdir() if path.is_dir()]
    sites = list(map(read, domains))
    counts = check_data(sites).as_json()
    common = set.intersection(*(set(source["labels"]) for source in counts["sources"]))
    assert (len(counts["labels"]), len(common)) == (39, 5)
    assert_survives_both_round_trips([min(site, key=lambda d: len(d.text)) for site in sites])


def test_two_schemes_of_one_corpus_read_the_same(corpora):
    assert read(corpora / "ncbi-disease/test.tsv") == read(corpora / "ncbi-disease/test.iobes.tsv")


def test_check_counts_and_finds_repeats_across_formats_without_quoting(command):
    Path("train").write_text(jsonl(NOTE, {"text": "Other", "label": [[0, 5, "[b]Q"]]}))
    Path("test").write_text("".join(f"{word} O\n" for word in NOTE["text"].split()))
    status, out, _ = command(
        "data", "check", "train", "--test", "test", "--label-map", "P=PER", "--json"
    )
    counts = json.loads(out)
    assert [counts[name] for name in ("documents", "sentences", "tokens", "entities")] == [
        2,
        2,
        13,
        2,
    ]
    assert status == 0 and counts["labels"] == {"PER": 1, "[b]Q": 1}
    assert counts["sources"][1]["repeated_documents"] == 1 and len(counts["warnings"]) == 4
    table = command("data", "check", "train", "test")[1]
    assert "[b]Q" in table and "repeated from an earlier path: 1" in table
    assert "Secret" not in out + table


def test_labels_that_differ_only_in_spelling_are_named(command):
    Path("a").write_text("a B-PER\nb B-per.\nc B-LOC\n")
    assert "The labels PER and per. are different" in command("data", "check", "a")[1]


def test_a_json_file_that_does_not_begin_as_json_gets_the_json_error(command):
    Path("a.jsonl").write_text("// export\n" + jsonl(NOTE))
    assert "line 1: this is not whole JSON" in command("data", "check", "a.jsonl")[2]


def test_odd_words_subjects_and_unmarked_documents_survive_conversion(command):
    Path("a").write_text("-DOCSTART- subject=p/1\n#\tB-X\n\tI-X\nNew York\tB-Y\n\n{\tO\n")
    assert_survives_both_round_trips(read("a"))
    assert [document.subject for document in read("conll")] == ["p/1"]
    Path("rows").write_text(jsonl(*[{"tokens": ["Ada"], "ner_tags": ["B-P"]}] * 2))
    for to in ("jsonl", "conll"):
        Path("again").write_text(command("data", "convert", "rows", "--to", to)[1])
        assert found(read("again")) == [("Ada", "P")] * 2
        assert not any(document.is_delimited for document in read("again"))


def test_convert_replaces_nothing_and_writes_nothing_that_would_not_read_back(command):
    Path("a").write_text(content := jsonl({"tokens": ["a\tb"], "ner_tags": ["O"]}))
    status, _, err = command("data", "convert", "a", "--to", "jsonl", "--out", "a")
    assert status == 2 and "never replaced" in err and Path("a").read_text() == content
    status, out, err = command("data", "convert", "a", "--to", "conll", "--out", "b")
    assert (status, out) == (2, "") and "--to jsonl" in err and not Path("b").exists()


def test_rows_with_subjects_do_not_become_marked_documents(command):
    Path("a").write_text(jsonl({"tokens": ["a"], "ner_tags": ["O"], "p": 1}))
    status, _, err = command("data", "convert", "a", "--to", "conll", "--subject", "p")
    assert status == 2 and "not known to be a whole document" in err


def test_a_sites_own_settings_can_be_checked(command):
    Path("a").write_text("a B-NAME\nb B-TOWN\n")
    Path("plan").write_text('label_map = {TOWN = "LOC"}\n[sites.site-2.label_map]\nNAME = "PER"')
    flags = "data", "check", "a", "--plan", "plan", "--json", "--as-site"
    assert json.loads(command(*flags, "site-2")[1])["labels"] == {"LOC": 1, "PER": 1}
    assert command(*flags, "site-3")[0] == 2


@pytest.mark.usefixtures("flags_in_messages")
def test_python_checks_and_converts_as_the_commands_do_and_prints_nothing(command, capsys):
    rows = [NOTE | {"id": n, "mrn": 7} for n in (1, 2)]
    Path("a").write_text(jsonl(*rows))
    status, out, _ = command("data", "check", "a", "--subject", "id", "--json")
    assert status == 2 and check_data("a", subject="id").as_json() == json.loads(out)
    frame = pd.DataFrame(rows)
    assert "under another subject" in check_data(frame, subject="id").refusals[0]
    checked = check_data([frame, "a"], test=frame, subject="mrn")
    assert [source["path"] for source in checked.sources] == ["site-1", "a", "test-1"]
    assert (checked.refusals, checked.totals["subjects"]) == ([], 1)
    converted = convert_data(frame, to="jsonl", out="b", subject="mrn")
    assert capsys.readouterr() == ("", "") and "Secret" not in repr(converted) + repr(checked)
    _, out, err = command("data", "convert", "a", "--to", "jsonl", "--subject", "mrn")
    assert converted.content == out == Path("b").read_text()
    assert "Copies of a text" in converted.warnings[1] and "Copies of a text" in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"to": "xml"}, "must be jsonl or conll"),
        ({"subjects": "mrn"}, "`subjects` is no argument"),
        ({"out": 3}, "`out` must be a path"),
        ({"tag_column": 0.5}, "tag_column"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        convert_data(Path("a"), **{"to": "jsonl"} | arguments)
