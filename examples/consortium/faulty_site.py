"""`secfedner` on a machine that sends garbage once: python faulty_site.py ROUND WORDS..."""

import sys

import numpy as np

from secfedner.cli.main import main
from secfedner.train.updates import PrivateUpdates, WeightedUpdates

BAD_ROUND = int(sys.argv.pop(1))


def spoilt(make):
    def making(updates, model):
        vector, warning = make(updates, model)
        if model.round + 1 == BAD_ROUND:
            vector[:-1] = np.random.default_rng(0).integers(-(2**27), 2**27, len(vector) - 1)
        return vector, warning

    return making


for kind in (WeightedUpdates, PrivateUpdates):
    kind.make = spoilt(kind.make)
main()
