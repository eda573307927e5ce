"""The search for spans, in this process or in a worker process on each core.

A worker gets texts and answers with offsets, as msgpack. It has no key, and writes no file.
"""

import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from typing import Any, Literal

from secfedner._abandoning import stop_if_abandoned
from secfedner._processes import Host, worker_pool
from secfedner._progress import Progress
from secfedner.data.document import Document
from secfedner.data.formats.writers import entity_fields
from secfedner.errors import InputError, RunError
from secfedner.models.rules import require_labels
from secfedner.models.tagging import Pipeline
from secfedner.redact.finder import Finder, PlacedTexts
from secfedner.redact.memory import FEW_ROWS
from secfedner.redact.model import LoadedModel
from secfedner.redact.profile import Profile
from secfedner.redact.recognisers import Recognisers, ScanAll, in_batches, with_scans
from secfedner.redact.spans import Detection, Record, Scan

# What was learnt of the records' subjects; and each record's fields, with its scans.
Unsettled = tuple[dict[str, bytes], list[tuple[dict[str, Any], Any]]]
# The fields of records that share their subjects' names with each other, and with no other record.
Group = Sequence[dict[str, Any]]
SearchStep = Literal["find", "settle", "search_groups", "tag"]
# Searching so many characters takes about as long as unpacking one phrase.
_CHARACTERS_A_PHRASE = 30


def scans_from(packed: Any) -> list[Scan]:
    """What was found in this process was never packed."""
    return [each if isinstance(each, Scan) else _unpacked(*each) for each in packed]


def _unpacked(spans: Any, *rest: Any) -> Scan:
    return Scan(list(itertools.starmap(Detection, spans)), *rest)


def settled_scans(recognisers: Recognisers, record: Record, scans: list[Scan]) -> list[Scan]:
    """The same, with the spans that are to be replaced."""
    stop_if_abandoned()
    spans = recognisers.spans(record, scans)
    return [own._replace(spans=new) for own, new in zip(scans, spans, strict=True)]


class Search:
    """The steps that take the time. Between `find` and `settle`, the subjects' names are learnt."""

    def __init__(self, pipeline: Pipeline, profile: Profile, recall: float | None) -> None:
        self._finder, self._recognisers = Finder(pipeline, profile, recall), Recognisers(profile)
        self._pipeline, self._recall = pipeline, recall

    def tag(self, groups: Sequence[Sequence[str]]) -> list[list[tuple[list[Any], bool]]]:
        """For each text, its entities, and whether the model cannot read its letter case."""
        require_labels(self._pipeline.spec)
        documents = (Document(text=text) for texts in groups for text in texts)
        found = [
            (list(map(entity_fields, each.entities)), self._pipeline.cannot_read_case(each.text))
            for each in self._pipeline.pipe(documents, self._recall)
        ]
        rest = iter(found)
        return [list(itertools.islice(rest, len(texts))) for texts in groups]

    def search_groups(self, groups: Sequence[Group]) -> list[list[list[Scan]]]:
        """`search` for each group. Their texts go to the model together."""
        records = (Record(**fields) for group in groups for fields in group)
        found = with_scans(records, partial(map, self.find))
        return [self._settled_alone(list(itertools.islice(found, len(each)))) for each in groups]

    def search(self, records: Sequence[Record]) -> list[list[Scan]]:
        """Both steps, for all the records of some subjects. Nothing of them is remembered."""
        return self._settled_alone(list(with_scans(records, partial(map, self.find))))

    def _settled_alone(self, found: list[tuple[Record, list[Scan]]]) -> list[list[Scan]]:
        try:
            for record, scans in found:
                self._recognisers.learn(record, scans)
            return [self._settled(record, scans) for record, scans in found]
        finally:
            self._recognisers.memory.forget()

    def find(self, batch: PlacedTexts) -> list[Scan]:
        return self._finder.find(batch)

    def settle(self, batch: Unsettled) -> list[list[Scan]]:
        """For each record, its scans with the spans that are to be replaced."""
        learnt, rows = batch
        self._recognisers.memory.use(learnt)
        return [self._settled(Record(**fields), scans_from(found)) for fields, found in rows]

    def _settled(self, record: Record, scans: list[Scan]) -> list[Scan]:
        return settled_scans(self._recognisers, record, scans)


