"""The inner loops of tagging: in C where that was built, and otherwise in NumPy."""

from typing import NamedTuple

import numpy as np

from secfedner.models import crf
from secfedner.models.packing import Packing


class TaggingLoops(NamedTuple):
    """One implementation of each loop. They differ in speed and in rounding alone."""

    crf_passes: crf.RunPasses
    add_best_paths: crf.AddPaths


def _crf_passes(likelihood: crf.Scores, moves: crf.Scores, packing: Packing) -> crf.Passes:
    forward, backward = np.empty((2, *likelihood.shape))
    passes = crf.Passes(forward, np.empty((len(likelihood), 1)), backward, likelihood)
    crf_passes(len(moves), packing.size_array, moves, moves.T.copy(), *passes)
    return passes


def _add_best_paths(best: crf.Scores, transitions: crf.Scores, packing: Packing) -> None:
    best_paths(len(transitions), packing.size_array, transitions, best)


IN_NUMPY = TaggingLoops(crf.passes, crf.add_best_paths)
try:
    from secfedner.models.bilstm_crf._kernels import best_paths, crf_passes
except ImportError:
    # The install found no C compiler, or the CPU is too old for the kernels.
    LOOPS = IN_NUMPY
else:
    LOOPS = TaggingLoops(_crf_passes, _add_best_paths)
