"""Offsets, their edges and overlaps, in brat folders and JSONL."""

import pytest
from annotated import found, jsonl, read_content, with_warnings, words_of
from hypothesis import given
from hypothesis import strategies as st

from secfedner import InputError, read
from secfedner.data.alignment import Annotation, on_gold_words, unaided_words
from secfedner.data.builder import DocumentBuilder, Provenance
from secfedner.data.document import Span
from secfedner.data.options import ReadOptions, ReadWarnings
from secfedner.data.tokenise import split_sentences

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("flags_in_messages")]


def brat(folder, text, marks, name="note", encoding="utf-8"):
    folder.mkdir(exist_ok=True)
    (folder / f"{name}.txt").write_bytes(text.encode(encoding))
    (folder / f"{name}.ann").write_bytes(marks.encode(encoding))
    return folder


def spans(folder, text, *triples, **options):
    content = jsonl({"text": text, "label": triples})
    documents, said = with_warnings(read_content, folder, content, **options)
    return found(documents), said


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-be"])
def test_offsets_count_the_mark_the_line_ends_and_an_emoji_as_stored(tmp_path, encoding):
    text = "\ufeff😀 Hi\r\nAda left"
    marks = "\ufeffT1\tPER 7 10\tAda\r\nR1\tKnows Arg1:T1 Arg2:T1\r\n"
    marks += "#1\tAnnotatorNotes T1\tok\r\n*\tEquiv T1\r\n"
    for path in (brat(tmp_path, text, marks, encoding=encoding), *tmp_path.iterdir()):
        (document,) = read(path)
        assert document.text == text and found([document]) == [("Ada", "PER")]


def test_utf16_units_are_found_from_the_quoted_text(tmp_path):
    documents, said = with_warnings(read, brat(tmp_path, "😀😀 Ada left", "T1\tPER 5 8\tAda\n"))
    assert found(documents) == [("Ada", "PER")] and "UTF-16 units: 1" in said
    with pytest.raises(InputError, match="do not fit"):
        read(tmp_path, offsets="code-points")


def test_without_quoted_text_the_doubt_is_counted_and_a_flag_settles_it(tmp_path):
    case = tmp_path, "😀 Ada left", [3, 6, "PER"]
    assert "--offsets utf-16): 1" in spans(*case)[1]
    assert spans(*case, offsets="utf-16") == ([("Ada", "PER")], "")
    with pytest.raises(InputError, match="do not fit"):
        spans(tmp_path, "😀 Ada", [1, 2, "PER"], offsets="utf-16")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Hi\r\nAda x", "LF line ends"),
        ("He\u0301\nAda", "composed accents"),
        ("\ufeffHi\nAda", "no byte-order mark"),
    ],
)
def test_a_text_that_was_saved_again_is_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"note.ann, line 1: .* would if it had {cause}"):
        read(brat(tmp_path, text, "T1\tPER 3 6\tAda\n"))


def test_each_part_of_a_discontinuous_span_is_an_entity_unless_only_space_parts_them(tmp_path):
    marks = "T1\tPER 0 3;11 16\tAda Byron\nT2\tLOC 20 23;24 28\tNew York\n"
    documents, said = with_warnings(read, brat(tmp_path, "Ada and Bo Byron in New\nYork", marks))
    assert found(documents) == [("Ada", "PER"), ("Byron", "PER"), ("New\nYork", "LOC")]
    assert "each part became an entity: 1" in said and "joined across white space: 1" in said


def test_a_folder_is_read_at_any_depth_and_says_what_it_left_out(tmp_path):
    brat(tmp_path / "p1", "Ada", "T1\tPER 0 3\tAda\n")
    brat(tmp_path / "p2", "Nothing", "")
    for name in ("p2/new.txt", "annotation.conf", ".stats_cache", "README.md"):
        (tmp_path / name).write_text("Secret words")
    (tmp_path / "p2/up").symlink_to(tmp_path)
    documents, said = with_warnings(read, tmp_path, subject="folder")
    assert [d.subject for d in documents] == ["p1", "p2"] and "no .ann file: 1" in said
    (tmp_path / "p1/note.txt").unlink()
    with pytest.raises(InputError, match=r"note\.txt: no such file"):
        read(tmp_path)


