"""Local training: SGD on one site's sentences."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from secfedner.data.document import Sentence, text_of
from secfedner.data.variation import form_shares, with_every_form
from secfedner.models.bilstm_crf.batch import Dropout, WordBatch, words_at
from secfedner.models.bilstm_crf.device import DeviceNetwork
from secfedner.models.bilstm_crf.layout import ParameterLayout
from secfedner.models.bilstm_crf.network import Network
from secfedner.models.bilstm_crf.products import products_for
from secfedner.models.local_model import Seed, Weights, generator
from secfedner.models.packing import Packing, round_batches
from secfedner.models.tagset import Tagset
from secfedner.plan.sections import TrainingConfig
from secfedner.vocab.stand_ins.drawing import StandIns
from secfedner.vocab.stand_ins.pool import Pool
from secfedner.vocab.word_classes import hide_lists
from secfedner.vocab.words import FLAGS, Features, Vocabulary


def network_on(
    device: str, layout: ParameterLayout, tagset: Tagset, precision: str
) -> Network | DeviceNetwork:
    if device == "cpu":
        return Network(layout, tagset, products=products_for(precision))
    return DeviceNetwork(layout, tagset, device)


class Trainer:
    """A round's result depends only on the weights, the seed and the round's number."""

    def __init__(
        self,
        network: Network | DeviceNetwork,
        sentences: Sequence[Sentence],
        vocabulary: Vocabulary,
        config: TrainingConfig,
        seed: Seed,
        stand_ins: StandIns | None = None,
    ) -> None:
        self.network = network
        self._config = config
        self._seed = seed
        self._size = len(sentences)
        if config.variation:
            sentences = with_every_form(sentences)
        shares = np.repeat(form_shares(config.variation), self._size)
        self._pool = Pool(sentences, shares, stand_ins, seed) if stand_ins else None
        spare, expected = (self._pool.words, self._pool.counts) if self._pool else ((), ())
        words, follows = text_of(sentences)
        self._features = Features(words, vocabulary, follows, spare)
        self._tags = network.tagset.encode(sentences)
        # A rare word is hidden more often, so that the network learns to read unseen ones.
        counts = self._features.counts(self._size, bool(config.variation), expected)
        self._hide_rate = config.word_dropout / (config.word_dropout + counts)
        self._writes = None
        if config.min_documents > 1 and vocabulary.table:
            owners = [sentence.owner for sentence in sentences]
            is_exempt = stand_ins.is_exempt if stand_ins else None
            self._writes = self._features.is_common(owners, config.min_documents, is_exempt)

    def delta(self, weights: Weights, round: int) -> Weights:
        own = self.network.weights
        own[:] = weights
        self.train(round)
        with np.errstate(all="ignore"):
            own -= weights
        return own

    def train(self, round_number: int) -> None:
        """Move the network's weights by one round of local steps. Rounds count from 1."""
        features, layout, config = self._features, self.network.layout, self._config
        rng = generator(self._seed, 0, round_number)
        # A run that diverges is caught, with a clear error, when its update is quantised.
        with self.network.training(), np.errstate(all="ignore"):
            for chosen in round_batches(
                self._seed, self._size, features.lengths, config, round_number, rng
            ):
                batch = self._batch(chosen, rng)
                self._hide_words(batch, rng)
                shape = len(batch.places), layout.inputs, 2 * layout.hidden
                dropout = Dropout.draw(config.dropout, *shape, rng)
                self.network.backpropagate(batch, self._tags[batch.places], dropout)
                # The step is on the loss averaged over sentences.
                self.network.descend(config.step_size(self.network.gradient_norm, len(chosen)))

    def _batch(self, chosen: NDArray[np.int64], rng: np.random.Generator) -> WordBatch:
        """Its blanks get fresh stand-ins."""
        features, packing = self._features, Packing(self._features.lengths[chosen])
        places = packing.gather(features.starts[chosen])
        if self._pool:
            blanks = places[self._pool.is_blank[places]]
            features.words[blanks] = features.spare[self._pool.draw(blanks, rng)]
        return WordBatch(**vars(words_at(features, places)), packing=packing, places=places)

    def _hide_words(self, batch: WordBatch, rng: np.random.Generator) -> None:
        if self._pool and self._features.vocabulary.classes:
            hide_lists(batch.flags[:, FLAGS:], self._pool.is_blank[batch.places], rng)
        table = self._features.vocabulary.table
        if table:
            rates = self._hide_rate[self._features.words[batch.places]]
            hidden = np.flatnonzero(rng.random(len(rates)) < rates)
            rows = table.unseen_rows(len(hidden), rng)
            batch.table_rows[hidden, : rows.shape[1]] = rows
            if self._writes is not None:
                batch.writes = self._writes[self._features.words[batch.places]]
                if self._pool:
                    # A stand-in is public, however rare it is.
                    batch.writes[self._pool.is_blank[batch.places]] = True
                batch.writes[hidden, : rows.shape[1]] = False
