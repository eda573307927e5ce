"""What a model's loss says about a canary: was it trained on, and with this spelling?"""

import numpy as np

from secfedner.auditing.attacks.detection import AttackFeature
from secfedner.auditing.attacks.planting import REFERENCES, Canaries
from secfedner.auditing.attacks.probes import BiLstmProbe, probes_for
from secfedner.models.local_model import ModelSpec, Weights


def loss_features(spec: ModelSpec, weights: Weights, canaries: Canaries) -> list[AttackFeature]:
    """Each canary's CRF loss, and how much lower that is than with other words, or other names."""
    sentences = [sentence for twins in canaries.twins for unit in twins for sentence in unit]
    shape, features = (len(canaries.twins), len(canaries.twins[0]), -1), []
    for probe in probes_for(spec):
        losses = probe.losses(weights, sentences).reshape(shape).sum(axis=2)
        own = losses[:, 0]
        features.append(own)
        for references in np.split(losses[:, 1:], [REFERENCES], axis=1):
            features.append(references.mean(axis=1) - own)
    return features


def spelling_features(spec: ModelSpec, weights: Weights, canaries: Canaries) -> list[AttackFeature]:
    """The same gap, when the names differ for the character encoder alone."""
    (probe,) = [probe for probe in probes_for(spec) if isinstance(probe, BiLstmProbe)]
    losses = probe.spelling_losses(weights, [[u[0] for u in twins] for twins in canaries.twins])
    return [losses[:, 1:].mean(axis=1) - losses[:, 0], (losses[:, 1:] > losses[:, :1]).mean(axis=1)]
