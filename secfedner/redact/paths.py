"""The names of released files and folders. They are pseudonyms, or were checked like text."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from secfedner.data.text import STDIN, Note
from secfedner.errors import InputError
from secfedner.redact.containers.kinds import SUFFIXES
from secfedner.redact.containers.walk import Options
from secfedner.redact.lexicon import TITLES, Words
from secfedner.redact.phrases import id_entries
from secfedner.redact.recognisers import Recognisers, with_scans
from secfedner.redact.removed import Dates, removed_from
from secfedner.redact.spans import Detection, Record, Scan
from secfedner.redact.workers import Spread, scanning

# No phrase that tells is longer, and a longer name is found by its parts.
_PHRASE_WORDS = 8


class Paths:
    """Decides each output's name: `learn` from every record, `search`, and then ask `of` each."""

    def __init__(self, notes: Sequence[Note], options: Options, as_text: Sequence[Note]) -> None:
        """`as_text` are those that are released as plain text, whatever they were."""
        self._endings = _text_endings(notes, as_text)
        self._options, self._dates = options, Dates(options.profile.locale)
        self._notes = [note for note in notes if note.path != STDIN]
        choice = options.profile.file_names
        self.renames_all = choice == "pseudonymise" or bool(options.subject and choice is None)
        self._is_asked_to_keep = choice == "keep"
        # Any folder may stand for a subject, or lie inside one's.
        self._renames_folders = self.renames_all or options.source.is_folder
        self.telling = set[str]()  # the names that may identify somebody
        self._names = sorted({name for note in self._notes for name in self._unchanged(note)})
        self._by_phrase: dict[str, set[str]] = {}
        for name in self._names:
            days = self._dates.of(_stem(name))
            if days and options.profile.shifts:
                self.telling.add(name)
            for phrase in itertools.chain(
                _phrases(_stem(name)), (d.replace("-", "") for d in days)
            ):
                self._by_phrase.setdefault(phrase, set()).add(name)

    @property
    def has_pseudonyms(self) -> bool:
        return bool(self._notes) and (self._renames_folders or bool(self.telling))

    def _unchanged(self, note: Note) -> Sequence[str]:
        if self.renames_all:
            return ()
        return _parts(note)[-1:] if self._renames_folders else _parts(note)

    def learn(self, record: Record, scans: Sequence[Scan]) -> None:
        """What any note loses may stay in no name."""
        if not self._by_phrase:
            return
        removed = removed_from(record, scans, self._options.profile, self._dates)
        for entry in itertools.chain(removed, id_entries(record.subject or "")):
            if entry.source != "doubt":
                self.telling |= self._by_phrase.pop(entry.phrase.replace(" ", ""), set())

    def search(self, spread: Spread) -> None:
        """Seek identifiers in the names themselves, unless the profile asks to keep them."""
        if self._is_asked_to_keep:
            return
        recognisers = Recognisers(self._options.profile)
        records = (Record(_readings(name), "A file's name") for name in self._names)
        searched = with_scans(records, scanning(spread))
        for name, (record, scans) in zip(self._names, searched, strict=True):
            credible = [
                Scan([span for span in own.spans if _is_credible(text, span)])
                for text, own in zip(record.texts, scans, strict=True)
            ]
            if any(recognisers.spans(record, credible)) or _has_a_title(name):
                self.telling.add(name)

    def refuse_if_kept(self) -> None:
        if self._is_asked_to_keep and self.telling:
            raise InputError(
                f'The profile has file_names = "keep", but {len(self.telling):,} names of files or '
                "folders hold a value that was removed from the notes, or a date beside a shift. "
                "Take that line out, and they become pseudonyms."
            )

    def of(self, note: Note) -> Path:
        """Its path below the output folder."""
        path, ending = self._anonymous(note), self._endings.get(note.path)
        if not ending:
            return path
        if path.name == _parts(note)[-1]:
            return path.with_name(path.name + ending)
        return path.with_suffix(".txt")

    def _anonymous(self, note: Note) -> Path:
        *folders, name = _parts(note)
        pseudonym = self._options.key.pseudonym
        if self.renames_all or name in self.telling:
            name = pseudonym("/".join([*folders, name])) + (_suffix(name) or ".txt")
        level, new = self._options.source.level, []
        for depth, folder in enumerate(folders, start=1):
            if level is not None and depth > level:
                # By its name alone, a visit's date would match other subjects', and relate shifts.
                new.append(pseudonym("/".join(folders[:depth])))
            elif self._renames_folders or folder in self.telling:
                new.append(pseudonym(folder))
            else:
                new.append(folder)
        return Path(*new, name)

    def shown(self, note: Note) -> str:
        """Its path for a summary: as in the release, if it may identify somebody."""
        is_unchanged = self._anonymous(note).parts == _parts(note)
        return note.name if is_unchanged else str(self.of(note))

    def in_report(self, text: str) -> str:
        quoted = (note for note in self._notes if note.name in text)
        for note in sorted(quoted, key=lambda each: -len(each.name)):
            whole = rf"(?<!\S){re.escape(note.name)}(?!\w)"
            text = self.shown(note).join(re.split(whole, text))
        return text


