"""Whether a model has seen some notes, found by reading its run's sources again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from secfedner.data.document import Document, Tokenised, bare_text
from secfedner.data.options import ReadOptions, ReadWarnings, read_options
from secfedner.data.reading import read_source
from secfedner.data.subjects import parse_subject, spelt
from secfedner.errors import InputError
from secfedner.plan.resolve import site_names
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.settings import Settings
from secfedner.redact.model import stored_locale
from secfedner.runs.folder import RunFolder
from secfedner.runs.result import Result, load_result
from secfedner.train.corpus import partition
from secfedner.train.dataset import read_dataset
from secfedner.train.sources import DataPaths
from secfedner.train.unlabelled import read_unlabelled

_READ = ("train", "sites", "dev")
_NO_RUN = "the model is not in the folder of the finished run that trained it"
_MOVED = "the run has moved to another machine, which cannot tell whether its files have changed"
_OTHER_SITES = "the other sites' notes are not on this machine"
_ANCESTORS = "the model also learnt from an earlier model"
_IN_MEMORY = "the run was given documents, and not files"
_UNREADABLE = "some of the run's files have moved, or cannot be read"
_CHANGED = "some of the run's files have changed since it began"
_UNMARKED = "some files do not mark where a note begins"
_TRAINED_UNNAMED = "some training notes name no subject"
_HELD_OUT_UNNAMED = "the training notes name their subjects, and some of these notes do not"


@dataclass(frozen=True, kw_only=True)
class Overlap:
    """The notes that a model has seen, as far as this machine can tell."""

    trained: list[Tokenised]  # their text or their subject is in the training data
    tuned: list[Tokenised]  # or in the dev set
    gaps: list[str]  # each reason why there may be more


class _Source(NamedTuple):
    """One site's files or a pooled set, as the run recorded it."""

    paths: list[str] | None  # None if it was given as documents
    site: str | None = None
    is_labelled: bool = True
    is_public: bool = False  # the warm start's examples, which the plan's options do not describe


@dataclass
class _Seen:
    """What the runs behind a model read."""

    train: list[Document] = field(default_factory=list)
    public: list[Document] = field(default_factory=list)
    dev: list[Document] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)


def run_of(model: Path) -> RunFolder | None:
    """`model` is a run's folder, or a folder in one."""
    folders = (RunFolder(path) for path in (model, model.resolve().parent))
    return next((each for each in folders if each.has_run), None)


def result_of(folder: RunFolder, digest: str) -> Result | None:
    """None unless the run ended with these weights. A site's export lies in a run's folder too."""
    if not folder.result_path.is_file():
        return None
    result = load_result(folder.result_path)
    return result if result.model_digest == digest else None


def find_overlap(
    model: Path, digest: str, notes: Sequence[Tokenised], reading: ReadOptions
) -> Overlap:
    """`digest` is that of the model's weights, and `reading` is how the notes were read."""
    seen, folder = _Seen(), run_of(model)
    if not (folder and result_of(folder, digest)):
        seen.gaps.append(_NO_RUN)
    visited: set[Path] = set()
    # A teacher's folder may have been replaced by one of its own students.
    while folder and folder.path.resolve() not in visited:
        visited.add(folder.path.resolve())
        try:
            folder = _Rereading(folder, reading, seen).add_run()
        except InputError:
            seen.gaps.append(_UNREADABLE)
    if not all(map(_is_whole_note, (*notes, *seen.train))):
        seen.gaps.append(_UNMARKED)
    if any(each.subject for each in notes) and not all(each.subject for each in seen.train):
        seen.gaps.append(_TRAINED_UNNAMED)
    if any(each.subject for each in seen.train) and not all(each.subject for each in notes):
        seen.gaps.append(_HELD_OUT_UNNAMED)
    return Overlap(
        trained=_among(notes, [*seen.train, *seen.public]),
        tuned=_among(notes, seen.dev),
        gaps=list(dict.fromkeys(seen.gaps)),
    )


