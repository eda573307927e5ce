"""Measure a model, and redaction with it, on annotated notes that it has not seen."""