def _text_endings(notes: Sequence[Note], as_text: Sequence[Note]) -> dict[Path, str]:
    """ "a.pdf" becomes "a.pdf.txt", since "a.rtf" and "a.txt" often lie beside it."""
    if not as_text:
        return {}
    # Some file systems take "A.txt" and "a.txt" for one name.
    paths = [tuple(map(str.casefold, _parts(note))) for note in notes]
    taken = {path[:depth] for path in paths for depth in range(1, len(path) + 1)}
    endings = {}
    for note in as_text:
        *folders, name = map(str.casefold, _parts(note))
        if not name.endswith(".txt"):
            ending = ".txt"
            while (*folders, name + ending) in taken:
                ending += ".txt"
            endings[note.path] = ending
    return endings


def check_file(as_text: Sequence[Note], out: Path) -> None:
    if as_text and _suffix(out.name) not in ("", ".txt", ".md"):
        raise InputError(
            f"{as_text[0].name} is released as plain text. Give --out a name that ends in .txt."
        )


def check_folder(notes: Sequence[Note], given: Sequence[Path], out: Path) -> None:
    """Before any work is done, so by the inputs' own names."""
    if any(note.path == STDIN for note in notes):
        raise InputError("Text from stdin has no name. Give it by itself, and a file as --out.")
    targets = [out.joinpath(*_parts(note)) for note in notes]
    folders = {folder.resolve() for folder in {out, *(target.parent for target in targets)}}
    for path in filter(Path.is_dir, given):
        if any(folder.is_relative_to(path.resolve()) for folder in folders):
            raise InputError(
                f"--out leads into {path}, where redacted notes would mix with the originals. "
                "Name a folder outside it."
            )
    clashes = [path for path, count in Counter(targets).items() if count > 1]
    clashes += sorted({folder for path in targets for folder in path.parents} & set(targets))
    if clashes:
        raise InputError(f"Two inputs would both become {clashes[0]}. Redact them apart.")


def _parts(note: Note) -> tuple[str, ...]:
    return note.in_folder.parts if note.in_folder else (note.path.name,)


def _suffix(name: str) -> str:
    """Only one that names a format: "letter.Lindgren" has none."""
    suffix = Path(name).suffix.lower()
    return suffix if suffix in SUFFIXES else ""


def _stem(name: str) -> str:
    return name[: len(name) - len(_suffix(name))]


def _phrases(text: str) -> Iterator[str]:
    words = Words.of(text).folded
    for start in range(len(words)):
        yield from itertools.accumulate(words[start : start + _PHRASE_WORDS])


def _readings(name: str) -> list[str]:
    """As it is typed, for the patterns; and as words, for the model."""
    return [_stem(name), " ".join(Words.of(_stem(name)).written)]


def _has_a_title(name: str) -> bool:
    """As in "Mr Orlock", which a model may miss outside a sentence."""
    pairs = itertools.pairwise(Words.of(_stem(name)).written)
    return any(title.lower() in TITLES and word.istitle() for title, word in pairs)


def _is_credible(text: str, span: Detection) -> bool:
    """With no sentence around it, a model takes "letter" for a name, and 12 for a date."""
    if span.source == "pattern":
        return True
    words = [word for word in text[span.start : span.end].split() if word[2:] and word.isalpha()]
    return span.source == "model" and (len(words) > 1 or not all(map(str.islower, words)))