class _Rereading:
    """Reads one run's sources, each by itself, so that a lost one does not hide the others."""

    def __init__(self, folder: RunFolder, reading: ReadOptions, seen: _Seen) -> None:
        self._folder, self._reading, self._seen = folder, reading, seen
        self._plan, self._stored = ResolvedPlan.read(folder.plan_path), folder.inputs()

    def add_run(self) -> RunFolder | None:
        """Returns the teacher's run, if there is one here."""
        plan, stored, seen = self._plan, self._stored, self._seen
        if self._folder.is_one_sites:
            seen.gaps.append(_OTHER_SITES)
        if plan.initial_model or plan.teacher:
            seen.gaps.append(_ANCESTORS)
        sources = list(_training_sources(stored.sources, plan))
        for source in sources:
            seen.train += self._read(source)
        if not sources:
            demo = read_dataset(DataPaths(), plan)
            seen.train += (document for group in demo.groups for document in group)
            seen.dev += demo.dev
        if "dev" in stored.sources:
            # The paper's presets train on the dev set too.
            kind = seen.train if plan.preset else seen.dev
            kind += self._read(_Source(stored.sources["dev"]))
        if stored.examples:
            seen.public += self._read(_Source([stored.examples], is_public=True))
        if not seen.gaps:
            seen.gaps += self._changes()
        return run_of(Path(stored.teacher)) if stored.teacher else None

    def _changes(self) -> list[str]:
        """Whether the files still hold what the run read."""
        plan, stored = ResolvedPlan.load(self._folder.plan_path), self._stored
        if not stored.digests.can_be_checked:
            return [_MOVED]
        # The test set's files do not matter here.
        kept = {name: paths for name, paths in stored.sources.items() if name in _READ}
        dataset = read_dataset(DataPaths().or_else(kept), plan)
        dataset = dataset.tokenised(plan.data.tokeniser, bool(plan.data.variation))
        digests = partition(dataset, plan.data).digests(plan)
        is_changed = any(stored.digests.differs(p, digests[p]) for p in ("training", "dev"))
        return [_CHANGED] if is_changed else []

    def _read(self, source: _Source) -> Sequence[Document]:
        if source.paths is None:
            self._seen.gaps.append(_IN_MEMORY)
            return []
        documents: list[Document] = []
        for path in source.paths:
            own = self._read_path(Path(path), source)
            if not own:
                self._seen.gaps.append(_UNREADABLE)
            documents += own
        return documents

    def _read_path(self, path: Path, source: _Source) -> Sequence[Document]:
        """In the first way that names every subject, or else in the first that works at all."""
        first: Sequence[Document] = []
        locale = stored_locale(Path(self._stored.teacher)) if self._stored.teacher else None
        read = read_source if source.is_labelled else partial(read_unlabelled, locale=locale)
        for options in self._ways_to_read(source):
            try:
                documents = read([path], options, ReadWarnings(), checks_ids=False)
            except InputError:
                continue
            if all(document.subject for document in documents):
                return documents
            first = first or documents
        return first

    def _ways_to_read(self, source: _Source) -> Iterator[ReadOptions]:
        plan = self._plan
        own = read_options(plan, plan.site(source.site) if source.site else {})
        if source.is_public:
            own = ReadOptions(label_map=plan.label_map)
        yield own
        if self._folder.is_one_sites:
            # The folder records neither the site's name nor the flags that it joined with.
            for table in (*(plan.sites or {}).values(), self._reading):
                yield read_options(plan, table)
        subject = parse_subject(self._reading.subject).field
        if subject:
            # The files may have the ids, although the run did not use them.
            yield read_options(own, {"subject": subject})


def _training_sources(stored: dict[str, Any], plan: Settings) -> Iterator[_Source]:
    for key, is_labelled in (("train", True), ("unlabelled", False)):
        if key in stored:
            yield _Source(stored[key], is_labelled=is_labelled)
    for key, is_labelled in (("sites", True), ("site_unlabelled", False)):
        if stored.get(key):
            names = site_names(plan, len(stored[key]))
            for paths, name in zip(stored[key], names, strict=True):
                yield _Source(paths, name, is_labelled)
        elif key in stored:
            yield _Source(None)


def _is_whole_note(document: Document) -> bool:
    return not isinstance(document, Tokenised) or document.is_delimited


def _among(notes: Sequence[Tokenised], others: Sequence[Document]) -> list[Tokenised]:
    """Texts are compared by their letters and digits alone, and ids as `spelt` gives them."""
    subjects = {spelt(each.subject) for each in others if each.subject}
    texts = {bare_text(each) for each in others if _is_whole_note(each)}
    unmarked = "".join(bare_text(each) for each in others if not _is_whole_note(each))

    def is_seen(note: Tokenised) -> bool:
        text = bare_text(note)
        has_seen_text = bool(text) and (text in texts or text in unmarked)
        return has_seen_text or spelt(note.subject) in subjects

    return list(filter(is_seen, notes))