class _SearchWorker(Search, Host):
    """A search with a copy of the model that it has read itself."""

    def __init__(
        self, paths: dict[str, Any], digest: str, settings: dict[str, Any], recall: float | None
    ) -> None:
        model = LoadedModel(paths["model"], paths["vectors"], paths["encoder"], "cpu", Progress())
        if model.digest != digest:
            raise RunError("The model's files have changed since they were loaded. Try again.")
        super().__init__(model.pipeline, Profile.from_dict(settings), recall)


# Takes a step for each batch, in order. What comes from a worker is in plain lists.
Spread = Callable[[SearchStep, Iterable[Any]], Iterator[Any]]


def scanning(spread: Spread) -> ScanAll:
    return lambda batches: map(scans_from, spread("find", batches))


def settling(
    found: Iterable[tuple[Record, Any]], recognisers: Recognisers, spread: Spread
) -> Iterator[tuple[Record, list[Scan]]]:
    """Each record with its settled scans, in order. The recognisers have learnt from them all.

    A batch goes to a worker with its subjects' phrases. If those outweigh its text, as in a table
    that is sorted by date, it is settled here, where the phrases stay unpacked.
    """
    pairs, for_records = itertools.tee(found)
    batches = in_batches(record for record, _ in for_records)
    rows = (list(itertools.islice(pairs, len(batch))) for batch in batches)
    ahead, behind = itertools.tee((batch, _worth_sending(batch, recognisers)) for batch in rows)

    def requests() -> Iterator[Unsettled]:
        for batch, scopes in ahead:
            sent = [] if scopes is None else [(vars(record), scans) for record, scans in batch]
            yield recognisers.memory.packed(scopes or ()), sent

    for answers in spread("settle", requests()):
        batch, scopes = next(behind)
        for index, (record, scans) in enumerate(batch):
            if scopes is None:
                yield record, settled_scans(recognisers, record, scans_from(scans))
            else:
                yield record, scans_from(answers[index])


def _worth_sending(batch: list[tuple[Record, Any]], recognisers: Recognisers) -> set[str] | None:
    """The batch's scopes, or None if it would take longer to unpack them than to search it."""
    scopes = {record.scope for record, _ in batch if record.scope}
    characters = sum(len(text) for record, _ in batch for text in record.texts)
    most = FEW_ROWS * len(scopes) + characters // _CHARACTERS_A_PHRASE
    return scopes if sum(map(recognisers.memory.size, scopes)) <= most else None


def worker_count(asked: object, model: LoadedModel, usual: int) -> int:
    # A worker inherits its socket, which it cannot do on Windows.
    is_windows = sys.platform == "win32"
    if asked is None:
        # An encoder spreads its own work over the cores.
        return 1 if model.spec.encoder or is_windows else usual
    if not isinstance(asked, int) or asked < 1:
        raise InputError("--workers must be a whole number, 1 or more.")
    if is_windows and asked > 1:
        raise InputError("On Windows, one process does the work. Leave out --workers.")
    if model.spec.encoder and asked > 1 and model.device != "cpu":
        raise InputError("One process feeds the GPU. Leave out --workers, or --device.")
    return asked


@contextmanager
def spread_over(
    count: int, model: LoadedModel, profile: Profile, recall: float | None
) -> Iterator[Spread]:
    if count == 1:
        search = Search(model.pipeline, profile, recall)
        yield lambda step, batches: map(getattr(search, step), batches)
        return
    paths, settings = asdict(model.paths), profile.model_dump()
    with worker_pool(
        _SearchWorker, count, paths=paths, digest=model.digest, settings=settings, recall=recall
    ) as pool:
        yield pool.map
