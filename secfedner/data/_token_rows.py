"""Hugging Face's JSONL: a row is a sentence's `tokens` and its `ner_tags`."""

from collections.abc import Iterator, Sequence

from secfedner.data._documents import Document
from secfedner.data._intake import Intake
from secfedner.data._json_rows import Row
from secfedner.data._schemes import is_tag_in_file

WORD_KEYS = ("tokens", "words")
TAG_KEYS = ("ner_tags", "tags", "labels", "ner")


def read_token_rows(rows: Sequence[Row], intake: Intake) -> Iterator[Document]:
    reading = intake.reading
    for row in rows:
        words = _first(row, [reading.text_field] if reading.text_field else WORD_KEYS)
        tags = _first(row, [str(reading.tag_column)] if reading.tag_column else TAG_KEYS)
        if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
            raise row.wrong("`tokens` is not a list of texts", "Name its key with --text-field.")
        if not isinstance(tags, list):
            raise row.wrong("`ner_tags` is not a list", "Name its key with --tag-column.")
        if len(words) != len(tags):
            problem = f"there are {len(words)} tokens but {len(tags)} tags"
            raise row.wrong(problem, "Give each token one tag.")
        if not words:
            intake.tally.add("Documents left out, since they have no text", row.place)
            continue
        names = [_name(row, tag, reading.tag_names) for tag in tags]
        sentence = intake.sentence([word.strip(" ") for word in words], names, row.place)
        # Nothing says that a row is a whole document.
        yield intake.from_sentences([sentence], row.subject(intake), False, row.place)


def _first(row: Row, keys: Sequence[str]) -> object:
    return next((value for key in keys if (value := row.find(key)) is not None), None)


def _name(row: Row, tag: object, names: Sequence[str] | None) -> str:
    if type(tag) is int:
        fix = (
            "Give their names in order with --tag-names, such as O,B-PER,I-PER. The data set's "
            "card lists them."
        )
        if not names:
            raise row.wrong("the tags are integers", fix)
        if not 0 <= tag < len(names):
            raise row.wrong(f"a tag is not one of the {len(names)} that have names", fix)
        tag = names[tag]
    if not isinstance(tag, str) or not is_tag_in_file(tag):
        fix = "Write O, or B-, I-, E- or S- and a label, such as B-PER."
        raise row.wrong("a tag or its name is not well formed", fix)
    return tag
