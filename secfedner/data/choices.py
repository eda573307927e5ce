"""`--layer` and `--annotator`: which of a file's annotations are meant."""

from collections.abc import Iterable, Sequence

from secfedner.data.options import ReadWarnings
from secfedner.errors import InputError

EVERYONE = "all"
UNLABELLED = "Spans left out, since they have no label"
_MOST_LISTED, _LONGEST_NAME = 30, 80
# UIMA's, DKPro's and INCEpTION's own layers, such as tokens and parts of speech.
_BUILT_IN = ("uima.", "de.tudarmstadt.ukp.", "org.dkpro.")


class Choice:
    """One for all the files of a path, since a file lists only the names that it uses."""

    def __init__(self, kind: str, asked: str | None) -> None:
        self._kind = kind
        self.asked = [name.strip().casefold() for name in asked.split(",")] if asked else []
        self._offered: dict[str, None] = {}
        self._found: set[str] = set()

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
        listed = ", ".join(names[:_MOST_LISTED]) + ", ..." * (len(names) > _MOST_LISTED)
        return InputError(
            f"{place}: {problem}. The {self._kind}s are: {listed}. "
            f"Choose one, as in --{self._kind} {names[0]}.{more}"
        )

    def conclude(self, path: object, notices: ReadWarnings) -> None:
        """A mistyped name would otherwise give documents with no entities."""
        if self.asked and not self._offered:
            notices.add(f"Paths that name no {self._kind}, so that --{self._kind} is idle", path)
        elif missing := sorted(set(self.asked) - self._found):
            raise self.refusal(path, f"nothing is annotated under --{self._kind} {missing[0]}")


class Layers(Choice):
    def __init__(self, asked: str | None) -> None:
        super().__init__("layer", asked)
        self._usual: set[str] = set()

    def among(self, used: Iterable[tuple[str, str]], place: object) -> set[tuple[str, str]]:
        """Of these types and features, those to read. With no feature, the type is the label.

        Other sites see the labels, so a feature such as a comment is read only if it is named.
        """
        filled = list(used)
        labelled = [pair for pair in filled if is_label_like(pair[1])]
        bare = [(kind, "") for kind, _ in filled if all(kind != other for other, _ in labelled)]
        likely = list(dict.fromkeys(labelled + bare))
        names = {p: ".".join(filter(None, (short_name(p[0]), p[1]))) for p in (*likely, *filled)}
        usual = [p for p in likely if ".ner." in p[0] or not p[0].startswith(_BUILT_IN)]
        others = [p for p in filled if p[1] and (p in labelled or (p[0], "") in usual)]
        self.offer(names[pair] for pair in (*usual, *others))
        if not self.asked:
            self._usual |= {names[pair] for pair in usual}
            if len(self._usual) > 1:
                raise self.refusal(place, "several layers are annotated", _SEVERAL)
            if any((kind, "") in usual for kind, _ in others):
                raise self.refusal(place, "it is unclear whether a feature holds the label", _SEEN)
            return set(usual)
        by_type = [p for p in likely if self.is_asked(p[0], short_name(p[0]))]
        if len({kind for kind, _ in by_type}) < len(by_type):
            raise self.refusal(place, "that layer has several features", _SEVERAL)
        return {*by_type, *(p for p in names if self.is_asked(names[p], ".".join(p)))}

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
    def __init__(self, asked: str | None, notices: ReadWarnings) -> None:
        self.takes_all = (asked or "").casefold() == EVERYONE
        super().__init__("annotator", None if self.takes_all else asked)
        self._notices = notices

    def wants(self, name: str, place: str) -> bool:
        """Work that is not signed is wanted, so that one --annotator suits mixed files."""
        self.offer([name] if name else [])
        is_wanted = not (name and self.asked) or self.is_asked(name)
        self._notices.add("Annotated texts left out, since another made them", place, not is_wanted)
        return is_wanted

    def require_a_choice(self, texts: Sequence[tuple[str, Iterable[str]]]) -> None:
        """`texts` has each text's place, and those who annotated it."""
        each = [(place, sorted(set(names) - {""})) for place, names in texts]
        self.offer(name for _, names in each for name in names)
        for place, names in () if self.asked or self.takes_all else each:
            if len(names) > 1:
                more = f" Or take what any of them marked, with --annotator {EVERYONE}."
                raise self.refusal(place, "this text has several annotators", more)
