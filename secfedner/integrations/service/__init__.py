"""`secfedner serve`: tagging and redaction over HTTP."""
