"""The invented documents that are added to the sites' data, for the attacks to look for."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from secfedner.auditing.attacks.inventing import Frame, frames_in, fresh_names, odd_name
from secfedner.data.document import sentences_of
from secfedner.data.partition import Unit
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.stand_ins import usual_kind
from secfedner.train.job import Job

NAME_COUNTS = (1, 2, 10, 100)
# Plans are compared by a name in this many documents.
USUAL_COUNT = 10
# The names in one number of documents add at most this share to the data's words, so that the
# trial is still a run on that data.
_MOST_GROWTH = 1 / 12
# A group that would have fewer names is left out.
_FEWEST_NAMES = 20
# Names that are in many documents share their sentences, as the parts of a full name do.
_MOST_IN_A_SENTENCE = 5
# The rare-word rule counts copies of a text once, so a context that makes a copy is drawn again.
_MOST_DRAWS = 20
# A canary's loss is compared with that of the same sentence under this many other names.
REFERENCES = 3
# Only the members cost training, and the others narrow the intervals too.
_ONE_MEMBER_IN = 4
# Where the unit is a document or a subject, a canary is a note that names one person this often.
_MENTIONS = 6
# Otherwise, a canary for spelling is a note that names its patient this often.
_SPELT_MENTIONS = 4


@dataclass(frozen=True)
class Amounts:
    """How much a measurement plants. Fewer is quicker, and has less power."""

    planted: int = 600  # names for each number of documents, and half as many unannotated words
    decoys: int = 4000
    canary_sentences: int = 1600
    gradient_canaries: int = 30_000
    control_rounds: int = 60
    least_mentions: int = 2000  # that the names in one number of documents may have, in any data


class Role(NamedTuple):
    """What an invented name is for."""

    kind: str  # decoy, name (annotated), word (unannotated), or traced (a word, for attribution)
    documents: int


_DECOY = Role("decoy", 0)


@dataclass(frozen=True)
class Canaries:
    """Sentences or documents with a wrong label, which only a model's memory can give."""

    twins: Sequence[Sequence[Unit]]  # each canary, with its references after it
    is_member: NDArray[np.bool_]

    @property
    def members(self) -> list[Unit]:
        return [twins[0] for twins in compress(self.twins, self.is_member)]

    @property
    def unit(self) -> str:
        return "sentence" if len(self.twins[0][0]) == 1 else "document"


@dataclass(frozen=True)
class Planting:
    """The invented names, each with its role and its site, and the text that holds them."""

    names: list[str]
    roles: list[Role]
    sites: NDArray[np.int64]
    added: list[list[Unit]]  # to each site. Each is a document about a subject of its own.
    membership: Canaries | None
    spelling: Canaries | None

    def counts(self, kind: str) -> list[int]:
        """The numbers of documents that names of this kind are in."""
        return sorted({role.documents for role in self.roles if role.kind == kind})

    def contest(self, role: Role) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """The places of this role's names and of the decoys, and which of them are planted."""
        places = [place for place, own in enumerate(self.roles) if own in (role, _DECOY)]
        return np.array(places), np.array([self.roles[place] == role for place in places])

    @property
    def is_traced(self) -> NDArray[np.bool_]:
        return np.array([role.kind == "traced" for role in self.roles])


def plant(job: Job, amounts: Amounts) -> Planting:
    """All that an audit looks for. The unannotated words lie on both sides of `min_documents`."""
    plan, planter = job.plan, _Planter(job, amounts)
    least = plan.least_documents if plan.counts_documents else None
    most = least or USUAL_COUNT
    roles = [Role("name", count) for count in NAME_COUNTS]
    roles += [Role("word", count) for count in sorted({1, least - 1 if least else 1, most})]
    if plan.clients > 2:
        roles += [Role("traced", 1), Role("traced", most)]
    return planter.planting(roles, has_canaries=True)


def plant_for_a_peer(job: Job, amounts: Amounts) -> Planting:
    """Only what `compare` shows: an annotated name, and a word that the rare-word rule lets by."""
    words = Role("word", max(job.plan.least_documents or 1, USUAL_COUNT))
    return _Planter(job, amounts).planting([Role("name", USUAL_COUNT), words], has_canaries=False)


def identifying_labels(plan: ResolvedPlan) -> list[str]:
    """Those that the plan protects, and those that it leaves though they are known to identify."""
    kinds = plan.label_kinds
    known = [label for label in plan.data.labels if usual_kind(label) not in ("none", "other")]
    return [label for label in plan.data.labels if kinds[label] != "none" or label in known]


