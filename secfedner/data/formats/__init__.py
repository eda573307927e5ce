"""A reader for each annotation format, and the writers."""
