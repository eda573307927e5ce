"""`Tagger` and `Redactor`: the public face of a trained model. They check what a program gives."""

import itertools
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Literal, TypeVar, overload

from secfedner._arguments import check_inputs, check_switches, is_list_like, wrong_type
from secfedner._files import PathLike
from secfedner._progress import Progress
from secfedner._spelling import for_the_caller
from secfedner.data.document import Document, Entity
from secfedner.data.options import ReadOptions, ReadWarnings
from secfedner.data.reading import Source, read_source
from secfedner.data.subject_reader import subject_id
from secfedner.data.subjects import spelt
from secfedner.errors import InputError
from secfedner.models.rules import require_labels
from secfedner.models.scoring import Scores
from secfedner.models.tagging import check_recall
from secfedner.redact.arguments import checked_label, column_values, key_of, value_and_label
from secfedner.redact.finder import Finder
from secfedner.redact.fit.checks import StreamCheck
from secfedner.redact.model import LoadedModel
from secfedner.redact.operators import Operators
from secfedner.redact.profile import ProfileLike, as_profile, is_label
from secfedner.redact.recognisers import Recognisers, in_batches, with_scans
from secfedner.redact.spans import Record, RedactedText, Replacement, Scan
from secfedner.redact.workers import settled_scans
from secfedner.vocab.vector_files import VectorsLike

Series = TypeVar("Series")
_Subject = str | int | None
_Known = Mapping[str, str] | None
_Found = list[tuple[Record, list[Scan]]]
# Threads take turns at a redactor's memory of names, and at its source of surrogates.
_TURN = threading.Lock()


class Tagger:
    """Finds named entities in text. Get one from `Tagger.load`.

    Threads may share a tagger. They take turns at the model, so use processes for more speed.
    """

    def __init__(self, model: LoadedModel) -> None:
        # `loaded` is for the rest of the package, and no part of the public interface.
        self.loaded, self._pipeline = model, model.pipeline
        self._redactors: dict[tuple[float | None, bool], Redactor] = {}

    def __getstate__(self) -> dict[str, Any]:
        """A copy leaves out the redactor, which holds locks."""
        return self.__dict__ | {"_redactors": {}}

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        vectors: VectorsLike | None = None,
        encoder: PathLike | None = None,
        device: str = "cpu",
    ) -> "Tagger":
        """Open a run folder, its model folder, `"starter:LOCALE"` or `"rules"`.

        Give `vectors` or `encoder` if they have moved. An encoder runs on `device`.
        """
        model = LoadedModel(path, vectors, encoder, device, Progress(), argument="path")
        for caveat in model.caveats:
            warnings.warn(caveat, stacklevel=2)
        return cls(model)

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
        require_labels(self.loaded.spec)
        return self._pipeline.tag(text, recall, "the text")

    def pipe(
        self, texts: Iterable[str | Document], *, recall: float | None = None
    ) -> Iterator[Document]:
        """A document for each text, in order, with the entities that `tag` finds in it.

        Short texts are tagged many at a time, which is several times faster. `texts` is read a
        batch ahead. A given document keeps its id and its subject, and gets new entities.
        """
        ahead, behind = itertools.tee(_documents(texts))
        check_recall(recall)
        require_labels(self.loaded.spec)
        pairs = zip(self._pipeline.pipe(ahead, recall), behind, strict=True)
        return (replace(tagged, id=given.id) for tagged, given in pairs)

    def redact(self, text: str, *, recall: float | None = None, allow_misfit: bool = False) -> str:
        """The text with `[LABEL]` in place of all that a `Redactor` with no profile finds."""
        check_recall(recall)
        check_switches(allow_misfit=allow_misfit)
        # A misfit shows only over many short texts, so the latest redactor is kept.
        redactor = self._redactors.get((recall, allow_misfit))
        if redactor is None:
            redactor = Redactor(self, recall=recall, allow_misfit=allow_misfit)
            self._redactors = {(recall, allow_misfit): redactor}
        return redactor.redact(text)

    def evaluate(self, data: Source, *, recall: float | None = None) -> Scores:
        """Score the tagger on annotated files, or on documents."""
        check_recall(recall)
        check_inputs(data=data)
        require_labels(self.loaded.spec)
        notices = ReadWarnings()
        documents = read_source(data, ReadOptions(), notices, checks_ids=False)
        scores, _ = self._pipeline.evaluate(documents, recall, notices)
        for warning in notices.warnings():
            warnings.warn(for_the_caller(warning), stacklevel=2)
        return scores


