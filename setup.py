"""Builds the optional C kernels. Everything else is in pyproject.toml."""

import sys
import sysconfig

from setuptools import Extension, setup

kernels = Extension(
    "secfedner.models.bilstm_crf._kernels",
    ["secfedner/models/bilstm_crf/_kernels.c"],
    depends=[f"secfedner/models/bilstm_crf/_{name}.h" for name in ("loops", "scoring", "decoding")],
    # These let loops be vectorised. Unlike -ffast-math, they keep NaN and the order of sums.
    extra_compile_args=["-O3", "-fno-trapping-math", "-ffp-contract=fast"],
    py_limited_api=True,
    optional=True,
)
if sysconfig.get_config_var("Py_GIL_DISABLED") or sys.platform == "win32":
    # Free-threaded Python has no limited API, and Microsoft's compiler no vector types. The loops
    # in torch and NumPy then do the work.
    setup()
else:
    setup(ext_modules=[kernels], options={"bdist_wheel": {"py_limited_api": "cp311"}})
