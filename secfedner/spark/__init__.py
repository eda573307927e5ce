"""Redact a Spark DataFrame. It needs the `spark` extra, and Java."""

from secfedner._environment import require_extra

require_extra("spark", "pyspark", "secfedner.spark")

from secfedner.spark._driver import redact

__all__ = ["redact"]