class Redactor:
    """Removes what the tagger and the safety nets find, as `secfedner redact` does.

    It remembers each subject's names for as long as it lives. Threads may share it, and then share
    that memory too. Once the texts that it has seen show that the model does not fit them, it
    raises `InputError` for each further one like them.

    Args:
        tagger: The model, from `Tagger.load`.
        profile: A `Profile`, its settings as a dict, or the path of its file.
        key: A key file's path, or the key's bytes. With none, surrogates and date shifts hold only
            for this redactor.
        recall: As in `Tagger.tag`.
        allow_misfit: Redact even if the model clearly does not fit the text.
    """

    def __init__(
        self,
        tagger: Tagger,
        profile: ProfileLike = None,
        key: PathLike | bytes | None = None,
        recall: float | None = None,
        *,
        allow_misfit: bool = False,
    ) -> None:
        if not isinstance(tagger, Tagger):
            raise wrong_type("tagger", tagger, "a Tagger, from `Tagger.load`")
        check_recall(recall)
        check_switches(allow_misfit=allow_misfit)
        settings = self._profile = as_profile(profile)
        self._labels, self._notices = {*tagger.labels, *settings.operators}, ReadWarnings()
        self._finder = Finder(tagger.loaded.pipeline, settings, recall)
        self._recognisers = Recognisers(settings)
        self._operators = Operators(settings, key_of(key), self._notices)
        self._fit = None if allow_misfit else StreamCheck(tagger.loaded, settings)

    @overload
    def redact(self, text: str, subject: _Subject = None, known: _Known = None) -> str: ...
    @overload
    def redact(
        self, text: str, subject: _Subject = None, known: _Known = None, *, spans: Literal[True]
    ) -> RedactedText: ...
    def redact(
        self, text: str, subject: _Subject = None, known: _Known = None, *, spans: bool = False
    ) -> str | RedactedText:
        """The text, redacted. With `spans`, a `RedactedText`, which also says what was replaced.

        `subject` is the id of the person whom it is about. `known` maps values from that person's
        record to their labels, as in `{"Ada Norberg": "PER"}`.

        Names from this subject's earlier calls are removed too. To reach earlier notes with a
        name from a later one, give them all to `pipe`.
        """
        _check_text(text)
        check_switches(spans=spans)
        (redacted,) = self._redacted([self._record(text, subject, known, "the text")], spans)
        return redacted

    @overload
    def pipe(self, texts: Iterable[str | Document]) -> Iterator[str]: ...
    @overload
    def pipe(
        self, texts: Iterable[str | Document], *, spans: Literal[True]
    ) -> Iterator[RedactedText]: ...
    def pipe(
        self, texts: Iterable[str | Document], *, spans: bool = False
    ) -> Iterator[str | RedactedText]:
        """Each text as `redact` gives it, in order, and many at a time.

        `texts` is read a batch ahead, until a document has a subject. The rest is then read whole,
        since any later note may hold a name of that subject.
        """
        check_switches(spans=spans)
        numbered = enumerate(_documents(texts), start=1)
        records = (self._record(d.text, d.subject, None, f"text {n}") for n, d in numbered)
        return self._redacted(records, spans)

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
        columns = [column_values(each, given) for each in (given, *beside)]
        records = []
        for number, (text, subject, *values) in enumerate(zip(*columns, strict=True), start=1):
            if not isinstance(text, str | None):
                raise wrong_type(f"texts[{number - 1}]", text, "a string")
            records.append(self._record(text or "", subject, None, f"row {number}"))
            records[-1].known = [
                (spelt(v), checked_label(label)) for v, label in zip(values, labels, strict=True)
            ]
        new = [
            None if old is None else each
            for old, each in zip(columns[0], self._redacted(records, False), strict=True)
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
        record.known = [
            value_and_label(v, label, self._knows) for v, label in (known or {}).items()
        ]
        return record

    def _knows(self, label: str) -> bool:
        return is_label(label) and (label in self._labels or self._profile.is_person(label))

    def _redacted(self, records: Iterable[Record], spans: bool) -> Iterator[str | RedactedText]:
        batches = in_batches(records)
        for batch in batches:
            found = self._found(batch)
            first = next((at for at, record in enumerate(batch) if record.subject), len(batch))
            if first < len(batch):
                found += self._found(itertools.chain.from_iterable(batches))
            settled = self._settled(found)
            if self._fit:
                self._fit.refuse(settled)
            # From the first subject on, a later note may hold a value that no surrogate may equal.
            for held in *([each] for each in settled[:first]), settled[first:]:
                with _TURN:
                    for record, scans in held:
                        self._operators.learn(record, scans)
                for record, scans in held:
                    yield self._finished(record, scans, spans)

    def _found(self, records: Iterable[Record]) -> _Found:
        return list(with_scans(records, partial(map, self._finder.find)))

    def _settled(self, found: _Found) -> _Found:
        with _TURN:
            for record, scans in found:
                self._recognisers.learn(record, scans)
        settled = []
        for record, scans in found:
            with _TURN:
                settled.append((record, settled_scans(self._recognisers, record, scans)))
        return settled

    def _finished(self, record: Record, scans: Sequence[Scan], spans: bool) -> str | RedactedText:
        with _TURN:
            self._operators.finish(record, scans)
            notices = self._notices.take()
        for what in notices:
            warnings.warn(for_the_caller(f"{what}."), stacklevel=4)
        if not spans:
            return record.redacted()[0]
        replacements = tuple(
            Replacement(start=start, end=end, label=span.label, source=span.source, replacement=new)
            for span, (start, end, new) in zip(scans[0].spans, record.edits[0], strict=True)
        )
        return RedactedText(text=record.redacted()[0], spans=replacements)


def model_of(
    model: object, vectors: object, encoder: object, device: str, progress: Progress
) -> LoadedModel:
    """For a function that takes a model's path or a `Tagger`."""
    if not isinstance(model, Tagger):
        return LoadedModel(model, vectors, encoder, device, progress)
    if vectors or encoder or device != "cpu":
        raise InputError("Give `vectors`, `encoder` and `device` to `Tagger.load` instead.")
    return model.loaded


def _check_text(text: object) -> None:
    if not isinstance(text, str):
        raise wrong_type("text", text, "one string (`pipe` takes many, and documents)")


def _documents(texts: Iterable[str | Document]) -> Iterator[Document]:
    if not is_list_like(texts):
        raise wrong_type("texts", texts, "a list or a stream of strings or of Document")
    return itertools.starmap(_as_document, enumerate(texts))


def _as_document(index: int, item: object) -> Document:
    if not isinstance(item, str | Document):
        raise wrong_type(f"texts[{index}]", item, "a string or a Document")
    return Document(text=item) if isinstance(item, str) else item
