"""Builds the optional C kernels. Everything else is in pyproject.toml."""

from setuptools import Extension, setup

kernels = Extension(
    "secfedner._model.bilstm_crf._kernels",
    ["secfedner/_model/bilstm_crf/_kernels.c"],
    depends=["secfedner/_model/bilstm_crf/_loops.h"],
    # These let loops be vectorised. Unlike -ffast-math, they keep NaN and the order of sums.
    extra_compile_args=["-O3", "-fno-trapping-math", "-ffp-contract=fast"],
    py_limited_api=True,
    optional=True,
)
setup(ext_modules=[kernels], options={"bdist_wheel": {"py_limited_api": "cp311"}})