def test_a_broken_brat_line_is_refused(tmp_path):
    with pytest.raises(InputError, match="line 2: this is not a brat annotation"):
        read(brat(tmp_path, "Ada Bo", "T1\tPER 0 3\tAda\nT2\tPER 4\tBo\n"))


def test_edges_are_trimmed_and_overlaps_keep_the_longer_then_the_earlier(tmp_path):
    text = "Bank of Ada Byron  x y z"
    triples = (
        [8, 17, "PER"],
        [0, 12, "ORG"],
        [0, 11, "ORG"],
        [17, 19, "X"],
        [21, 24, "B"],
        [19, 22, "A"],
    )
    kept, said = spans(tmp_path, text, *triples)
    assert kept == [("Bank of Ada", "ORG"), ("x y", "A")]
    for part in ("trimmed: 1", "only white space: 1", "marked twice, and count once: 1", "one: 2"):
        assert part in said


def test_labels_are_mapped_once_and_before_overlaps_are_settled(tmp_path):
    triples = [0, 9, "NOISE"], [0, 3, "Patient name"], [4, 9, "PER"], [10, 12, "Zip code"]
    label_map = {"NOISE": "O", "Patient name": "PER", "PER": "STAFF"}
    kept, said = spans(tmp_path, "Ada Byron 12", *triples, label_map=label_map)
    assert kept == [("Ada", "PER"), ("Byron", "STAFF"), ("12", "Zip_code")]
    assert "mapped to O: 1" in said and "became _: 1" in said


def test_training_words_are_cut_at_an_edge_and_held_out_words_are_not(tmp_path):
    content = jsonl({"text": "DRAda met Bo\nByron", "label": [[2, 5, "P"], [10, 18, "P"]]})
    documents, said = with_warnings(read_content, tmp_path, content)
    (sentence,) = documents[0].sentences
    assert words_of(documents) == [("DR", "Ada", "met", "Bo", "Byron")] and "scores): 2" in said
    assert unaided_words([sentence]) == [["DRAda", "met", "Bo"], ["Byron"]]
    predicted = [(Span(0, 1, "P"),), (Span(0, 1, "P"),)]
    assert on_gold_words([sentence], predicted) == [(Span(0, 2, "P"), Span(4, 5, "P"))]


def visible(text):
    return "".join(text.replace("\u200b", "").split())


@given(
    st.text("aB1 .\n東\u0301\u200b😀'", min_size=1, max_size=30),
    st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), max_size=5),
    st.sampled_from(["fine", "conll"]),
)
def test_every_mark_is_kept_as_it_is_or_counted(text, edges, tokeniser):
    ranges = [tuple(sorted(min(edge, len(text)) for edge in pair)) for pair in edges]
    notices = ReadWarnings()
    builder = DocumentBuilder(ReadOptions(offsets="code-points"), notices)
    marks = [Annotation([each], "X", None, "here") for each in ranges]
    for document in builder.from_text(text, marks, Provenance("here")):
        kept = {(entity.start, entity.end) for entity in document.entities}
        counted = sum(n for what, n in notices._counts.items() if "tokeniser" not in what)
        assert len(marks) - len(kept & set(ranges)) <= counted
        sentences = builder.retokenise(document, tokeniser, is_viewed=False).sentences
        surfaces = ["".join(s.words[a:b]) for s in sentences for a, b, _ in s.spans]
        assert list(map(visible, surfaces)) == [visible(e.text) for e in document.entities]
        as_tag_cuts = [[text[a:b] for a, b in s] for s in split_sentences(text, tokeniser)]
        assert list(map(list, unaided_words(sentences))) == as_tag_cuts
