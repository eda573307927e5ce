"""`--layer` and `--annotator`: which of a file's annotations are meant."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from secfedner._spelling import with_name
from secfedner.data.options import ReadWarnings
from secfedner.errors import InputError

EVERYONE = "all"
UNLABELLED = "Spans left out, since they have no label"
BY_ANOTHER = "Annotated texts left out, since another made them"
_MOST_LISTED, _LONGEST_NAME = 30, 80
# UIMA's, DKPro's and INCEpTION's own layers, such as tokens and parts of speech.
_BUILT_IN = ("uima.", "de.tudarmstadt.ukp.", "org.dkpro.")


class Layer(NamedTuple):
    """A type of annotation, and the feature that holds its label. With none, the type is it."""

    kind: str
    feature: str = ""

    @property
    def name(self) -> str:
        return ".".join(filter(None, (short_name(self.kind), self.feature)))


class Choice:
    """One for all the files of a path, since a file lists only the names that it uses."""

    def __init__(self, kind: str, asked: str | None, notices: ReadWarnings) -> None:
        self._kind, self._flag, self._notices = kind, f"--{kind}", notices
        self.asked = [name.strip().casefold() for name in asked.split(",")] if asked else []
        self._offered: dict[str, None] = {}
        self._found: set[str] = set()

    @property
    def offered(self) -> list[str]:
        return list(self._offered)

    def offer(self, names: Iterable[str]) -> None:
        self._offered |= dict.fromkeys(names)

    def is_asked(self, *spellings: str) -> bool:
        found = set(self.asked) & {spelling.casefold() for spelling in spellings}
        self._found |= found
        return bool(found)

    def one_of(self, names: Sequence[str], default: str) -> str:
        self.offer(names)
        return next((name for name in names if self.is_asked(name)), default)

    def refusal(self, place: object, problem: str, more: str = "") -> InputError:
        names = [name[:_LONGEST_NAME] for name in self._offered]
        listed = ", ".join(names if len(names) <= _MOST_LISTED else [*names[:_MOST_LISTED], "..."])
        return InputError(
            f"{place}: {problem}. The {self._kind}s are: {listed}. "
            f"Choose one, as in {with_name(self._flag, names[0])}.{more}"
        )

    def conclude(self, path: object) -> None:
        """A mistyped name would otherwise give documents with no entities."""
        if self.asked and not self._offered:
            what = f"Paths that name no {self._kind}, so that --{self._kind} is idle"
            self._notices.add(what, path)
        elif missing := sorted(set(self.asked) - self._found):
            asked = with_name(self._flag, missing[0])
            raise self.refusal(path, f"nothing is annotated under {asked}")


class Layers(Choice):
    """Which of a file's kinds of annotation hold the entities."""

    def __init__(self, asked: str | None, notices: ReadWarnings) -> None:
        super().__init__("layer", asked, notices)
        self._usual: set[str] = set()

    def among(self, used: Iterable[Layer], place: object) -> set[Layer]:
        """Those to read.

        Other sites see the labels, so a feature such as a comment is read only if it is named.
        """
        filled = list(used)
        labelled = [layer for layer in filled if is_label_like(layer.feature)]
        bare = [Layer(kind) for kind, _ in filled if all(kind != other for other, _ in labelled)]
        likely = list(dict.fromkeys(labelled + bare))
        usual = [
            each for each in likely if ".ner." in each.kind or not each.kind.startswith(_BUILT_IN)
        ]
        others = [
            each
            for each in filled
            if each.feature and (each in labelled or Layer(each.kind) in usual)
        ]
        self.offer(layer.name for layer in (*usual, *others))
        if not self.asked:
            self._usual |= {layer.name for layer in usual}
            if len(self._usual) > 1:
                raise self.refusal(place, "several layers are annotated", _SEVERAL)
            if any(Layer(layer.kind) in usual for layer in others):
                raise self.refusal(place, "it is unclear whether a feature holds the label", _SEEN)
            return set(usual)
        by_type = [each for each in likely if self.is_asked(each.kind, short_name(each.kind))]
        if len({kind for kind, _ in by_type}) < len(by_type):
            raise self.refusal(place, "that layer has several features", _SEVERAL)
        by_name = [each for each in (*likely, *filled) if self.is_asked(each.name, ".".join(each))]
        return {*by_type, *by_name}

    def wants_a_feature_of(self, kind: str) -> bool:
        spellings = kind.casefold(), short_name(kind).casefold()
        return any(name.rpartition(".")[0] in spellings for name in self.asked)


def is_label_like(feature: str) -> bool:
    return feature.casefold().endswith(
        ("value", "label", "kind", "type", "category", "class", "tag")
    )


_SEVERAL = " Several may be given, with commas."
_SEEN = " A layer with no feature gives its own name. Every site will see the labels."


def short_name(kind: str) -> str:
    return kind.rpartition(".")[2]


class Annotators(Choice):
    """Whose work to read."""

    def __init__(self, asked: str | None, notices: ReadWarnings) -> None:
        self.takes_all = (asked or "").casefold() == EVERYONE
        super().__init__("annotator", None if self.takes_all else asked, notices)

    def wants(self, name: str, place: str) -> bool:
        """Work that is not signed is wanted, so that one --annotator suits mixed files."""
        self.offer([name] if name else [])
        is_wanted = not (name and self.asked) or self.is_asked(name)
        self._notices.add(BY_ANOTHER, place, not is_wanted)
        return is_wanted

    def require_a_choice(self, texts: Mapping[str, Iterable[str]]) -> None:
        """`texts` has each text's place, and those who annotated it."""
        signed = {place: sorted(set(names) - {""}) for place, names in texts.items()}
        self.offer(name for names in signed.values() for name in names)
        for place, names in signed.items():
            if len(names) > 1 and not (self.asked or self.takes_all):
                more = f" Or take what any of them marked, with --annotator {EVERYONE}."
                raise self.refusal(place, "this text has several annotators", more)
