"""The C loops of decoding, behind the signatures of their twins in decoding.py."""

import numpy as np
from numpy.typing import NDArray

import secfedner.models.bilstm_crf._kernels as _kernels
from secfedner.models import crf
from secfedner.models.decoding import Tags

if not hasattr(_kernels, "crf_tags"):
    raise ImportError("This checkout's kernels were built from older source.")


def best_tags(
    emissions: NDArray[np.float32],
    lengths: NDArray[np.int64],
    chain: crf.Chain,
    continues: NDArray[np.bool_],
    recall: float | None,
) -> Tags:
    count = len(emissions)
    found = Tags(np.empty(count, np.int64), np.empty(count), np.empty(count), np.empty(count, bool))
    wanted = np.array([recall or 0], np.float64)
    _kernels.crf_tags(
        len(continues), lengths, emissions, *_arrays(chain), continues, wanted, *found
    )
    return found


def marginals(
    emissions: NDArray[np.float32],
    lengths: NDArray[np.int64],
    chain: crf.Chain,
    places: NDArray[np.int64],
) -> NDArray[np.float32]:
    found = np.empty((len(places), len(chain.start)), np.float32)
    _kernels.crf_marginals(len(chain.start), lengths, emissions, *_arrays(chain), places, found)
    return found


def _arrays(chain: crf.Chain) -> tuple[crf.Scores, ...]:
    return *chain, np.exp(chain.transitions - chain.transitions.max())
