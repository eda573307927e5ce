"""Everything about a model except its weights."""

from dataclasses import dataclass, field

from secfedner._data.tokenise import Tokeniser
from secfedner._features.census import CensusTable
from secfedner._features.encoder.encoder import Encoder
from secfedner._features.hashing import HashedTable, WordHasher
from secfedner._features.vectors import Vectors
from secfedner._features.words import FLAGS, Table, Vocabulary
from secfedner._model.bilstm_crf.layout import ParameterLayout
from secfedner._model.tagset import Tagset
from secfedner.plan import Plan


def layout_for(plan: Plan, census: bytes | None) -> ParameterLayout:
    """It needs no secret, so the coordinator can know the size of an upload."""
    size, slots = (plan.table_rows, HashedTable.slots) if plan._trains_a_table else (0, 0)
    if plan.vocab == "census":
        size, slots = CensusTable.size_for(census or b""), CensusTable.slots
    # The paper's count of parameters leaves room for no flag, no E or S tag and no end score.
    is_bare = plan.preset == "paper"
    return ParameterLayout(
        tags=len(Tagset(plan.labels or (), "BI" if is_bare else "BIES")),
        hidden=plan.hidden,
        vector_dimension=plan.vectors_dimension or 0,
        flags=0 if is_bare else FLAGS,
        char_filters=plan.char_filters,
        char_dimension=0 if is_bare and not plan.char_filters else plan.char_dimension,
        table_size=size,
        table_slots=slots,
        table_dimension=plan.table_dimension,
        end_scores=not is_bare,
        encoder_dimension=plan.encoder_dimension or 0,
    )


@dataclass(frozen=True)
class ModelSpec:
    labels: tuple[str, ...]
    vocab: str
    layout: ParameterLayout
    vectors: Vectors | None
    key: bytes | None = field(repr=False)
    census: bytes | None = field(repr=False)
    tokeniser: Tokeniser
    encoder: Encoder | None = None
    # At the site that trains with it. This is no part of a saved model.
    unannotated: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        plan: Plan,
        vectors: Vectors | None,
        key: bytes,
        census: bytes | None,
        encoder: Encoder | None = None,
    ) -> "ModelSpec":
        """Without `encoder`, a plan's is read from the cache alone."""
        needed_key, encoder = key if plan._trains_a_table else None, encoder or Encoder.of(plan)
        layout, tokeniser = layout_for(plan, census), plan.tokeniser or "conll"
        return cls(
            plan.labels or (), plan.vocab, layout, vectors, needed_key, census, tokeniser, encoder
        )

    def tagset(self) -> Tagset:
        return Tagset.of_size(self.labels, self.layout.tags, self.unannotated)

    def vocabulary(self) -> Vocabulary:
        table: Table | None = None
        if self.key and self.census is not None:
            table = CensusTable(self._hasher(self.key), self.census)
        elif self.key:
            table = HashedTable(self._hasher(self.key), self.layout.table_size)
        return Vocabulary(self.vectors, table, self.encoder)

    def _hasher(self, key: bytes) -> WordHasher:
        """The audit's control overrides this."""
        return WordHasher(key)
