"""The formats of clinical and legal tools, and the choice of a layer or an annotator."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from annotated import found, read_content, with_warnings
from samples import (
    ENTITIES,
    NER,
    REGIONS,
    SAMPLES,
    SPANS,
    TAGS,
    TEXT,
    WORDS,
    bioc_json,
    tab,
    table,
    xmi,
)

from secfedner import InputError, read

pytestmark = [
    pytest.mark.filterwarnings("ignore::UserWarning"),
    pytest.mark.usefixtures("flags_in_messages"),
]
SAVINGS = {
    "plain": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old-mac": lambda text: text.replace("\n", "\r"),
    "utf-16": lambda text: text.replace("UTF-8", "UTF-16").encode("utf-16"),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("name", SAMPLES)
def test_each_format_is_detected_and_can_be_named(tmp_path, name, saving):
    format, content = SAMPLES[name]
    for file, options in ((name, {}), ("export", {}), ("export", {"format": format})):
        documents = read_content(tmp_path, SAVINGS[saving](content), file, **options)
        assert found(documents) == ENTITIES


@pytest.mark.parametrize("name", [n for n in SAMPLES if n.endswith((".csv", ".tsv", ".txt"))])
def test_a_title_above_a_table_is_passed_over(tmp_path, name):
    content = "Ward notes\nExported in May\n\n" + SAMPLES[name][1]
    assert found(read_content(tmp_path, content, name)) == ENTITIES


@pytest.mark.parametrize("headings", ["word\ttag\n", "\n", ""])
def test_a_title_above_a_tsv_of_words_is_passed_over(tmp_path, headings):
    rows = "".join(f"{word}\t{tag}\n" for word, tag in zip(WORDS, TAGS, strict=True))
    assert found(read_content(tmp_path, f"Ward notes, May\n{headings}{rows}", "a.tsv")) == ENTITIES


def test_parquet_has_spans_tags_or_a_word_on_each_row(tmp_path):
    names = ["O", "B-PER", "I-PER", "B-LOC"]
    features = {"info": {"features": {"ner_tags": {"feature": {"names": names}}}}}
    spans = [{"start": a, "end": b, "label": c} for a, b, c in SPANS]
    numbered = {"tokens": [WORDS], "ner_tags": [list(map(names.index, TAGS))]}
    for content in (
        pa.table({"text": [TEXT], "entities": [spans]}),
        pa.table(numbered, metadata={"huggingface": json.dumps(features)}),
        pa.table({"sentence": [1] * 5, "word": WORDS, "tag": TAGS}),
    ):
        pq.write_table(content, tmp_path / "export")
        assert found(read(tmp_path / "export")) == ENTITIES


def test_a_docbin_leaves_out_what_nobody_judged_and_offers_its_span_groups(tmp_path):
    from spacy.tokens import Doc, DocBin
    from spacy.vocab import Vocab

    judged, unseen = Doc(Vocab(), WORDS, ents=TAGS), Doc(Vocab(), ["Ada", "left"])
    DocBin(docs=[judged, unseen]).to_disk(path := tmp_path / "a.spacy")
    documents, said = with_warnings(read, path)
    assert found(documents) == ENTITIES and "not wholly annotated: 1" in said
    judged.spans["sc"] = [judged.char_span(13, 17, "VERB")]
    DocBin(docs=[judged]).to_disk(path)
    with pytest.raises(InputError, match="layers are: sc, ents"):
        read(path)
    assert found(read(path, layer="sc")) == [("left", "VERB")]


def test_the_error_lists_the_layers_and_each_can_be_chosen(tmp_path):
    content = xmi('<c:Event xmi:id="7" sofa="1" begin="14" end="18" label="MOVE"/>')
    with pytest.raises(InputError, match=r"layers are: Phi\.kind, Event\.label") as refusal:
        read_content(tmp_path, content)
    hinted = re.search(r"--layer (\S+)\.", str(refusal.value))[1]
    assert found(read_content(tmp_path, content, layer=hinted)) == ENTITIES
    assert found(read_content(tmp_path, content, layer="event")) == [("left", "MOVE")]
    assert len(found(read_content(tmp_path, content, layer="Phi,Event"))) == 3
    with pytest.raises(InputError, match="nothing is annotated under --layer phy"):
        read_content(tmp_path, content, layer="Phy")


def test_the_error_lists_the_annotators_and_each_can_be_chosen(tmp_path):
    content = tab(first=SPANS[:1], second=SPANS[1:])
    with pytest.raises(InputError, match=r"annotators are: first, second.*--annotator all"):
        read_content(tmp_path, content)
    assert found(read_content(tmp_path, content, annotator="second")) == ENTITIES[1:]
    assert found(read_content(tmp_path, content, annotator="all")) == ENTITIES
    assert found(read_content(tmp_path, content, annotator="all", layer="masked")) == ENTITIES[:1]
    with pytest.raises(InputError, match="nothing is annotated under --annotator third"):
        read_content(tmp_path, content, annotator="third")


def test_a_cas_whose_text_has_changed_is_refused(tmp_path):
    content = xmi().replace("Zoë", "Zoe\u0308")
    with pytest.raises(InputError, match=r"offsets look wrong.*text that was changed"):
        read_content(tmp_path, content)
    assert len(found(read_content(tmp_path, content, offsets="code-points"))) == 2


def test_webanno_has_stacked_spans_parts_of_tokens_and_escapes(tmp_path):
    rows = [
        "1-1\t0-7\tHarwick\tORG[1]|LOC[2]",
        "1-2\t8-14\tClinic\tORG[1]",
        "1-3\t15-16\t\\_\t_",
        "1-4\t17-22\tDrAda\tPER",
        "1-4.1\t19-22\tAda\tPER",
    ]
    top = f"#FORMAT=WebAnno TSV 3.3\n#T_SP={NER}|value\n\n#Text=Harwick Clinic _ DrAda\n"
    documents, said = with_warnings(read_content, tmp_path, top + "\n".join(rows))
    assert found(documents) == [("Harwick Clinic", "ORG"), ("Ada", "PER")] and "overlap" in said


def test_a_row_with_no_tags_is_left_out_and_counted(tmp_path):
    content = table(["text", "entities"], [TEXT, SPANS], ["Ada left", ""], ["All well", "[]"])
    documents, said = with_warnings(read_content, tmp_path, content, "a.csv")
    assert [d.text for d in documents] == [TEXT, "All well"] and "not annotated: 1" in said


def test_xml_resolves_no_entity_and_fetches_nothing(tmp_path):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    asked, body = [], "<deIdi2b2><TEXT>Ada {}</TEXT><TAGS/></deIdi2b2>"
    (secret := tmp_path / "secret").write_text("Secret")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/a"
        for own in (f'SYSTEM "{secret.as_uri()}"', f'SYSTEM "{url}"', '"Secret"'):
            with pytest.raises(InputError, match="never resolved"):
                read_content(tmp_path, f"<!DOCTYPE d [<!ENTITY e {own}>]>" + body.format("&e;"))
        external = f'<!DOCTYPE d SYSTEM "{url}">'
        assert read_content(tmp_path, external + body.format("&amp;"))[0].text == "Ada &"
        with pytest.raises(InputError, match="never resolved"):
            read_content(tmp_path, external + body.format("&e;"))
        server.shutdown()
    assert asked == []


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xlsx", b"PK\x03\x04", "a spreadsheet"),
        ("a", b"%PDF-1.7", "a document"),
        ("a", b"PK\x03\x04", "an archive"),
        ("a.pkl", b"\x80\x04", "a pickle"),
        ("a.xml", "<?xml version='1.0'?><GateDocument/>", "GATE's XML"),
        ("a.xml", "<annotations><a/></annotations>", "Knowtator"),
        ("a.json", '[{"id": 0, "paragraphs": []}]', "spaCy 2"),
        ("a.con", 'c="fever" 1:0 1:0||t="problem"\n', "concept format"),
    ],
)
def test_a_format_that_is_not_read_is_named(tmp_path, name, content, message):
    with pytest.raises(InputError, match=f"{message}.*not read"):
        read_content(tmp_path, content, name)


def test_meddocans_xml_has_the_entities_of_its_brat_twin(corpora):
    (document,) = read(corpora / "formats/meddocan.xml")
    twins = [d for d in read(corpora / "meddocan") if found([d]) == found([document])]
    assert len(twins) == 1 and len(document.entities) == 21


def test_a_real_cas_is_the_same_in_xmi_and_json(corpora):
    assert read(corpora / "formats/grascco.xmi") == read(corpora / "formats/grascco-cas.json")


@pytest.mark.parametrize("name", ["cas.xmi", "webanno.tsv"])
def test_a_comment_does_not_become_a_label(tmp_path, name):
    content = SAMPLES[name][1].replace("kind=", "comment=").replace("|value", "|comment")
    with pytest.raises(InputError, match="unclear whether a feature holds the label") as refusal:
        read_content(tmp_path, content)
    layer = re.search(r"--layer (\w+)\.", str(refusal.value))[1]
    assert found(read_content(tmp_path, content, layer=layer)) == [(t, layer) for t, _ in ENTITIES]
    assert found(read_content(tmp_path, content, layer=f"{layer}.comment")) == ENTITIES


def test_bioc_takes_no_unknown_infon_for_a_label_and_finds_byte_offsets(tmp_path):
    content = bioc_json()
    for mark, (start, end, _) in zip(
        content["documents"][0]["passages"][0]["annotations"], SPANS, strict=True
    ):
        place = {"offset": len(TEXT[:start].encode()), "length": len(TEXT[start:end].encode())}
        mark.update(infons={"normalized": mark.pop("text")}, locations=[place])
    content["documents"][0]["passages"][0]["text"] += " afterwards"
    assert found(read_content(tmp_path, json.dumps(content))) == [
        (t, "ENTITY") for t, _ in ENTITIES
    ]


def test_spans_that_lack_the_chosen_feature_are_counted(tmp_path):
    (tmp_path / "a.xmi").write_text(xmi(), "utf-8")
    (tmp_path / "b.xmi").write_text(
        re.sub(r'kind="\w+"', "", xmi()).replace("left", "fled"), "utf-8"
    )
    assert "have no label: 2" in with_warnings(read, tmp_path, layer="Phi.kind")[1]


@pytest.mark.parametrize("rows", ["Mrs SECRET\n", "Bo nan\nCy nan\n"])
def test_a_stray_word_does_not_become_a_bare_label(tmp_path, rows):
    content = f"Ada PER\nleft O\n{rows}"
    with pytest.raises(InputError, match=r"line 3: the last column is not a tag.*--label-map"):
        read_content(tmp_path, content)
    label = rows.split()[-1]
    assert found(read_content(tmp_path, content, label_map={label: label}))[1][1] == label


def test_label_studios_second_column_is_found_however_late_it_is_filled(tmp_path):
    first, second = (json.dumps([region]) for region in REGIONS)
    rows = [[1, f"{TEXT} {n}", first, second * (n == 299)] for n in range(300)]
    content = table(["annotation_id", "text", "who", "where"], *rows)
    with pytest.raises(InputError, match="columns who,where hold entities"):
        read_content(tmp_path, content, "a.csv")
    assert found(read_content(tmp_path, content, "a.csv", tag_column="who,where"))[-2:] == ENTITIES


@pytest.mark.parametrize(
    "marks", [("answer", "accept", "reject"), ("was_cancelled", "False", "TRUE")]
)
def test_a_tables_rejected_rows_are_left_out(tmp_path, marks):
    content = table(*zip(("text", TEXT, "Ada left"), ("spans", SPANS, []), marks, strict=True))
    documents, said = with_warnings(read_content, tmp_path, content, "a.csv")
    assert len(documents) == 1 and "rejected or ignored: 1" in said


def test_a_null_in_parquet_means_not_annotated(tmp_path):
    spans = [{"start": a, "end": b, "label": c} for a, b, c in SPANS]
    content = pa.table({"text": [TEXT, "Ada left", "Well"], "entities": [spans, None, []]})
    pq.write_table(content, tmp_path / "a")
    documents, said = with_warnings(read, tmp_path / "a")
    assert [d.text for d in documents] == [TEXT, "Well"] and "not annotated: 1" in said


def test_a_damaged_pubtator_entity_is_not_taken_for_a_relation(tmp_path):
    with pytest.raises(InputError, match="line 3: this is not a PubTator entity"):
        read_content(tmp_path, SAMPLES["pubtator.txt"][1].replace("\t2\t", "\t2.0\t"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.xml", '<a>\n<TEXT><PHI TYPE="PER">Ada</PHI> left</TEXT><TAGS/></a>'),
        ("a.csv", "sentence,tags\nAda left,PER O\n"),
        ("a.csv", "sentence,word,tag,labels\n1,Ada,B-PER,[1]\n1,left,O,[]\n"),
        ("train.pt", "Ada B-PER\nsaiu O\n"),
        ("a", "Ada B-PER[1]\nleft O\n"),
        ("a", "Ada B-PER/B-ORG\nleft O\n"),
    ],
)
def test_files_that_resemble_another_kind_read_rightly(tmp_path, name, content):
    assert found(read_content(tmp_path, content, name)) == [("Ada", "PER")]
