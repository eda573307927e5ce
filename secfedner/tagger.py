"""`Tagger` and `Redactor`: the public face of a trained model. They check what a program gives."""

import itertools
import os
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from numbers import Integral
from typing import Any, TypeVar

from secfedner._arguments import as_path, encoder_name, optional_path, wrong_type
from secfedner._files import PathLike
from secfedner._progress import Progress
from secfedner.data.document import Document, Entity
from secfedner.data.options import ReadOptions, ReadWarnings
from secfedner.data.reading import Source, read_source
from secfedner.data.subject_reader import subject_id
from secfedner.data.subjects import spelt
from secfedner.errors import InputError
from secfedner.models.local_model import on_device
from secfedner.models.scoring import Scores
from secfedner.models.tagging import CASELESS, Pipeline, check_recall
from secfedner.redact.finder import Finder
from secfedner.redact.key import Key
from secfedner.redact.operators import Operators
from secfedner.redact.profile import Profile, is_label
from secfedner.redact.recognisers import Recognisers, with_scans
from secfedner.redact.spans import Record, Scan

Series = TypeVar("Series")
# Threads take turns at a redactor's memory of names, and at its source of surrogates.
_TURN = threading.Lock()


class Tagger:
    """Finds named entities in text. Get one from `Tagger.load`.

    Threads may share a tagger. They take turns at the model, so use processes for more speed.
    """

    def __init__(self, _pipeline: Pipeline) -> None:
        self._pipeline = _pipeline

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        vectors: PathLike | None = None,
        encoder: PathLike | None = None,
        device: str = "cpu",
    ) -> "Tagger":
        """Open a run folder or its model folder. Give `vectors` or `encoder` if they have moved.

        An encoder runs on `device`.
        """
        moved = optional_path("vectors", vectors), encoder_name(encoder)
        pipeline = Pipeline.load(as_path("path", path), *moved, Progress())
        on_device(pipeline.spec, device, Progress())
        return cls(pipeline)

    @property
    def labels(self) -> tuple[str, ...]:
        """The entity types that the model knows."""
        return self._pipeline.spec.labels

    def tag(self, text: str, *, recall: float | None = None) -> list[Entity]:
        """The entities of a raw text of any length, in order.

        With `recall`, from 0 to 1, each other word is tagged too, unless the model is at least
        that sure that it is in no entity.
        """
        _check_text(text)
        check_recall(recall)
        return self._pipeline.tag(text, recall, "the text")

    def pipe(
        self, texts: Iterable[str | Document], *, recall: float | None = None
    ) -> Iterator[Document]:
        """A document for each text, in order, with the entities that `tag` finds in it.

        Short texts are tagged many at a time, which is several times faster. `texts` is read a
        batch ahead. A document that is given keeps its subject, and its entities are replaced.
        """
        documents = _documents(texts)
        check_recall(recall)
        return self._pipeline.pipe(documents, recall)

    def redact(self, text: str, *, recall: float | None = None) -> str:
        """The text with `[LABEL]` in place of all that a `Redactor` with no profile finds."""
        return Redactor(self, recall=recall).redact(text)

    def evaluate(self, data: Source, *, recall: float | None = None) -> Scores:
        """Score the tagger on annotated files, or on documents."""
        check_recall(recall)
        notices = ReadWarnings()
        documents = read_source(data, ReadOptions(), notices, checks_ids=False)
        scores, _ = self._pipeline.evaluate(documents, recall, notices)
        for warning in notices.warnings():
            warnings.warn(warning, stacklevel=2)
        return scores


