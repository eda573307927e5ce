"""The inner loops of tagging: in C where that was built, and otherwise in NumPy."""

from secfedner.models import decoding
from secfedner.models.bilstm_crf.scorer import Scorer

SCORER: type[Scorer]
try:
    from secfedner.models.bilstm_crf import compiled_decoding
    from secfedner.models.bilstm_crf.compiled_scorer import CompiledScorer
except ImportError:
    # The install found no C compiler, or the CPU is too old for the kernels.
    SCORER, LOOPS = Scorer, decoding.IN_NUMPY
else:
    SCORER = CompiledScorer
    LOOPS = decoding.Loops(compiled_decoding.best_tags, compiled_decoding.marginals)
