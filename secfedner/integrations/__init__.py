"""The model inside other programs: the HTTP service, and the spaCy component."""