class Redactor:
    """Removes what the tagger and the safety nets find, as `secfedner redact` does.

    `profile` is the path of a TOML file. `key` is the path of a key file, or its bytes. With none,
    surrogates and date shifts hold only for this redactor. It remembers each subject's names for
    as long as it lives. Threads may share it, and then share that memory too.
    """

    def __init__(
        self,
        tagger: Tagger,
        profile: PathLike | None = None,
        key: PathLike | bytes | None = None,
        recall: float | None = None,
    ) -> None:
        if not isinstance(tagger, Tagger):
            raise wrong_type("tagger", tagger, "a Tagger, from `Tagger.load`")
        check_recall(recall)
        settings = Profile.load(optional_path("profile", profile))
        if isinstance(key, str | os.PathLike) and not os.path.isfile(key):  # noqa: PTH113
            # It may be the secret itself, which no error may quote.
            raise InputError("`key` names no file. Give a key file's path, or the key as bytes.")
        secret = Key(key) if isinstance(key, bytes | None) else Key.load(as_path("key", key))
        self._labels, self._notices = {*tagger.labels, *settings.operators}, ReadWarnings()
        self._profile = settings
        # A public name for the pipeline would make its internals a promise to users.
        self._finder = Finder(tagger._pipeline, settings, recall)  # noqa: SLF001
        self._recognisers = Recognisers(settings)
        self._operators = Operators(settings, secret, self._notices)

    def redact(
        self, text: str, subject: str | int | None = None, known: Mapping[str, str] | None = None
    ) -> str:
        """The text, redacted.

        `subject` is the id of the person whom it is about. `known` maps values from that person's
        record to their labels, as in `{"Ada Norberg": "PER"}`.

        Names from this subject's earlier calls are removed too. To reach earlier notes with a
        name from a later one, give them all to `pipe`.
        """
        _check_text(text)
        (redacted,) = self._redacted([self._record(text, subject, known, "the text")])
        return redacted

    def pipe(self, texts: Iterable[str | Document]) -> Iterator[str]:
        """Each text redacted, in order, and many at a time.

        `texts` is read a batch ahead, until a document has a subject. The rest is then read whole,
        since any later note may hold a name of that subject.
        """
        numbered = enumerate(_documents(texts), start=1)
        return self._redacted(
            self._record(d.text, d.subject, None, f"text {n}") for n, d in numbered
        )

    def column(
        self,
        texts: Series,
        subjects: Iterable[Any] | None = None,
        known: Mapping[str, Iterable[Any]] | None = None,
    ) -> Series:
        """A pandas column of texts, redacted, with the same index. Missing values stay missing.

        `subjects` is a column beside it, and `known` maps a label to such a column.
        """
        given: Any = texts
        if not hasattr(given, "isna") or getattr(given, "ndim", 0) != 1:
            raise wrong_type("texts", texts, "a pandas Series")
        if not isinstance(known, Mapping | None):
            raise wrong_type("known", known, 'a mapping like {"PER": table["name"]}')
        labels = list(known or {})
        beside = [subjects, *(known or {}).values()]
        columns = [_values(each, given) for each in (given, *beside)]
        records = []
        for number, (text, subject, *values) in enumerate(zip(*columns, strict=True), start=1):
            if not isinstance(text, str | None):
                raise wrong_type(f"texts[{number - 1}]", text, "a string")
            records.append(self._record(text or "", subject, None, f"row {number}"))
            records[-1].known = [
                (spelt(v), _checked(label)) for v, label in zip(values, labels, strict=True)
            ]
        new = [
            None if old is None else each
            for old, each in zip(columns[0], self._redacted(records), strict=True)
        ]
        # A column of categories would keep the original texts among them.
        kind = object if given.dtype == "category" else given.dtype
        result: Series = type(given)(new, index=given.index, name=given.name, dtype=kind)
        return result

    def _record(self, text: str, subject: object, known: object, place: str) -> Record:
        if not isinstance(known, Mapping | None):
            raise wrong_type("known", known, 'a mapping like {"Ada Norberg": "PER"}')
        given = subject_id(int(subject) if isinstance(subject, Integral) else subject, place)
        record = Record([text], place, spelt(given) or None)
        record.known = list(itertools.starmap(self._value_and_label, (known or {}).items()))
        return record

    def _value_and_label(self, value: object, label: object) -> tuple[str, str]:
        """Read the wrong way round, a name would stay in the text, and be written as a label."""
        first, second = spelt(value), spelt(label)
        could_be_label = _is_in_capitals(second) or self._knows(second.upper())
        if not _is_in_capitals(first) or self._knows(second) > self._knows(first):
            return first, _checked(label)
        if could_be_label and self._knows(second) == self._knows(first) and second.isupper():
            return first, _checked(label)
        if not could_be_label and (self._knows(first) or second.lstrip("+(")[:1].isdigit()):
            return second, first
        raise InputError(
            "It is unclear which side of `known` is the label. Map each value to a label in "
            'capitals, as in {"Ada Norberg": "PER"}.'
        )

    def _knows(self, label: str) -> bool:
        return is_label(label) and (label in self._labels or self._profile.is_person(label))

    def _redacted(self, records: Iterable[Record]) -> Iterator[str]:
        found = with_scans(records, partial(map, self._finder.find))
        for record, scans in found:
            held = [(record, scans), *(found if record.subject else ())]
            with _TURN:
                for each in held:
                    self._recognisers.learn(*each)
            yield from itertools.starmap(self._finished, held)

    def _finished(self, record: Record, scans: Sequence[Scan]) -> str:
        with _TURN:
            self._operators.apply(record, self._recognisers.spans(record, scans))
            self._notices.add(CASELESS, record.place, scans[0].is_unreadable_case)
            notices = self._notices.take()
        for what in notices:
            warnings.warn(f"{what}.", stacklevel=4)
        return record.redacted()[0]


def _is_in_capitals(text: str) -> bool:
    return is_label(text) and text.isupper() and text.replace("_", "").replace("-", "").isalpha()


def _checked(label: object) -> str:
    if not isinstance(label, str) or not is_label(label):
        raise InputError("A label in `known` must be one word, such as PATIENT.")
    return label


def _values(column: Any, texts: Any) -> list[Any]:
    """With None for each missing value."""
    if column is None:
        return [None] * len(texts)
    if isinstance(column, str) or not hasattr(column, "__iter__"):
        raise wrong_type("subjects` or a value of `known", column, "a column")
    is_aligned = not hasattr(column, "isna") or column.index.equals(texts.index)
    if not is_aligned or len(values := list(column)) != len(texts):
        raise InputError(
            "`subjects` and each column of `known` must have the same rows as `texts`."
        )
    missing = type(texts)(values, dtype=object).isna()
    return [
        None if is_missing else value for value, is_missing in zip(values, missing, strict=True)
    ]


def _check_text(text: object) -> None:
    if not isinstance(text, str):
        raise wrong_type("text", text, "one string (`pipe` takes many, and documents)")


def _documents(texts: Iterable[str | Document]) -> Iterator[Document]:
    if isinstance(texts, str | bytes | Mapping) or not isinstance(texts, Iterable):
        raise wrong_type("texts", texts, "a list or a stream of strings or of Document")
    return itertools.starmap(_as_document, enumerate(texts))


def _as_document(index: int, item: object) -> Document:
    if not isinstance(item, str | Document):
        raise wrong_type(f"texts[{index}]", item, "a string or a Document")
    return Document(text=item) if isinstance(item, str) else item