class _Planter:
    """Makes one job's planting. Each mention takes the place of a real entity."""

    def __init__(self, job: Job, amounts: Amounts) -> None:
        self._plan, self._amounts = job.plan, amounts
        self._rng = np.random.default_rng([job.plan.seed, 0xA0D1])
        sentences = sentences_of(job.corpus.trained)
        words = sum(len(sentence.words) for sentence in sentences)
        self._mentions = max(int(words * _MOST_GROWTH), amounts.least_mentions)
        self._fresh = fresh_names(sentences, job.assets.vectors, job.plan.data.stand_ins, self._rng)
        self._frames = list(frames_in(sentences))
        self._labels = identifying_labels(job.plan) or list(job.plan.data.labels)
        self._name_frames = [frame for frame in self._frames if frame.label in self._labels]

    def planting(self, wanted: Sequence[Role], has_canaries: bool) -> Planting:
        roles = [_DECOY] * self._amounts.decoys
        for role in wanted:
            roles += [role] * self._size_of(role)
        # Shuffled, so that no role gets more of the names that have a public vector.
        roles = [roles[place] for place in self._rng.permutation(len(roles))]
        names, sites = list(islice(self._fresh, len(roles))), self._homes(roles)
        groups = defaultdict[tuple[Role, int], list[str]](list)
        for name, role, site in zip(names, roles, sites, strict=True):
            groups[role, site].append(name)
        added: list[list[Unit]] = [[] for _ in range(self._plan.clients)]
        for (role, site), group in groups.items():
            added[site] += self._documents(role, group)
        membership = self._membership() if has_canaries else None
        spelling = self._spelling() if has_canaries and self._spells() else None
        for canaries in (membership, spelling):
            if canaries:
                added[-1] += canaries.members
        return Planting(names, roles, np.array(sites), added, membership, spelling)

    def _size_of(self, role: Role) -> int:
        room = self._mentions // role.documents
        if room < _FEWEST_NAMES:
            return 0
        wanted = self._amounts.planted
        return min(wanted if role.kind == "name" else wanted // 2, room)

    def _homes(self, roles: Sequence[Role]) -> list[int]:
        """The last site, whose uploads are watched, or else each site but the first in turn.

        All of the names in many documents would be more text than one site has of its own.
        """
        last, dealt, homes = self._plan.clients - 1, defaultdict[Role, int](int), []
        for role in roles:
            is_spread = role.kind == "traced" or (role.kind == "name" and role.documents > 1)
            homes.append(last - dealt[role] % last if is_spread and last else last)
            dealt[role] += 1
        return homes

    def _documents(self, role: Role, names: Sequence[str]) -> Iterator[Unit]:
        together, texts = min(role.documents, _MOST_IN_A_SENTENCE), set()
        for _ in range(role.documents):
            shuffled = self._rng.permutation(names).tolist()
            for first in range(0, len(shuffled), together):
                for _ in range(_MOST_DRAWS):
                    frame = self._frame(self._name_frames)
                    label = frame.label if role.kind == "name" else None
                    sentence = frame.around(shuffled[first : first + together], label)
                    if sentence.words not in texts:
                        break
                texts.add(sentence.words)
                yield (sentence,)

    def _membership(self) -> Canaries:
        """Each has an unannotated word and a name. Its references change one, then the other."""
        twins = []
        for frames in self._canary_frames(mentions=1):
            labels = (*self._plan.data.labels, None)
            wrong = [label for label in labels if label != frames[0].label]
            label = wrong[self._rng.integers(len(wrong))]
            word, *other_words = islice(self._fresh, 1 + REFERENCES)
            name, *other_names = islice(self._fresh, 1 + REFERENCES)
            pairs = [(word, name), *((w, name) for w in other_words)]
            pairs += [(word, other) for other in other_names]
            twins.append(
                [
                    tuple(f._replace(before=(*f.before, w)).around([n], label) for f in frames)
                    for w, n in pairs
                ]
            )
        return self._with_members(twins)

    def _spelling(self) -> Canaries:
        """Each has an annotated name, and its references have other names."""
        twins = []
        is_one_sentence = self._plan.data.sampled_unit == "sentence"
        for frames in self._canary_frames(mentions=1 if is_one_sentence else _SPELT_MENTIONS):
            wrong = [label for label in self._labels if label != frames[0].label] or self._labels
            label = wrong[self._rng.integers(len(wrong))]
            names = [odd_name(self._rng) for _ in range(1 + REFERENCES)]
            twins.append([tuple(frame.around([n], label) for frame in frames) for n in names])
        return self._with_members(twins)

    def _spells(self) -> bool:
        """An encoder reads the spelling too, so with one the characters cannot be singled out."""
        network = self._plan.network
        return network.kind != "linear" and network.char_filters > 0 and not self._plan.encoder

    def _canary_frames(self, mentions: int) -> Iterator[list[Frame]]:
        count = self._amounts.canary_sentences
        if self._plan.data.sampled_unit in ("document", "subject"):
            count, mentions = count // 2, _MENTIONS
        for _ in range(count):
            yield [self._frame(self._frames) for _ in range(mentions)]

    def _with_members(self, twins: Sequence[Sequence[Unit]]) -> Canaries:
        return Canaries(twins, self._rng.permutation(len(twins)) % _ONE_MEMBER_IN == 0)

    def _frame(self, frames: Sequence[Frame]) -> Frame:
        """A plan may list a label that its data lacks, so there may be none of these."""
        frames = frames or self._frames
        return frames[int(self._rng.integers(len(frames)))]
